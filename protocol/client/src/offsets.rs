//! Where partitions start and end.

use std::collections::{BTreeMap, BTreeSet};

use bobbin_protocol::Offset;
use bobbin_protocol::messages::list_offsets_request::{ListOffsetsPartition, ListOffsetsTopic};
use bobbin_protocol::messages::{ListOffsetsRequest, ListOffsetsResponse};

use crate::cluster::by_topic;
use crate::{Cluster, Error, TopicPartition};

pub type Offsets = BTreeMap<TopicPartition, Offset>;

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum At {
    Start,
    /// The high watermark.
    End,
    /// The start of the oldest open transaction, or else the end.
    StableEnd,
    /// The first record of this time or later, in milliseconds since 1970, or else the end.
    Time(i64),
}

/// Leaves out the partitions that have no leader, do not exist, or may not be described.
pub fn list(cluster: &mut Cluster, partitions: &[TopicPartition], at: At) -> Result<Offsets, Error> {
    // The ends come first, or a record that arrived between the two requests would be passed over.
    let mut found = if let At::Time(_) = at { list(cluster, partitions, At::End)? } else { Offsets::new() };
    let mut missing: BTreeSet<TopicPartition> = partitions.iter().cloned().collect();
    cluster.retry(|cluster| {
        let leaders = cluster.by_leader(missing.iter())?;
        let timeout_ms = cluster.timeout_ms();
        let requests = leaders.iter().map(|(leader, led)| (*leader, request(led, at, timeout_ms)));
        // Before version 2 there is no isolation level.
        let responses = cluster.call_each(requests, 2..=i16::MAX);
        let noted = responses.into_iter().map(|(_, response)| note(response?, &mut missing, &mut found));
        noted.fold(Ok(()), Result::and)
    })?;
    Ok(found)
}

fn request(partitions: &[TopicPartition], at: At, timeout_ms: i32) -> ListOffsetsRequest {
    let timestamp = match at {
        At::Start => -2,
        At::End | At::StableEnd => -1,
        At::Time(time_ms) => time_ms.max(0),
    };
    let wanted = |partition_index| ListOffsetsPartition { partition_index, timestamp, ..Default::default() };
    let topics = by_topic(partitions.iter().map(|partition| (partition, wanted(partition.index))));
    let topics = topics.into_iter().map(|(name, partitions)| ListOffsetsTopic { name, partitions }).collect();
    ListOffsetsRequest { replica_id: -1, isolation_level: (at == At::StableEnd).into(), topics, timeout_ms }
}

/// Keeps every answer, even when another is an error.
fn note(
    response: ListOffsetsResponse,
    missing: &mut BTreeSet<TopicPartition>,
    found: &mut Offsets,
) -> Result<(), Error> {
    let mut outcome = Ok(());
    for topic in response.topics {
        for answer in topic.partitions {
            let partition = TopicPartition::new(&topic.name, answer.partition_index);
            if let Err(error) = Error::check_leader(&partition, answer.error_code, None) {
                outcome = outcome.and(Err(error));
            } else if missing.remove(&partition) && answer.offset >= 0 {
                found.insert(partition, Offset(answer.offset));
            }
        }
    }
    outcome
}
