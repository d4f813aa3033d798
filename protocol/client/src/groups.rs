//! Groups, their members, and how far behind they are.

use std::collections::{BTreeMap, BTreeSet};

use bobbin_protocol::messages::offset_commit_request::{OffsetCommitRequestPartition, OffsetCommitRequestTopic};
use bobbin_protocol::messages::{
    ConsumerGroupDescribeRequest, ConsumerProtocolAssignment, DeleteGroupsRequest, DescribeGroupsRequest,
    ListGroupsRequest, OffsetCommitRequest, OffsetFetchRequest, consumer_group_describe_response,
    describe_groups_response,
};
use bobbin_protocol::{ApiKey, ErrorCode, MAX_TOPIC_NAME_BYTES, Message, Offset, Request, Str};
use bytes::Bytes;

use crate::cluster::by_topic;
use crate::offsets::{self, At, Offsets};
use crate::{Cluster, Error, Target, TopicPartition};

/// For the partitions that a classic group's members claim: about 100,000 real ones. Four bytes of a claim cost a copy
/// of the topic's name here, and members may claim anything.
const MAX_CLAIMED_BYTES: usize = 8 << 20;

#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Listing {
    pub id: String,
    pub state: String,
    /// `classic`, `consumer`, `share` or `streams`.
    pub kind: String,
}

#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Group {
    pub id: String,
    pub state: String,
    pub members: Vec<Member>,
    /// One for each partition that has a committed offset or a member, in order.
    pub positions: Vec<Position>,
}

#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Member {
    pub id: String,
    pub client_id: String,
    pub host: String,
    pub partitions: Vec<TopicPartition>,
}

#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Position {
    pub partition: TopicPartition,
    pub committed: Option<Offset>,
    /// The high watermark, if the partition has a leader.
    pub end: Option<Offset>,
    /// An index into the group's members.
    pub member: Option<usize>,
}

impl Position {
    /// In offsets, as Kafka's tools count it.
    pub fn lag(&self) -> Option<i64> {
        Some((self.end? - self.committed?).max(0))
    }
}

impl Group {
    /// The sum of the lags that are known.
    pub fn lag(&self) -> i64 {
        self.positions.iter().filter_map(Position::lag).fold(0, i64::saturating_add)
    }
}

/// Every group that the user may describe, by id.
pub fn list(cluster: &mut Cluster) -> Result<Vec<Listing>, Error> {
    cluster.retry(|cluster| {
        let brokers = cluster.metadata_of(&[])?.brokers;
        let requests = brokers.iter().map(|broker| (broker.id, ListGroupsRequest::default()));
        let mut groups = BTreeMap::new();
        for (broker, response) in cluster.call_each(requests, ListGroupsRequest::VERSIONS) {
            let response = response?;
            Error::check(format_args!("the groups of broker {broker}"), response.error_code, None)?;
            for group in response.groups {
                let kind = if group.group_type.is_empty() { "classic".into() } else { group.group_type.to_lowercase() };
                let listing = Listing { id: group.group_id.to_string(), state: group.group_state.to_string(), kind };
                groups.insert(group.group_id, listing);
            }
        }
        Ok(groups.into_values().collect())
    })
}

/// A group of either consumer protocol. Share and Streams groups are refused with `GROUP_ID_NOT_FOUND`.
pub fn describe(cluster: &mut Cluster, id: &str) -> Result<Group, Error> {
    let (state, mut members) = cluster.retry(|cluster| match consumer_members(cluster, id)? {
        Some(described) => Ok(described),
        None => classic_members(cluster, id),
    })?;
    members.sort_by(|a, b| a.id.cmp(&b.id));
    let committed = cluster.retry(|cluster| committed(cluster, id))?;
    let owned = members.iter().enumerate().flat_map(|(at, member)| member.partitions.iter().map(move |it| (it, at)));
    let owners: BTreeMap<_, _> = owned.collect();
    let partitions: BTreeSet<_> = committed.keys().chain(owners.keys().copied()).cloned().collect();
    let partitions = Vec::from_iter(partitions);
    let ends = offsets::list(cluster, &partitions, At::End)?;
    let position = |partition| Position {
        committed: committed.get(&partition).copied(),
        end: ends.get(&partition).copied(),
        member: owners.get(&partition).copied(),
        partition,
    };
    let positions = partitions.into_iter().map(position).collect();
    Ok(Group { id: id.to_owned(), state, members, positions })
}

