//! Brokers that come and go.

use bobbin_cluster::{Image, Node, Standing};
use tracing::{info, warn};

pub(super) fn tell(old: &Image, new: &Image) {
    for gone in old.nodes().filter(|node| new.node(node.id).is_none()) {
        info!(node = gone.id.0, "node unregistered");
    }
    new.nodes().for_each(|node| tell_of(old.node(node.id), node));
}

fn tell_of(old: Option<&Node>, new: &Node) {
    let node = new.id.0;
    let is_new_run = old.is_none_or(|old| old.epoch != new.epoch);
    if is_new_run {
        info!(node, epoch = new.epoch, shards = new.shard_count, rack = new.rack.as_deref(), "node registered");
    }
    match (old.map_or(Standing::Fenced, |old| old.standing), new.standing) {
        (Standing::Active, Standing::Active) if !is_new_run => {}
        (Standing::Fenced, Standing::Fenced) | (Standing::Leaving, Standing::Leaving) => {}
        (_, Standing::Active) => info!(node, "node active"),
        (_, Standing::Leaving) => info!(node, "node shutting down"),
        (Standing::Leaving, Standing::Fenced) => info!(node, "node stopped"),
        (Standing::Active, Standing::Fenced) => warn!(node, "node fenced"),
    }
}
