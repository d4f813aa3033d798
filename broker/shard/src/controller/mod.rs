//! Changes to the cluster's metadata, from any shard.
//!
//! The first shard decides each change, makes it durable, and publishes the image that results. A call here resolves
//! only after that, so whatever it reports is served by every shard. Once a call has been polled, its change goes
//! ahead whether or not anyone awaits the answer.

mod driver;
mod error;
mod grow;
mod inspect;
mod log;
mod queue;
#[cfg(test)]
mod tests;

use std::cell::RefCell;
use std::ops::Range;
use std::path::PathBuf;
use std::rc::Rc;

use bobbin_cluster::{
    Alteration, Deletion, Endpoint, NewTopic, OFFSETS_TOPIC, Refusal, TRANSACTIONS_TOPIC, Topic, TopicDefaults,
    TopicRef,
};
use bobbin_protocol::{ErrorCode, ShardId, Str, Uuid};
use bobbin_settings::{BrokerSettings, keys};
use bobbin_storage::env::Priority;

use self::driver::Driver;
pub use self::error::StartError;
pub use self::grow::create_partitions;
pub use self::inspect::{Stored, inspect};
use self::queue::Queue;
use crate::{Shard, publish};

/// One shard's part in metadata changes.
#[derive(Default)]
pub struct Controller {
    /// In use on the first shard only.
    queue: Queue,
    /// What is left of this shard's block.
    producer_ids: RefCell<Range<i64>>,
}

/// What a node says about itself when it starts.
#[derive(Clone, Debug)]
pub struct Founding {
    /// `metadata.log.dir`, which must exist.
    pub dir: PathBuf,
    pub cluster_id: String,
    pub folder_id: Uuid,
    pub endpoints: Vec<Endpoint>,
    pub rack: Option<String>,
    pub shard_count: u16,
}

/// On the first shard: opens the metadata log, registers this node, and publishes the image that results.
pub async fn start(shard: &Rc<Shard>, founding: Founding) -> Result<(), StartError> {
    assert_eq!(shard.id, ShardId::FIRST);
    let env = shard.partitions.store().map_or(&shard.env, bobbin_storage::Store::patient_env);
    let mut driver = Driver::start(env, shard.node, founding, &shard.settings.log_dirs()).await?;
    driver.seed_min_insync_replicas(shard.settings.get(&keys::MIN_INSYNC_REPLICAS)).await?;
    publish(shard, driver.image()).await;
    shard.controller.queue.open();
    let owner = shard.clone();
    let task = async move { owner.controller.queue.serve(driver, async |image| publish(&owner, image).await).await };
    shard.env.runtime.spawn(Priority::Foreground, Box::pin(task));
    Ok(())
}

/// On the first shard: finishes the changes that are under way and refuses all others.
pub async fn stop(shard: &Shard) {
    shard.controller.queue.close().await;
}

/// Creates topics, or with `validate_only`, only checks them. Gives one result for each distinct name.
pub async fn create_topics(
    shard: &Rc<Shard>,
    topics: Vec<NewTopic>,
    validate_only: bool,
) -> Result<Vec<(Str, Result<Topic, Refusal>)>, Refusal> {
    let create = move |first: Rc<Shard>| {
        let replication_factor = first.settings.get(&keys::DEFAULT_REPLICATION_FACTOR);
        let defaults = TopicDefaults {
            partitions: first.settings.get(&keys::NUM_PARTITIONS),
            replication_factor: i16::try_from(replication_factor).unwrap_or(i16::MAX),
        };
        let runtime = first.env.runtime.clone();
        decide(first, move |controller| controller.create_topics(topics, defaults, validate_only, || runtime.random()))
    };
    shard.peers.call(ShardId::FIRST, create).await
}

/// Creates topics that nobody described: internal ones as their settings say, others with the defaults.
///
/// It is no error if one exists. Since no client sees the reason for a refusal, the first is logged.
pub async fn auto_create_topics(shard: &Rc<Shard>, names: Vec<Str>) -> Result<(), ErrorCode> {
    let Some(first_name) = names.first().cloned() else { return Ok(()) };
    let topics = names.into_iter().map(|name| undescribed_topic(&shard.settings.current(), name)).collect();
    let results = create_topics(shard, topics, false).await.unwrap_or_else(|refusal| vec![(first_name, Err(refusal))]);
    let mut refusals = results.into_iter().filter_map(|(name, result)| Some((name, result.err()?)));
    let Some((name, refusal)) = refusals.find(|(_, refusal)| refusal.code != ErrorCode::TOPIC_ALREADY_EXISTS) else {
        return Ok(());
    };
    let setting = match &*name {
        OFFSETS_TOPIC => "offsets.topic.replication.factor",
        TRANSACTIONS_TOPIC => "transaction.state.log.replication.factor",
        _ => "default.replication.factor",
    };
    match refusal.code {
        ErrorCode::INVALID_REPLICATION_FACTOR => {
            tracing::warn!("cannot create topic {name:?}: {refusal} Check {setting}.");
        }
        _ => tracing::warn!("cannot create topic {name:?}: {:?}", refusal.message),
    }
    Err(refusal.code)
}