/// Commits for a group that has no members, and makes the group if there is none.
pub fn commit(cluster: &mut Cluster, id: &str, offsets: &Offsets) -> Result<(), Error> {
    let wanted = |partition_index, Offset(committed_offset)| OffsetCommitRequestPartition {
        partition_index,
        committed_offset,
        ..Default::default()
    };
    let topics = by_topic(offsets.iter().map(|(partition, offset)| (partition, wanted(partition.index, *offset))));
    let topic = |(name, partitions)| OffsetCommitRequestTopic { name, partitions, ..Default::default() };
    let topics = topics.into_iter().map(topic).collect();
    let request = OffsetCommitRequest { group_id: Str::copy_from(id), topics, ..Default::default() };
    cluster.retry(|cluster| {
        // Version 10 names topics by their ids.
        for topic in cluster.call_at(Target::Coordinator(id), &request, 0..=9)?.topics {
            for answer in topic.partitions {
                let subject = format_args!("group {id}, {}-{}", topic.name, answer.partition_index);
                Error::check(subject, answer.error_code, None)?;
            }
        }
        Ok(())
    })
}

/// Deletes a group that has no members, with its offsets.
pub fn delete(cluster: &mut Cluster, id: &str) -> Result<(), Error> {
    let request = DeleteGroupsRequest { groups_names: vec![Str::copy_from(id)] };
    cluster.retry(|cluster| {
        let response = cluster.call(Target::Coordinator(id), &request)?;
        let result = response.results.first().ok_or(Error::Incomplete(ApiKey::DELETE_GROUPS))?;
        check(id, result.error_code, result.error_message.as_deref())
    })
}

fn check(id: &str, code: ErrorCode, message: Option<&str>) -> Result<(), Error> {
    Error::check(format_args!("group {id}"), code, message)
}

fn committed(cluster: &mut Cluster, id: &str) -> Result<Offsets, Error> {
    let request = OffsetFetchRequest { group_id: Str::copy_from(id), topics: None, ..Default::default() };
    let response = cluster.call_at(Target::Coordinator(id), &request, 2..=7)?;
    check(id, response.error_code, None)?;
    let mut offsets = Offsets::new();
    for topic in response.topics {
        for answer in topic.partitions {
            check(id, answer.error_code, None)?;
            if answer.committed_offset >= 0 {
                let partition = TopicPartition::new(&topic.name, answer.partition_index);
                offsets.insert(partition, Offset(answer.committed_offset));
            }
        }
    }
    Ok(offsets)
}

/// The state and members of a KIP-848 group, or `None` if it is no such group.
fn consumer_members(cluster: &mut Cluster, id: &str) -> Result<Option<(String, Vec<Member>)>, Error> {
    let request = ConsumerGroupDescribeRequest { group_ids: vec![Str::copy_from(id)], ..Default::default() };
    let response = match cluster.call(Target::Coordinator(id), &request) {
        Err(Error::Unsupported { .. }) => return Ok(None),
        response => response?,
    };
    let group = response.groups.first().ok_or(Error::Incomplete(ApiKey::CONSUMER_GROUP_DESCRIBE))?;
    if [ErrorCode::GROUP_ID_NOT_FOUND, ErrorCode::UNSUPPORTED_VERSION].contains(&group.error_code) {
        return Ok(None);
    }
    check(id, group.error_code, group.error_message.as_deref())?;
    let member = |member: &consumer_group_describe_response::Member| Member {
        id: member.member_id.to_string(),
        client_id: member.client_id.to_string(),
        host: host(&member.client_host),
        partitions: names(member.assignment.topic_partitions.iter().map(|it| (&it.topic_name, &it.partitions))),
    };
    Ok(Some((group.group_state.to_string(), group.members.iter().map(member).collect())))
}

