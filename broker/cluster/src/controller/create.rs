//! Checks a request for new topics and lays them out.
//!
//! The checks come in Kafka's order and give its messages, because tools match on both.

use std::collections::BTreeMap;

use bobbin_protocol::{ErrorCode, Str, TopicId, Uuid};
use bobbin_settings::{BrokerSettings, keys};
use rkyv::{Archive, Deserialize, Serialize};

use super::ledger::Ledger;
use super::{assignment, placement, size};
use crate::{Image, OFFSETS_TOPIC, Partition, Place, Refusal, TRANSACTIONS_TOPIC, Topic, check_topic_name};

/// Kafka's limit. It bounds the memory and the time that a few bytes of request can ask for.
pub(super) const MAX_PARTITIONS_PER_REQUEST: u64 = 10_000;

/// Kafka keeps this name for its own metadata log, and tools that see it take it for that.
const RESERVED_NAME: &str = "__cluster_metadata";

/// A topic as a client asked for it, unchecked.
#[derive(Clone, Debug, Default, PartialEq, Eq, Archive, Serialize, Deserialize)]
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
#[derive(Clone, Copy)]
struct TopicDefaults {
    partitions: i32,
    replication_factor: i16,
}

/// Creates those of `topics` that pass every check, or with `validate_only`, says what that would do.
pub(super) fn create_topics(
    ledger: &mut Ledger,
    topics: Vec<NewTopic>,
    validate_only: bool,
    settings: &BrokerSettings,
    mut random: impl FnMut() -> u64,
) -> Vec<(Str, Result<Topic, Refusal>)> {
    let defaults = TopicDefaults {
        partitions: settings.get(&keys::NUM_PARTITIONS),
        replication_factor: i16::try_from(settings.get(&keys::DEFAULT_REPLICATION_FACTOR)).unwrap_or(i16::MAX),
    };
    let checked = check_request(topics, defaults, ledger);
    let create = |(name, request): (Str, Result<NewTopic, Refusal>)| {
        let result = request.and_then(|it| build(it, unused_id(ledger.image(), &mut random), defaults, ledger));
        if let (Ok(topic), false) = (&result, validate_only) {
            ledger.add_topic(topic.clone());
        }
        (name, result)
    };
    checked.into_iter().map(create).collect()
}

fn unused_id(image: &Image, mut random: impl FnMut() -> u64) -> TopicId {
    loop {
        let id = TopicId(Uuid::random(&mut random));
        if image.topic_by_id(id).is_none() {
            return id;
        }
    }
}

/// Makes the checks that need the whole request. Gives one result for each distinct name, in the request's order.
fn check_request(
    topics: Vec<NewTopic>,
    defaults: TopicDefaults,
    ledger: &Ledger,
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
        check_name_is_free(name, ledger)
    };
    let first_mentions = topics.into_iter().filter_map(|topic| Some((mentions.remove(&topic.name)?, topic)));
    first_mentions.map(|(mentions, topic)| (topic.name.clone(), check(&topic.name, mentions).map(|()| topic))).collect()
}

fn check_name_is_free(name: &str, ledger: &Ledger) -> Result<(), Refusal> {
    if ledger.image().topic(name).is_some() {
        return refuse(ErrorCode::TOPIC_ALREADY_EXISTS, format!("Topic '{name}' already exists."));
    }
    ledger.topic_colliding_with(name).map_or(Ok(()), |other| {
        refuse(ErrorCode::INVALID_TOPIC_EXCEPTION, format!("Topic '{name}' collides with existing topic: {other}"))
    })
}

fn partitions_asked_for(topic: &NewTopic, defaults: TopicDefaults) -> u64 {
    match topic.assignments.len() {
        0 => u64::try_from(topic.partitions.unwrap_or(defaults.partitions)).unwrap_or(0),
        assigned => assigned as u64,
    }
}

/// Makes the checks that concern one topic, and places its replicas.
fn build(request: NewTopic, id: TopicId, defaults: TopicDefaults, ledger: &Ledger) -> Result<Topic, Refusal> {
    let configs = checked_configs(&request.configs)?;
    let partitions = match request.assignments.is_empty() {
        true => placed(&request, defaults, ledger)?,
        false => assigned(&request, ledger)?,
    };
    // The request's name is a slice of its whole frame.
    let topic = Topic { id, name: Str::copy_from(&request.name), partitions, configs };
    // Without these, no group or transaction could use the partitions that filled the cluster.
    if !matches!(&*topic.name, OFFSETS_TOPIC | TRANSACTIONS_TOPIC) {
        ledger.check_capacity(topic.partitions.iter().flat_map(Partition::nodes))?;
    }
    ledger.check_room(size::of_topic(&topic)).map(|()| topic)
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

fn placed(request: &NewTopic, defaults: TopicDefaults, ledger: &Ledger) -> Result<Vec<Partition>, Refusal> {
    let copies = request.replication_factor.unwrap_or(defaults.replication_factor);
    let count = request.partitions.unwrap_or(defaults.partitions);
    if copies <= 0 {
        let message = "Replication factor must be larger than 0, or -1 to use the default value.";
        return refuse(ErrorCode::INVALID_REPLICATION_FACTOR, message);
    }
    if count <= 0 {
        return refuse(ErrorCode::INVALID_PARTITIONS, "Number of partitions was set to an invalid non-positive value.");
    }
    placement::place(ledger, &[], count as usize, copies as usize)
}

fn assigned(request: &NewTopic, ledger: &Ledger) -> Result<Vec<Partition>, Refusal> {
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
        assignment::check_new(ledger.image(), *index, replicas, copies)?;
        partitions.insert(*index, &replicas[..]);
    }
    if partitions.keys().zip(0..).any(|(index, expected)| *index != expected) {
        return Err(invalid("partitions should be a consecutive 0-based integer sequence".to_owned()));
    }
    Ok(placement::lay_out(ledger, &[], partitions.values().copied()))
}

fn refuse<T>(code: ErrorCode, message: impl Into<String>) -> Result<T, Refusal> {
    Err(Refusal::new(code, message))
}
