//! Runs a group coordinator for each partition of `__consumer_offsets` that this shard leads.
//!
//! The request functions may be called on any shard, and their futures may be dropped at any point: a request takes
//! effect in one step, and all that follows is waiting for its reply to be safe to send.

mod catalog;
pub mod consumer;
mod hosted;
pub mod lag;
mod requests;
#[cfg(test)]
mod tests;

use std::cell::RefCell;
use std::rc::Rc;
use std::sync::Arc;

use bobbin_cluster::{Image, Partition};
use bobbin_coordinator::Coordinator;
use bobbin_protocol::ErrorCode;
use bobbin_protocol::batch::Marker;
use bobbin_storage::Appended;

use crate::hosting::{self, Hosts};
use crate::{Route, Shard};
use catalog::Topics;
pub use requests::{
    commit_in_transaction, commit_offsets, delete, delete_offsets, describe, fetch_offsets, heartbeat, join, leave,
    list, list_here, sync,
};

type Host = hosting::Host<Coordinator>;

/// This shard's coordinators.
#[derive(Default)]
pub struct Groups {
    hosts: Hosts<Coordinator>,
    /// The image that the coordinators last saw, to tell what has changed since.
    image: RefCell<Arc<Image>>,
    lag: lag::Lag,
}

/// The partition whose leader coordinates `group`, if it exists.
pub fn home_of<'a>(image: &'a Image, group: &str) -> Option<&'a Partition> {
    hosting::home_of::<Coordinator>(image, group)
}

/// Loads the coordinators that a new image gives this shard, drops those that it takes away, and tells the rest of
/// changes to topics, to ACLs and to groups' settings.
pub(crate) fn image_changed(shard: &Rc<Shard>) {
    let image = shard.metadata.image();
    let earlier = shard.groups.image.replace(image.clone());
    let hosts = shard.groups.hosts.follow_image(shard);
    if !hosts.is_empty() && catalog::differs(&earlier, &image) {
        for host in hosts {
            // A coordinator that is not serving does this at the end of its next load.
            let _ = host.apply(|coordinator, now| coordinator.topics_changed(now, &Topics(&image)));
        }
    }
}

/// Ends every coordinator. Parked requests are told to look for their coordinator again.
pub fn stop(shard: &Shard) {
    shard.groups.hosts.stop();
    shard.groups.lag.stop();
}

/// Has `append` put `marker` into a partition of `__consumer_offsets`, and its coordinator act on it in the same turn.
pub(crate) fn end_transaction(
    shard: &Rc<Shard>,
    route: Route,
    marker: Marker,
    append: impl FnOnce() -> Result<Appended, ErrorCode>,
) -> Result<Appended, ErrorCode> {
    let end = |coordinator: &mut Coordinator, now| {
        append().inspect(|_| {
            coordinator.end_transaction(now, marker.producer.id, marker.is_commit);
        })
    };
    let ended = shard.groups.hosts.at(shard, route).and_then(|host| host.apply(end));
    ended.unwrap_or(Err(ErrorCode::NOT_LEADER_OR_FOLLOWER))
}