fn classic_members(cluster: &mut Cluster, id: &str) -> Result<(String, Vec<Member>), Error> {
    let request = DescribeGroupsRequest { groups: vec![Str::copy_from(id)], ..Default::default() };
    let response = cluster.call(Target::Coordinator(id), &request)?;
    let group = response.groups.first().ok_or(Error::Incomplete(ApiKey::DESCRIBE_GROUPS))?;
    check(id, group.error_code, group.error_message.as_deref())?;
    // Before version 6, that is how a broker says that there is no such group.
    if group.group_state == "Dead" {
        check(id, ErrorCode::GROUP_ID_NOT_FOUND, None)?;
    }
    let mut room_bytes = MAX_CLAIMED_BYTES;
    let member = |member: &describe_groups_response::DescribedGroupMember| Member {
        id: member.member_id.to_string(),
        client_id: member.client_id.to_string(),
        host: host(&member.client_host),
        partitions: assigned(&group.protocol_type, &member.member_assignment, &mut room_bytes).unwrap_or_default(),
    };
    Ok((group.group_state.to_string(), group.members.iter().map(member).collect()))
}

/// The members write these bytes themselves, so they may be anything. `None` if unreadable, or too large.
fn assigned(protocol_type: &str, assignment: &Bytes, room_bytes: &mut usize) -> Option<Vec<TopicPartition>> {
    let mut reader = bobbin_protocol::Reader::new(assignment.clone());
    let version = reader.i16().ok().filter(|&version| protocol_type == "consumer" && version >= 0)?;
    let assignment = ConsumerProtocolAssignment::decode(&mut reader, version).ok()?;
    let topics = assignment.assigned_partitions.iter().filter(|it| it.topic.len() <= MAX_TOPIC_NAME_BYTES);
    let costs =
        topics.clone().map(|it| it.partitions.len().saturating_mul(size_of::<TopicPartition>() + it.topic.len()));
    *room_bytes = room_bytes.checked_sub(costs.fold(0, usize::saturating_add))?;
    Some(names(topics.map(|it| (&it.topic, &it.partitions))))
}

fn names<'a>(topics: impl Iterator<Item = (&'a Str, &'a Vec<i32>)>) -> Vec<TopicPartition> {
    topics.flat_map(|(topic, indexes)| indexes.iter().map(|&index| TopicPartition::new(topic, index))).collect()
}

/// Brokers write an address as Java prints one: `/127.0.0.1`.
fn host(text: &str) -> String {
    text.trim_start_matches('/').to_owned()
}

#[cfg(test)]
mod tests {
    use super::*;

    fn claim(topic: &str, partitions: i32) -> Bytes {
        let head = [&[0, 0, 0, 0, 0, 1][..], &(topic.len() as i16).to_be_bytes(), topic.as_bytes()].concat();
        let rest = [partitions].into_iter().chain(0..partitions).chain([-1]).flat_map(i32::to_be_bytes);
        head.into_iter().chain(rest).collect()
    }

    #[test]
    fn the_members_of_a_group_share_a_limit_on_what_they_claim() {
        let (mut room_bytes, large) = (MAX_CLAIMED_BYTES, claim(&"t".repeat(249), 20_000));
        let mut count = |claim: &Bytes| assigned("consumer", claim, &mut room_bytes).map(|it| it.len());
        assert_eq!([count(&large), count(&large), count(&claim("t", 3))], [Some(20_000), None, Some(3)]);
    }
}
