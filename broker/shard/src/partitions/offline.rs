//! Which of the node's partitions have lost their log. Every shard knows, since any may be asked for metadata.

use std::cell::RefCell;
use std::rc::Rc;

use bobbin_cluster::Image;
use bobbin_protocol::PartitionId;
use rustc_hash::FxHashSet;

use crate::Shard;

/// A partition leaves this set only with its topic, or with a restart.
#[derive(Default)]
pub(super) struct Offline(RefCell<FxHashSet<PartitionId>>);

impl Offline {
    pub fn contains(&self, id: PartitionId) -> bool {
        self.0.borrow().contains(&id)
    }

    pub fn forget_deleted(&self, image: &Image) {
        self.0.borrow_mut().retain(|id| image.topic_by_id(id.topic).is_some());
    }
}

/// Resolves once every shard knows that these partitions are offline.
pub(super) async fn announce(shard: Rc<Shard>, ids: Vec<PartitionId>) {
    if !ids.is_empty() {
        let note = move |shard: Rc<Shard>| async move { shard.partitions.offline.0.borrow_mut().extend(ids) };
        shard.peers.everywhere(note).await;
    }
}
