//! `bobbin group`.

mod reset;
mod view;

use bobbin_client::groups;
use serde_json::json;

use super::{Outcome, Session};

#[derive(clap::Subcommand)]
pub enum Command {
    /// List the groups
    List,
    /// Show a group's members, and the partitions that each holds
    Describe { group: String },
    /// Show how far groups are behind, in each partition
    Lag {
        /// Without any: every consumer group that you may describe
        #[arg(value_name = "GROUP")]
        groups: Vec<String>,
    },
    /// Say where a stopped group's offsets would go. With --apply, move them
    Reset(reset::Arguments),
    /// Delete a stopped group and its offsets
    Delete { group: String },
}

pub fn run(command: Command, session: &mut Session) -> Outcome {
    let cluster = &mut session.connect()?;
    match command {
        Command::List => view::list(cluster, session),
        Command::Describe { group } => view::describe(cluster, &group, session),
        Command::Lag { groups } => view::lag(cluster, &groups, session),
        Command::Reset(arguments) => reset::run(cluster, &arguments, session),
        Command::Delete { group } => {
            groups::delete(cluster, &group)?;
            let line = format!("Deleted group {group}.");
            session.show(&json!({ "group": group, "changed": true }), |page| page.line(line))
        }
    }
}
