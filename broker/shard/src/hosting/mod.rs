//! Runs a coordinator for each partition of an internal topic that this shard leads: those of groups, and those of
//! transactions.
//!
//! Read [`Hosted`] first, then [`Host`].

mod host;
pub(crate) mod load;
mod writer;

use std::cell::{Cell, RefCell};
use std::collections::BTreeMap;
use std::rc::Rc;
use std::time::Duration;

use bobbin_cluster::{Image, Partition};
use bobbin_coordinator::{Held, Machine, Now, RecordError, partition_of};
use bobbin_protocol::batch::Compression;
use bobbin_protocol::{ErrorCode, PartitionId, Str};
use bobbin_settings::BrokerSettings;

use crate::{Route, Shard, groups, transactions};
pub(crate) use host::{Host, Uncommitted};

/// What tells one kind of coordinator from the other.
pub(crate) trait Hosted: Machine + Sized + 'static {
    type Replay: Replay;
    type Config;

    const TOPIC: &'static str;

    /// How many of the topic's partitions have a coordinator.
    fn partition_count(image: &Image) -> usize;

    fn hosts(shard: &Shard) -> &Hosts<Self>;

    fn config(settings: &BrokerSettings, max_record_bytes: usize) -> Self::Config;

    fn compression(settings: &BrokerSettings) -> Compression;

    /// How long a request waits for a load, for room, or for its records to be committed.
    fn patience(settings: &BrokerSettings) -> Duration;

    fn restore(replay: Self::Replay, config: Self::Config, now: Now) -> Self;

    fn reconfigure(&mut self, config: Self::Config);

    /// The first event after a load.
    fn resume(&mut self, _now: Now, _image: &Image) {}

    /// Starts what the last event calls for beyond records and answers.
    fn follow_up(_host: &Rc<Host<Self>>) {}
}

/// Rebuilds a coordinator's state from its log.
pub(crate) trait Replay: Default {
    /// `transaction` is the id of the producer on whose commit the record depends, if it does on any.
    fn record(&mut self, transaction: Option<i64>, key: Option<&[u8]>, value: Option<&[u8]>)
    -> Result<(), RecordError>;

    fn marker(&mut self, producer_id: i64, is_commit: bool);
}

/// One shard's coordinators of one kind.
pub(crate) struct Hosts<M: Hosted> {
    pub by_partition: RefCell<BTreeMap<PartitionId, Rc<Host<M>>>>,
    is_stopped: Cell<bool>,
}

impl<M: Hosted> Default for Hosts<M> {
    fn default() -> Hosts<M> {
        Hosts { by_partition: RefCell::default(), is_stopped: Cell::default() }
    }
}

impl<M: Hosted> Hosts<M> {
    /// Ends every coordinator. Parked requests are told to look for their coordinator again.
    pub fn stop(&self) {
        self.is_stopped.set(true);
        self.by_partition.take().into_values().for_each(|host| host.unload());
    }

    /// Loads the coordinators that a new image gives this shard and drops those that it takes away. Gives all it has.
    pub fn follow_image(&self, shard: &Rc<Shard>) -> Vec<Rc<Host<M>>> {
        self.by_partition.borrow_mut().retain(|_, host| {
            let still_led = shard.partitions.at(host.route()).is_ok();
            if !still_led {
                host.unload();
            }
            still_led
        });
        let hosts = self.all(shard);
        hosts.iter().for_each(|host| host.reconfigure(&shard.settings.current()));
        hosts
    }

    /// The coordinator at the end of `route`. One that is missing, or that failed some time ago, starts to load.
    pub fn at(&self, shard: &Rc<Shard>, route: Route) -> Result<Rc<Host<M>>, ErrorCode> {
        let partition = shard.partitions.at(route).ok().filter(|_| !self.is_stopped.get());
        let partition = partition.ok_or(ErrorCode::NOT_COORDINATOR)?;
        let mut hosts = self.by_partition.borrow_mut();
        if let Some(host) = hosts.get(&route.partition).filter(|host| host.stands_for(&partition)) {
            return Ok(host.clone());
        }
        let host = Host::load(shard, route, partition);
        if let Some(replaced) = hosts.insert(route.partition, host.clone()) {
            replaced.unload();
        }
        Ok(host)
    }

    /// What `list` gives for each of this shard's coordinators, joined.
    pub async fn list<T>(&self, shard: &Rc<Shard>, list: impl Fn(&M) -> Held<Vec<T>>) -> Result<Vec<T>, ErrorCode> {
        let mut listed = Vec::new();
        for host in self.all(shard) {
            host.loaded().await?;
            // As in Kafka, a partition that is offline hides only what it holds itself.
            if let Ok(uncommitted) = host.ask(|coordinator, _| list(coordinator)) {
                listed.extend(host.commit(uncommitted).await?);
            }
        }
        Ok(listed)
    }

    /// Every coordinator that the image gives this shard.
    fn all(&self, shard: &Rc<Shard>) -> Vec<Rc<Host<M>>> {
        let image = shard.metadata.image();
        let Some(topic) = image.topic(M::TOPIC) else { return Vec::new() };
        let indexes = 0..M::partition_count(&image) as i32;
        let routes = indexes.filter_map(|index| Route::to_leader(topic, index, shard.node).ok());
        routes.filter(|route| route.shard == shard.id).filter_map(|route| self.at(shard, route).ok()).collect()
    }
}

/// Starts and ends coordinators of both kinds. Call it whenever the image has changed, or what this shard leads.
pub(crate) fn review(shard: &Rc<Shard>) {
    groups::image_changed(shard);
    transactions::image_changed(shard);
}

/// The partition whose leader coordinates `name`, if it exists.
pub(crate) fn home_of<'a, M: Hosted>(image: &'a Image, name: &str) -> Option<&'a Partition> {
    image.topic(M::TOPIC)?.partitions.get(partition_of(name, M::partition_count(image))?)
}

/// The node that coordinates `name` is the leader at the end of this.
pub(crate) fn route<M: Hosted>(shard: &Shard, name: &str) -> Result<Route, ErrorCode> {
    let image = shard.metadata.image();
    let topic = image.topic(M::TOPIC).ok_or(ErrorCode::NOT_COORDINATOR)?;
    let index = partition_of(name, M::partition_count(&image)).ok_or(ErrorCode::NOT_COORDINATOR)?;
    Route::to_leader(topic, index as i32, shard.node).map_err(|_| ErrorCode::NOT_COORDINATOR)
}

/// Runs `work` on the shard that coordinates `name`, once that coordinator is loaded.
pub(crate) async fn at_coordinator<M: Hosted, T: Send + 'static>(
    shard: &Shard,
    name: Str,
    work: impl AsyncFnOnce(&Rc<Shard>, &Rc<Host<M>>) -> Result<T, ErrorCode> + Send + 'static,
) -> Result<T, ErrorCode> {
    let route = route::<M>(shard, &name)?;
    let at_owner = move |owner: Rc<Shard>| async move {
        // The client may have learnt of a topic from a shard that got the image before this one.
        owner.metadata.catch_up().await;
        let host = M::hosts(&owner).at(&owner, route)?;
        host.loaded().await?;
        work(&owner, &host).await
    };
    shard.peers.call(route.shard, at_owner).await
}