/// Makes sure that an internal topic exists.
pub async fn create_internal_topic(shard: &Rc<Shard>, name: &str) -> Result<(), ErrorCode> {
    auto_create_topics(shard, vec![Str::copy_from(name)]).await
}

fn undescribed_topic(settings: &BrokerSettings, name: Str) -> NewTopic {
    let config = |key: &'static str, value: &dyn ToString| (Str::from(key), Some(Str::from(value.to_string())));
    let (partitions, replication_factor, mut configs) = match &*name {
        OFFSETS_TOPIC => (
            settings.get(&keys::OFFSETS_TOPIC_NUM_PARTITIONS),
            settings.get(&keys::OFFSETS_TOPIC_REPLICATION_FACTOR),
            vec![
                config("compression.type", &"producer"),
                config("segment.bytes", &settings.get(&keys::OFFSETS_TOPIC_SEGMENT_BYTES)),
            ],
        ),
        TRANSACTIONS_TOPIC => (
            settings.get(&keys::TRANSACTION_STATE_LOG_NUM_PARTITIONS),
            settings.get(&keys::TRANSACTION_STATE_LOG_REPLICATION_FACTOR),
            vec![
                config("compression.type", &"uncompressed"),
                config("min.insync.replicas", &settings.get(&keys::TRANSACTION_STATE_LOG_MIN_ISR)),
                config("segment.bytes", &settings.get(&keys::TRANSACTION_STATE_LOG_SEGMENT_BYTES)),
                config("unclean.leader.election.enable", &false),
            ],
        ),
        _ => return NewTopic { name, ..NewTopic::default() },
    };
    configs.push(config("cleanup.policy", &"compact"));
    let (partitions, replication_factor) = (Some(partitions), Some(replication_factor));
    NewTopic { name, partitions, replication_factor, assignments: Vec::new(), configs }
}

pub async fn delete_topics(shard: &Rc<Shard>, topics: Vec<TopicRef>) -> Result<Vec<Deletion>, Refusal> {
    shard.peers.call(ShardId::FIRST, |first| decide(first, |controller| controller.delete_topics(topics))).await
}

/// Changes settings, or with `validate_only`, only checks the changes. Gives one result for each, in order.
pub async fn alter_configs(
    shard: &Rc<Shard>,
    alterations: Vec<Alteration>,
    validate_only: bool,
) -> Vec<Result<(), Refusal>> {
    let count = alterations.len();
    if count == 0 {
        return Vec::new();
    }
    let alter = move |first: Rc<Shard>| {
        let broker = first.settings.current();
        decide(first, move |controller| {
            alterations.iter().map(|alteration| controller.alter_configs(alteration, &broker, validate_only)).collect()
        })
    };
    shard.peers.call(ShardId::FIRST, alter).await.unwrap_or_else(|refusal| vec![Err(refusal); count])
}

/// An id that no other producer has had or will get, across restarts.
pub async fn next_producer_id(shard: &Rc<Shard>) -> Result<i64, ErrorCode> {
    let spare = &shard.controller.producer_ids;
    if let Some(id) = spare.borrow_mut().next() {
        return Ok(id);
    }
    let allocate = |first| decide(first, bobbin_cluster::Controller::allocate_producer_ids);
    let mut block = shard.peers.call(ShardId::FIRST, allocate).await.map_err(|refusal| refusal.code)?;
    let id = block.next().ok_or(ErrorCode::UNKNOWN_SERVER_ERROR)?;
    // Callers that waited together each got a block. One is kept; ids are plentiful.
    spare.replace(block);
    Ok(id)
}

async fn decide<R: 'static>(
    first: Rc<Shard>,
    decision: impl FnOnce(&mut bobbin_cluster::Controller) -> R + 'static,
) -> Result<R, Refusal> {
    first.controller.queue.submit(decision).await
}
