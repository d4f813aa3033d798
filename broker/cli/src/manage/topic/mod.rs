//! `bobbin topic`: its arguments, and the commands that change a topic.

mod view;

use bobbin_client::topics::{self, NewTopic};
use bobbin_client::{Cluster, Error};
use bobbin_protocol::ErrorCode;
use clap::{ArgGroup, value_parser};
use serde_json::json;

use super::text::{self, counted};
use super::{Outcome, Session};

#[derive(clap::Subcommand)]
pub enum Command {
    /// List the topics, with their size and health
    List {
        /// Also those that hold groups' offsets and transactions
        #[arg(long)]
        internal: bool,
    },
    /// Show a topic's partitions and settings
    Describe {
        topic: String,
        /// Also the settings that are not set on the topic itself
        #[arg(long)]
        all_configs: bool,
    },
    /// Create a topic
    Create(Create),
    /// Change a topic's settings, or add partitions
    Alter(Alter),
    /// Delete a topic and its records
    Delete {
        topic: String,
        /// Succeed if there is no such topic
        #[arg(long)]
        if_exists: bool,
    },
}

#[derive(clap::Args)]
pub struct Create {
    topic: String,
    /// [default: the cluster's num.partitions]
    #[arg(short, long, value_name = "N", value_parser = value_parser!(i32).range(1..))]
    partitions: Option<i32>,
    /// [default: the cluster's default.replication.factor]
    #[arg(short, long, value_name = "N", value_parser = value_parser!(i16).range(1..))]
    replication_factor: Option<i16>,
    /// Set one setting. May be repeated
    #[arg(short, long, value_name = "KEY=VALUE", value_parser = text::parse_pair)]
    config: Vec<(String, String)>,
    /// Succeed if the topic exists, and leave it as it is
    #[arg(long)]
    if_not_exists: bool,
}

#[derive(clap::Args)]
#[command(group = ArgGroup::new("change").required(true).multiple(true))]
pub struct Alter {
    topic: String,
    /// Add partitions until there are this many. Keys then go to other partitions than before
    #[arg(short, long, group = "change", value_name = "N", value_parser = value_parser!(i32).range(1..))]
    partitions: Option<i32>,
    /// Set one setting. May be repeated
    #[arg(short, long, group = "change", value_name = "KEY=VALUE", value_parser = text::parse_pair)]
    config: Vec<(String, String)>,
    /// Give one setting back to its default. May be repeated
    #[arg(long, group = "change", value_name = "KEY")]
    delete_config: Vec<String>,
}

pub fn run(command: Command, session: &mut Session) -> Outcome {
    let cluster = &mut session.connect()?;
    match command {
        Command::List { internal } => view::list(cluster, internal, session),
        Command::Describe { topic, all_configs } => view::describe(cluster, &topic, all_configs, session),
        Command::Create(arguments) => create(cluster, &arguments, session),
        Command::Alter(arguments) => alter(cluster, &arguments, session),
        Command::Delete { topic, if_exists } => delete(cluster, &topic, if_exists, session),
    }
}

fn create(cluster: &mut Cluster, arguments: &Create, session: &Session) -> Outcome {
    let Create { topic: name, partitions, replication_factor, config, if_not_exists } = arguments;
    let new = NewTopic { name, partitions: *partitions, replication_factor: *replication_factor, settings: config };
    let made = excusing(topics::create(cluster, &new), if_not_exists.then_some(ErrorCode::TOPIC_ALREADY_EXISTS))?;
    let line = made.map_or(format!("Topic {name} exists already."), |(partitions, replicas)| {
        format!("Created topic {name}: {}, replication factor {replicas}.", counted(partitions, "partition"))
    });
    report(session, name, made.is_some(), &line)
}

/// Settings come first: they can be set back if the rest fails, and partitions cannot.
fn alter(cluster: &mut Cluster, arguments: &Alter, session: &Session) -> Outcome {
    let Alter { topic: name, partitions, config, delete_config } = arguments;
    let present = cluster.topic(name)?.partitions.len();
    let set = config.iter().map(|(key, value)| (&**key, Some(&**value)));
    let changes: Vec<_> = set.chain(delete_config.iter().map(|key| (&**key, None))).collect();
    if !changes.is_empty() {
        topics::configure(cluster, name, &changes)?;
    }
    let count = partitions.filter(|&count| count as usize != present);
    if let Some(Err(mut error)) = count.map(|count| topics::grow(cluster, name, count)) {
        if !changes.is_empty() {
            match &mut error {
                Error::Refused { subject, .. } => subject.push_str(" got its settings, but not its partitions"),
                _ if session.is_json() => {}
                _ => session.note("The settings were changed, but perhaps not the partitions."),
            }
        }
        return Err(error.into());
    }
    match !changes.is_empty() || count.is_some() {
        true => report(session, name, true, &format!("Changed topic {name}.")),
        false => report(session, name, false, &format!("Topic {name} has {} already.", counted(present, "partition"))),
    }
}

fn delete(cluster: &mut Cluster, name: &str, if_exists: bool, session: &Session) -> Outcome {
    match excusing(topics::delete(cluster, name), if_exists.then_some(ErrorCode::UNKNOWN_TOPIC_OR_PARTITION))? {
        Some(()) => report(session, name, true, &format!("Deleted topic {name}.")),
        None => report(session, name, false, &format!("There is no topic {name}.")),
    }
}

fn excusing<T>(outcome: Result<T, Error>, excused: Option<ErrorCode>) -> Result<Option<T>, Error> {
    match outcome {
        Err(error) if excused.is_some() && error.code() == excused => Ok(None),
        outcome => outcome.map(Some),
    }
}

fn report(session: &Session, name: &str, changed: bool, line: &str) -> Outcome {
    session.show(&json!({ "topic": name, "changed": changed }), |page| page.line(line))
}
