//! Checks a request for more partitions and lays them out, with Kafka's order of checks and its messages.

use std::collections::BTreeMap;

use bobbin_protocol::{ErrorCode, NodeId, Str};

use super::Refusal;
use super::create::{MAX_PARTITIONS_PER_REQUEST, assigned_partition, check_copies_fit, check_replicas, striped};
use super::placement::Load;
use crate::{Image, Partition, Place, Topic};

/// More partitions for a topic, as a client asked for them, unchecked.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub struct Growth {
    pub name: Str,
    /// How many partitions the topic is to have in all.
    pub count: i32,
    /// The replicas of each new partition. `None` leaves the choice to the controller.
    pub assignments: Option<Vec<Vec<Place>>>,
}

/// Parts a request into the names that it repeats and the topics that it names once. Refuses one that asks too much.
pub(super) fn check_request(mut topics: Vec<Growth>, image: &Image) -> Result<(Vec<Str>, Vec<Growth>), Refusal> {
    let mut mentions = BTreeMap::<Str, usize>::new();
    topics.iter().for_each(|topic| *mentions.entry(topic.name.clone()).or_default() += 1);
    topics.retain(|topic| mentions[&topic.name] == 1);
    let added = |growth: &Growth| {
        u64::try_from(growth.count).ok()?.checked_sub(image.topic(&growth.name)?.partitions.len() as u64)
    };
    if topics.iter().filter_map(added).sum::<u64>() > MAX_PARTITIONS_PER_REQUEST {
        let message = "Excessively large number of additional partitions per request.";
        return Err(Refusal::new(ErrorCode::POLICY_VIOLATION, message));
    }
    mentions.retain(|_, count| *count > 1);
    Ok((mentions.into_keys().collect(), topics))
}

/// The topic with its new partitions.
pub(super) fn build(request: &Growth, image: &Image, load: &Load) -> Result<Topic, Refusal> {
    let before = image.topic(&request.name).ok_or(Refusal::new(ErrorCode::UNKNOWN_TOPIC_OR_PARTITION, ""))?;
    let count = added_count(before, request.count)?;
    let copies = before.partitions.first().map_or(1, |partition| partition.replicas.len());
    let nodes = load.nodes();
    let mut added = match &request.assignments {
        Some(assignments) => assigned(assignments, count, copies, &nodes)?,
        None => check_copies_fit(copies, &nodes).map(|()| striped(count, copies, &nodes))?,
    };
    nodes.iter().for_each(|node| load.spread_beside(*node, &before.partitions, &mut added));
    for (partition, places) in added.iter_mut().zip(request.assignments.iter().flatten()) {
        load.pin(partition, places);
    }
    let mut topic = Topic::clone(before);
    topic.partitions.extend(added);
    Ok(topic)
}

fn added_count(topic: &Topic, wanted: i32) -> Result<usize, Refusal> {
    let (name, present) = (&topic.name, topic.partitions.len());
    let message = match usize::try_from(wanted).ok().and_then(|wanted| wanted.checked_sub(present)) {
        None => format!("The topic {name} currently has {present} partition(s); {wanted} would not be an increase."),
        Some(0) => format!("Topic already has {present} partition(s)."),
        Some(added) => return Ok(added),
    };
    Err(Refusal::new(ErrorCode::INVALID_PARTITIONS, message))
}

fn assigned(given: &[Vec<Place>], count: usize, copies: usize, nodes: &[NodeId]) -> Result<Vec<Partition>, Refusal> {
    let invalid = |message| Refusal::new(ErrorCode::INVALID_REPLICA_ASSIGNMENT, message);
    if given.len() != count {
        return Err(invalid(format!(
            "Attempted to add {count} additional partition(s), but only {} assignment(s) were specified.",
            given.len()
        )));
    }
    let partition = |replicas: &Vec<Place>| match check_replicas(replicas, copies, nodes) {
        Ok(()) => Ok(assigned_partition(replicas)),
        Err(fault) => Err(invalid(format!("The manual partition assignment includes {fault}."))),
    };
    given.iter().map(partition).collect()
}
