//! `bobbin acl`: lists, adds and removes ACLs.

mod entry;
mod requests;
mod wanted;

use bobbin_protocol::acl::{CLUSTER_NAME, EVERY_USER, Permission, ResourceType};

use self::entry::{Entry, Listed};
use self::requests::Filter;
use self::wanted::{Wanted, parse_principal};
use super::{Failure, Outcome, Session};

#[derive(clap::Subcommand)]
pub enum Command {
    /// List ACLs: all of them, or those that apply to a principal or a resource
    List(Search),
    /// Allow a principal some operations
    Allow(Wanted),
    /// Deny a principal some operations, whatever else allows them
    Deny(Wanted),
    /// Remove what `allow` or `deny` added with the same arguments
    Remove {
        #[command(flatten)]
        wanted: Wanted,
        /// Remove what `deny` added
        #[arg(long)]
        deny: bool,
    },
    /// Remove every ACL that names a principal, denials too
    Clear {
        /// Such as User:alice
        #[arg(value_parser = parse_principal)]
        principal: String,
    },
}

#[derive(clap::Args)]
#[group(skip)]
pub struct Search {
    /// Only those for this principal, or for everyone
    #[arg(long, value_parser = parse_principal)]
    principal: Option<String>,
    /// Only those that apply to this topic, by its name, a prefix or *
    #[arg(long, value_name = "NAME", group = "resource")]
    topic: Option<String>,
    /// Likewise for a group
    #[arg(long, value_name = "ID", group = "resource")]
    group: Option<String>,
    /// Likewise for a transactional id
    #[arg(long, value_name = "ID", group = "resource")]
    transactional_id: Option<String>,
    /// Only those on the cluster
    #[arg(long, group = "resource")]
    cluster: bool,
}

pub fn run(command: Command, session: &mut Session) -> Outcome {
    match command {
        Command::List(search) => list(search, session),
        Command::Allow(wanted) => add(&wanted, Permission::Allow, session),
        Command::Deny(wanted) => add(&wanted, Permission::Deny, session),
        Command::Remove { wanted, deny } => {
            let entries = wanted.entries(if deny { Permission::Deny } else { Permission::Allow });
            remove(entries.map_err(Failure::Usage)?.iter().map(Filter::exactly).collect(), session)
        }
        Command::Clear { principal } => remove(vec![Filter::of_principal(&principal)], session),
    }
}

fn list(search: Search, session: &mut Session) -> Outcome {
    let resources = [
        (ResourceType::Topic, search.topic),
        (ResourceType::Group, search.group),
        (ResourceType::TransactionalId, search.transactional_id),
        (ResourceType::Cluster, search.cluster.then(|| CLUSTER_NAME.to_owned())),
    ];
    let filter = resources.into_iter().find_map(|(kind, name)| Some(Filter::covering(kind, &name?)));
    let mut entries = requests::describe(&mut session.connect()?, &filter.unwrap_or_else(Filter::everything))?;
    if let Some(principal) = search.principal {
        entries.retain(|entry| entry.principal == principal || entry.principal == EVERY_USER);
    }
    show(entries, session)
}

fn add(wanted: &Wanted, permission: Permission, session: &mut Session) -> Outcome {
    let entries = wanted.entries(permission).map_err(Failure::Usage)?;
    entries.iter().try_for_each(Entry::check_effect).map_err(Failure::Usage)?;
    requests::create(&mut session.connect()?, &entries)?;
    show(entries.into_iter().map(Listed::from).collect(), session)
}

/// Removing nothing is a failure: whoever mistypes a name must not think that a right is gone.
fn remove(filters: Vec<Filter>, session: &mut Session) -> Outcome {
    let removed = requests::delete(&mut session.connect()?, filters)?;
    if removed.is_empty() {
        return Err(Failure::Failed("there is no such ACL. `bobbin acl list` shows those that exist".to_owned()));
    }
    show(removed, session)
}

fn show(mut entries: Vec<Listed>, session: &mut Session) -> Outcome {
    entries.sort();
    session.show(&entries, |page| page.table(Listed::COLUMNS, entries.iter().map(Listed::row)))
}
