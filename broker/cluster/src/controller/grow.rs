//! Checks a request for more partitions and lays them out, with Kafka's order of checks and its messages.

use std::collections::BTreeMap;

use bobbin_protocol::{ErrorCode, Str};
use rkyv::{Archive, Deserialize, Serialize};

use super::create::MAX_PARTITIONS_PER_REQUEST;
use super::ledger::Ledger;
use super::{assignment, placement, size};
use crate::{Image, Partition, Place, Refusal, Topic};

/// More partitions for a topic, as a client asked for them, unchecked.
#[derive(Clone, Debug, Default, PartialEq, Eq, Archive, Serialize, Deserialize)]
pub struct Growth {
    pub name: Str,
    /// How many partitions the topic is to have in all.
    pub count: i32,
    /// The replicas of each new partition. `None` leaves the choice to the controller.
    pub assignments: Option<Vec<Vec<Place>>>,
}

/// What became of one topic in a request for more partitions.
pub type Grown = (Str, Result<(), Refusal>);

/// Adds partitions to those of `topics` that pass every check, or with `validate_only`, says whether it would.
pub(super) fn create_partitions(
    ledger: &mut Ledger,
    topics: Vec<Growth>,
    validate_only: bool,
) -> Result<Vec<Grown>, Refusal> {
    let (repeated, requests) = check_request(topics, ledger.image())?;
    let duplicate = |name| (name, Err(Refusal::new(ErrorCode::INVALID_REQUEST, "Duplicate topic name.")));
    let results = requests.into_iter().map(|request| (request.name.clone(), grow(ledger, &request, validate_only)));
    Ok(repeated.into_iter().map(duplicate).chain(results).collect())
}

/// Parts a request into the names that it repeats and the topics that it names once. Refuses one that asks too much.
fn check_request(mut topics: Vec<Growth>, image: &Image) -> Result<(Vec<Str>, Vec<Growth>), Refusal> {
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

fn grow(ledger: &mut Ledger, request: &Growth, validate_only: bool) -> Result<(), Refusal> {
    let topic = ledger.image().topic(&request.name).ok_or(Refusal::new(ErrorCode::UNKNOWN_TOPIC_OR_PARTITION, ""))?;
    let count = added_count(topic, request.count)?;
    let copies = topic.partitions.first().map_or(1, Partition::replication_factor);
    let added = match &request.assignments {
        Some(assignments) => assigned(ledger, topic, assignments, count, copies)?,
        None => placement::place(ledger, &topic.partitions, count, copies)?,
    };
    ledger.check_capacity(added.iter().flat_map(Partition::nodes))?;
    ledger.check_room(size::of_partitions(&added))?;
    if !validate_only {
        ledger.add_partitions(topic.id, added);
    }
    Ok(())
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

fn assigned(
    ledger: &Ledger,
    topic: &Topic,
    given: &[Vec<Place>],
    count: usize,
    copies: usize,
) -> Result<Vec<Partition>, Refusal> {
    if given.len() != count {
        let message = format!(
            "Attempted to add {count} additional partition(s), but only {} assignment(s) were specified.",
            given.len()
        );
        return Err(Refusal::new(ErrorCode::INVALID_REPLICA_ASSIGNMENT, message));
    }
    for (index, places) in (topic.partitions.len() as i32..i32::MAX).zip(given) {
        assignment::check_new(ledger.image(), index, places, copies)?;
    }
    Ok(placement::lay_out(ledger, &topic.partitions, given.iter().map(Vec::as_slice)))
}
