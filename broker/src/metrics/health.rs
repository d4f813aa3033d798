//! Why a node fails a probe.

use bobbin_cluster::Standing;
use bobbin_shard::Shard;

#[derive(Clone, Copy, Debug, PartialEq, Eq, thiserror::Error)]
pub enum Trouble {
    #[error("a shard did not answer in time")]
    Stuck,
    #[error("the node is starting or stopping")]
    NotServing,
    #[error("the controller has fenced or unregistered this node")]
    Fenced,
    #[error("every data folder is offline")]
    NoDisk,
}

/// Whether a shard of a node that has started is of use to clients.
///
/// Having no controller is no trouble here. Leaders go on serving without one, and a lost quorum would otherwise take
/// every node out of its load balancer at once.
pub fn fitness(shard: &Shard) -> Result<(), Trouble> {
    if !shard.settings.current().is_broker() {
        return Ok(());
    }
    if shard.partitions.store().is_none_or(|store| store.disks().is_empty()) {
        return Err(Trouble::NoDisk);
    }
    match shard.metadata.image().standing(shard.node) {
        Standing::Active => Ok(()),
        Standing::Leaving => Err(Trouble::NotServing),
        Standing::Fenced => Err(Trouble::Fenced),
    }
}
