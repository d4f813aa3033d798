//! Runs a group coordinator for each partition of `__consumer_offsets` that this shard leads.
//!
//! The request functions may be called on any shard, and their futures may be dropped at any point: a request takes
//! effect in one step, and all that follows is waiting for its reply to be safe to send.

mod catalog;
mod host;
mod load;
mod requests;
#[cfg(test)]
mod tests;
mod writer;

use std::cell::{Cell, RefCell};
use std::collections::BTreeMap;
use std::rc::Rc;
use std::sync::Arc;

use bobbin_cluster::{Image, OFFSETS_TOPIC, Partition};
use bobbin_coordinator::partition_of;
use bobbin_protocol::{ErrorCode, PartitionId};

use crate::{Route, Shard};
use catalog::Topics;
use host::Host;
pub use requests::{
    commit_offsets, delete, delete_offsets, describe, fetch_offsets, heartbeat, join, leave, list, list_here, sync,
};

/// This shard's coordinators.
#[derive(Default)]
pub struct Groups {
    hosts: RefCell<BTreeMap<PartitionId, Rc<Host>>>,
    /// The image that the coordinators last saw, to tell which topics have gone since.
    image: RefCell<Arc<Image>>,
    stopped: Cell<bool>,
}

/// The partition whose leader coordinates `group`, if it exists.
pub fn home_of<'a>(image: &'a Image, group: &str) -> Option<&'a Partition> {
    image.topic(OFFSETS_TOPIC)?.partitions.get(partition_of(group, image.group_partition_count())?)
}

/// Loads the coordinators that a new image gives this shard, drops those that it takes away, and deletes the offsets of
/// deleted topics.
pub fn image_changed(shard: &Rc<Shard>) {
    let image = shard.metadata.image();
    let earlier = shard.groups.image.replace(image.clone());
    shard.groups.hosts.borrow_mut().retain(|_, host| {
        let still_led = shard.partitions.at(host.route()).is_ok();
        if !still_led {
            host.unload();
        }
        still_led
    });
    let hosts = hosts(shard);
    hosts.iter().for_each(|host| host.reconfigure());
    if !hosts.is_empty() && earlier.topics().any(|topic| image.topic_by_id(topic.id).is_none()) {
        for host in hosts {
            // A coordinator that is not serving does this at the end of its next load.
            let _ = host.apply(|coordinator, now| coordinator.forget_deleted_topics(now, &Topics(&image)));
        }
    }
}

/// Ends every coordinator. Parked requests are told to look for their coordinator again.
pub fn stop(shard: &Shard) {
    shard.groups.stopped.set(true);
    shard.groups.hosts.take().into_values().for_each(|host| host.unload());
}

/// Which of this node's shards coordinates `group`.
fn route(shard: &Shard, group: &str) -> Result<Route, ErrorCode> {
    let image = shard.metadata.image();
    let topic = image.topic(OFFSETS_TOPIC).ok_or(ErrorCode::NOT_COORDINATOR)?;
    let index = partition_of(group, image.group_partition_count()).ok_or(ErrorCode::NOT_COORDINATOR)?;
    Route::to_leader(topic, index as i32, shard.node).map_err(|_| ErrorCode::NOT_COORDINATOR)
}

/// The coordinator at the end of `route`. One that is missing, or that failed some time ago, starts to load.
fn host_at(shard: &Rc<Shard>, route: Route) -> Result<Rc<Host>, ErrorCode> {
    let partition = shard.partitions.at(route).ok().filter(|_| !shard.groups.stopped.get());
    let partition = partition.ok_or(ErrorCode::NOT_COORDINATOR)?;
    let mut hosts = shard.groups.hosts.borrow_mut();
    if let Some(host) = hosts.get(&route.partition).filter(|host| host.stands_for(&partition)) {
        return Ok(host.clone());
    }
    let host = Host::load(shard, route, partition);
    if let Some(replaced) = hosts.insert(route.partition, host.clone()) {
        replaced.unload();
    }
    Ok(host)
}

/// Every coordinator that the image gives this shard.
fn hosts(shard: &Rc<Shard>) -> Vec<Rc<Host>> {
    let image = shard.metadata.image();
    let Some(topic) = image.topic(OFFSETS_TOPIC) else { return Vec::new() };
    let routes =
        (0..image.group_partition_count() as i32).filter_map(|index| Route::to_leader(topic, index, shard.node).ok());
    routes.filter(|route| route.shard == shard.id).filter_map(|route| host_at(shard, route).ok()).collect()
}
