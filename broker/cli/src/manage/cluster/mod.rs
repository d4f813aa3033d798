//! `bobbin cluster`.
//!
//! `survey` reads a `layout`, `plan` turns that into moves, and `mover` makes them. Read `balance` first. Nothing is
//! kept between runs but what the cluster itself knows, so any run can take up where another stopped.

mod balance;
mod health;
mod layout;
mod mover;
mod plan;
mod preview;
mod reassign;
mod removal;
mod status;
mod survey;
mod throttle;

use bobbin_protocol::NodeId;
use bobbin_settings::SHARD_VIEW_CLIENT_ID;

use super::{Outcome, Session};
use plan::Goal;

#[derive(clap::Subcommand)]
pub enum Command {
    /// Show the nodes and what is wrong. Exits with 4 if degraded, and 5 if something is unavailable
    Status(status::Arguments),
    /// Even out traffic, data and leaders over the nodes and their shards
    Rebalance(balance::Arguments),
    /// Move every replica off a node, running or not
    Drain {
        #[arg(required = true, value_name = "NODE")]
        nodes: Vec<i32>,
        #[command(flatten)]
        arguments: balance::Arguments,
    },
    /// Forget a node that is drained and stopped, so that it no longer counts as down
    Unregister { node: i32 },
}

pub fn run(command: Command, session: &mut Session) -> Outcome {
    let cluster = &mut session.connect_as(Some(SHARD_VIEW_CLIENT_ID))?;
    match command {
        Command::Status(arguments) => status::run(cluster, &arguments, session),
        Command::Rebalance(arguments) => balance::run(cluster, Goal::Balance, &arguments, session),
        Command::Drain { nodes, arguments } => {
            let nodes: Vec<_> = nodes.into_iter().map(NodeId).collect();
            balance::run(cluster, Goal::Drain(&nodes), &arguments, session)
        }
        Command::Unregister { node } => removal::unregister(cluster, NodeId(node), session),
    }
}

/// With `--json`, stderr holds only an error.
fn remark(session: &Session, text: impl AsRef<str>) {
    if !session.is_json() {
        session.note(text);
    }
}
