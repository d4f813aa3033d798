//! Checks a request for new topics and lays them out.
//!
//! The checks come in Kafka's order and give its messages, because tools match on both.

use std::collections::BTreeMap;

use bobbin_protocol::{ErrorCode, LeaderEpoch, NodeId, ShardId, Str, TopicId};

use super::Refusal;
use super::placement::Load;
use crate::{Partition, Place, Replica, Topic, check_topic_name};

/// Kafka's limit. It bounds the memory and the time that a few bytes of request can ask for.
pub(super) const MAX_PARTITIONS_PER_REQUEST: u64 = 10_000;

/// Kafka keeps this name for its own metadata log, and tools that see it take it for that.
const RESERVED_NAME: &str = "__cluster_metadata";

/// The topic's id already sets its first replicas apart from all earlier ones.
const FIRST_INCARNATION: u64 = 1;

/// A topic as a client asked for it, unchecked.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub struct NewTopic {
    pub name: Str,
    /// `None` takes the default, or the number of assignments.
    pub partitions: Option<i32>,
    pub replication_factor: Option<i16>,
    /// Each partition's index and replicas. Empty leaves the choice to the controller.
    pub assignments: Vec<(i32, Vec<Place>)>,
    pub configs: Vec<(Str, Option<Str>)>,
}

/// `num.partitions` and `default.replication.factor`.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct TopicDefaults {
    pub partitions: i32,
    pub replication_factor: i16,
}

/// Makes the checks that need the whole request. Gives one result for each distinct name, in the request's order.
pub(super) fn check_request(
    topics: Vec<NewTopic>,
    defaults: TopicDefaults,
    check_name_is_free: impl Fn(&str) -> Result<(), Refusal>,
) -> Vec<(Str, Result<NewTopic, Refusal>)> {
    let mut mentions = BTreeMap::<Str, usize>::new();
    topics.iter().for_each(|topic| *mentions.entry(topic.name.clone()).or_default() += 1);
    let unique = topics.iter().filter(|topic| mentions[&topic.name] == 1);
    let partitions: u64 = unique.map(|topic| partitions_asked_for(topic, defaults)).sum();

    let check = |name: &str, mentions: usize| {
        if partitions > MAX_PARTITIONS_PER_REQUEST {
            return refuse(ErrorCode::POLICY_VIOLATION, "Excessively large number of partitions per request.");
        }
        if mentions > 1 {
            return refuse(ErrorCode::INVALID_REQUEST, "Duplicate topic name.");
        }
        if name == RESERVED_NAME {
            return refuse(ErrorCode::INVALID_REQUEST, format!("Creation of internal topic {name} is prohibited."));
        }
        check_topic_name(name).or_else(|message| refuse(ErrorCode::INVALID_TOPIC_EXCEPTION, message))?;
        check_name_is_free(name)
    };
    let first_mentions = topics.into_iter().filter_map(|topic| Some((mentions.remove(&topic.name)?, topic)));
    first_mentions.map(|(mentions, topic)| (topic.name.clone(), check(&topic.name, mentions).map(|()| topic))).collect()
}

fn partitions_asked_for(topic: &NewTopic, defaults: TopicDefaults) -> u64 {
    match topic.assignments.len() {
        0 => u64::try_from(topic.partitions.unwrap_or(defaults.partitions)).unwrap_or(0),
        assigned => assigned as u64,
    }
}

/// Makes the checks that concern one topic, and places its replicas.
pub(super) fn build(request: NewTopic, id: TopicId, defaults: TopicDefaults, load: &Load) -> Result<Topic, Refusal> {
    let configs = checked_configs(&request.configs)?;
    let nodes = load.nodes();
    let mut partitions = match request.assignments.is_empty() {
        true => placed(&request, defaults, &nodes)?,
        false => assigned(&request, &nodes)?,
    };
    nodes.iter().for_each(|node| load.spread(*node, &mut partitions));
    for (index, places) in &request.assignments {
        load.pin(&mut partitions[*index as usize], places);
    }
    // The request's name is a slice of its whole frame.
    Ok(Topic { id, name: Str::copy_from(&request.name), partitions, configs })
}

fn checked_configs(given: &[(Str, Option<Str>)]) -> Result<BTreeMap<String, String>, Refusal> {
    let nulls: Vec<&str> = given.iter().filter(|(_, value)| value.is_none()).map(|(key, _)| &**key).collect();
    if !nulls.is_empty() {
        let message = format!("Null value not supported for topic configs: {}", nulls.join(","));
        return refuse(ErrorCode::INVALID_CONFIG, message);
    }
    let configs =
        given.iter().filter_map(|(key, value)| Some((key.to_string(), value.as_ref()?.to_string()))).collect();
    bobbin_settings::validate_topic(&configs).or_else(|error| refuse(ErrorCode::INVALID_CONFIG, error.to_string()))?;
    Ok(configs)
}

