//! The requests that start and cancel reassignments, and hand over leaderships.

use std::collections::BTreeMap;

use bobbin_client::{Cluster, Error, Target, TopicPartition};
use bobbin_protocol::messages::alter_partition_reassignments_request::{ReassignablePartition, ReassignableTopic};
use bobbin_protocol::messages::elect_leaders_request::TopicPartitions;
use bobbin_protocol::messages::{AlterPartitionReassignmentsRequest, ElectLeadersRequest};
use bobbin_protocol::{ErrorCode, Str};

use super::plan::Move;

const PREFERRED: i8 = 0;

/// A partition whose replicas are no longer those that the plan saw. Its move would undo someone else's change.
pub fn outdated<'a>(cluster: &mut Cluster, moves: &'a [Move]) -> Result<Option<&'a TopicPartition>, Error> {
    let topics: Vec<_> = by_topic(moves, |_| ()).map(|(name, _)| name).collect();
    let metadata = cluster.metadata_of(&Vec::from_iter(topics.iter().map(Str::as_str)))?;
    let changed = moves.iter().map(|it| &it.partition).find(|seen| {
        let now = metadata.topic(&seen.name.topic).and_then(|topic| topic.partition(seen.name.index));
        now.is_some_and(|now| !now.replicas.iter().map(|id| id.0).eq(seen.replicas.iter().map(|it| it.broker_id())))
    });
    Ok(changed.map(|partition| &partition.name))
}

pub fn start(cluster: &mut Cluster, moves: &[Move]) -> Result<(), Error> {
    alter(cluster, moves, |it| Some(broker_ids(it)))
}

/// Those that have ended stay as they are.
pub fn cancel(cluster: &mut Cluster, moves: &[Move]) -> Result<(), Error> {
    alter(cluster, moves, |_| None)
}

fn broker_ids(planned: &Move) -> Vec<i32> {
    planned.target.iter().map(|place| place.broker_id()).collect()
}

fn alter(cluster: &mut Cluster, moves: &[Move], target: fn(&Move) -> Option<Vec<i32>>) -> Result<(), Error> {
    let wish = |it: &Move| ReassignablePartition { partition_index: it.partition.name.index, replicas: target(it) };
    let topics = by_topic(moves, wish).map(|(name, partitions)| ReassignableTopic { name, partitions }).collect();
    let mut request = AlterPartitionReassignmentsRequest { topics, ..Default::default() };
    cluster.retry(|cluster| {
        request.timeout_ms = cluster.timeout_ms();
        let response = cluster.call(Target::Controller, &request)?;
        Error::check("the reassignment", response.error_code, response.error_message.as_deref())?;
        for topic in &response.responses {
            for answer in &topic.partitions {
                // A topic that was deleted meanwhile needs no move.
                let moot = [ErrorCode::NO_REASSIGNMENT_IN_PROGRESS, ErrorCode::UNKNOWN_TOPIC_OR_PARTITION];
                if !moot.contains(&answer.error_code) {
                    let name = TopicPartition::new(&topic.name, answer.partition_index);
                    Error::check(name, answer.error_code, answer.error_message.as_deref())?;
                }
            }
        }
        Ok(())
    })
}

/// After the copying: waits until metadata shows each target, led by its first replica if that is in sync.
pub fn conclude(cluster: &mut Cluster, moves: &[Move]) -> Result<(), Error> {
    let topics: Vec<_> = by_topic(moves, |_| ()).map(|(name, _)| name).collect();
    let topics: Vec<_> = topics.iter().map(Str::as_str).collect();
    cluster.retry(|cluster| {
        let metadata = cluster.metadata_of(&topics)?;
        let mut misled = Vec::new();
        for planned in moves {
            let name = &planned.partition.name;
            let Some(now) = metadata.topic(&name.topic).and_then(|topic| topic.partition(name.index)) else { continue };
            if !now.replicas.iter().map(|id| id.0).eq(broker_ids(planned)) {
                return Err(not_yet(
                    name,
                    "it is not where the plan put it; something else has changed or cancelled its move",
                ));
            }
            if now.replicas.first().is_some_and(|first| now.leader != Some(*first) && now.in_sync.contains(first)) {
                misled.push(planned);
            }
        }
        let Some(first) = misled.first() else { return Ok(()) };
        elect(cluster, &misled)?;
        Err(not_yet(&first.partition.name, "its preferred replica does not take the lead"))
    })
}

/// What became of each partition shows in the next metadata.
fn elect(cluster: &mut Cluster, moves: &[&Move]) -> Result<(), Error> {
    let topics = by_topic(moves.iter().copied(), |it| it.partition.name.index);
    let topic_partitions = Some(topics.map(|(topic, partitions)| TopicPartitions { topic, partitions }).collect());
    let request = ElectLeadersRequest { election_type: PREFERRED, topic_partitions, timeout_ms: cluster.timeout_ms() };
    Error::check("the election", cluster.call(Target::Controller, &request)?.error_code, None)
}

/// An error that [`Cluster::retry`] waits out.
pub fn not_yet(subject: impl ToString, message: &str) -> Error {
    Error::Refused {
        subject: subject.to_string(),
        code: ErrorCode::REQUEST_TIMED_OUT,
        message: Some(message.to_owned()),
    }
}

pub fn by_topic<'a, T>(
    moves: impl IntoIterator<Item = &'a Move>,
    item: impl Fn(&Move) -> T,
) -> impl Iterator<Item = (Str, Vec<T>)> {
    let mut topics = BTreeMap::<_, Vec<_>>::new();
    for planned in moves {
        topics.entry(planned.partition.name.topic.clone()).or_default().push(item(planned));
    }
    topics.into_iter().map(|(name, items)| (name.into(), items))
}