fn placed(request: &NewTopic, defaults: TopicDefaults, nodes: &[NodeId]) -> Result<Vec<Partition>, Refusal> {
    let copies = request.replication_factor.unwrap_or(defaults.replication_factor);
    let count = request.partitions.unwrap_or(defaults.partitions);
    if copies <= 0 {
        let message = "Replication factor must be larger than 0, or -1 to use the default value.";
        return refuse(ErrorCode::INVALID_REPLICATION_FACTOR, message);
    }
    if count <= 0 {
        return refuse(ErrorCode::INVALID_PARTITIONS, "Number of partitions was set to an invalid non-positive value.");
    }
    check_copies_fit(copies as usize, nodes)?;
    Ok(striped(count as usize, copies as usize, nodes))
}

pub(super) fn check_copies_fit(copies: usize, nodes: &[NodeId]) -> Result<(), Refusal> {
    if copies > nodes.len() {
        let message = format!(
            "Unable to replicate the partition {copies} time(s): The target replication factor of {copies} cannot be \
             reached because only {} broker(s) are registered.",
            nodes.len()
        );
        return refuse(ErrorCode::INVALID_REPLICATION_FACTOR, message);
    }
    Ok(())
}

/// Stripes partitions over `nodes`, so that each leads its share.
pub(super) fn striped(count: usize, copies: usize, nodes: &[NodeId]) -> Vec<Partition> {
    let stripe = |index: usize| (0..copies).map(|copy| nodes[(index + copy) % nodes.len()]).collect();
    (0..count).map(|index| new_partition(stripe(index))).collect()
}

fn assigned(request: &NewTopic, nodes: &[NodeId]) -> Result<Vec<Partition>, Refusal> {
    let counts =
        [("replication factor", request.replication_factor.is_some()), ("numPartitions", request.partitions.is_some())];
    if let Some((field, _)) = counts.iter().find(|(_, is_set)| *is_set) {
        let message = format!("A manual partition assignment was specified, but {field} was not set to -1.");
        return refuse(ErrorCode::INVALID_REQUEST, message);
    }
    let invalid = |message| Refusal::new(ErrorCode::INVALID_REPLICA_ASSIGNMENT, message);
    let copies = request.assignments[0].1.len();
    let mut partitions = BTreeMap::new();
    for (index, replicas) in &request.assignments {
        if partitions.contains_key(index) {
            return Err(invalid(format!("Found multiple manual partition assignments for partition {index}")));
        }
        check_replicas(replicas, copies, nodes)
            .map_err(|fault| invalid(format!("The manual partition assignment includes {fault}.")))?;
        partitions.insert(*index, assigned_partition(replicas));
    }
    if partitions.keys().zip(0..).any(|(index, expected)| *index != expected) {
        return Err(invalid("partitions should be a consecutive 0-based integer sequence".to_owned()));
    }
    Ok(partitions.into_values().collect())
}

pub(super) fn check_replicas(replicas: &[Place], copies: usize, nodes: &[NodeId]) -> Result<(), String> {
    if replicas.is_empty() {
        return Err("an empty replica list".to_owned());
    }
    // A list longer than `nodes` fails within that many steps, so this is not quadratic in the request.
    for (at, place) in replicas.iter().enumerate() {
        if !nodes.contains(&place.node) {
            return Err(format!("broker {place}, but no such broker is registered"));
        }
        match replicas[..at].iter().find(|earlier| earlier.node == place.node) {
            Some(earlier) if earlier == place => return Err(format!("the broker {place} more than once")),
            Some(earlier) => return Err(format!("brokers {earlier} and {place}, which are shards of one node")),
            None => {}
        }
    }
    match replicas.len() {
        given if given == copies => Ok(()),
        given => Err(format!(
            "a partition with {given} replica(s), but this is not consistent with previous partitions, which have \
             {copies} replica(s)"
        )),
    }
}

pub(super) fn assigned_partition(places: &[Place]) -> Partition {
    new_partition(places.iter().map(|place| place.node).collect())
}

fn new_partition(nodes: Vec<NodeId>) -> Partition {
    let replica = |&node| Replica { node, shard: ShardId::FIRST, incarnation: FIRST_INCARNATION };
    let replicas = nodes.iter().map(replica).collect();
    Partition { leader: nodes.first().copied(), leader_epoch: LeaderEpoch(0), replicas, in_sync: nodes }
}

fn refuse<T>(code: ErrorCode, message: impl Into<String>) -> Result<T, Refusal> {
    Err(Refusal::new(code, message))
}
