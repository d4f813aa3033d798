//! A member's parts as the values of Kafka's records.

use bobbin_protocol::TopicId;
use bobbin_protocol::messages::consumer_group_current_member_assignment_value::TopicPartitions;
use bobbin_protocol::messages::consumer_group_member_metadata_value::{ClassicMemberMetadata, ClassicProtocol};
use bobbin_protocol::messages::consumer_group_target_assignment_member_value::TopicPartition;
use bobbin_protocol::messages::{
    ConsumerGroupCurrentMemberAssignmentValue, ConsumerGroupMemberMetadataValue,
    ConsumerGroupTargetAssignmentMemberValue,
};
use bytes::Bytes;

use super::holding::{Grants, Holding, Progress, by_topic};
use super::member::{ClassicTerms, Profile};
use crate::assignors::Assignment;
use crate::classic::Protocol;
use crate::records::{RecordError, decode, encode};

pub(super) fn encode_profile(profile: &Profile) -> Bytes {
    let protocol = |it: &Protocol| ClassicProtocol { name: it.name.clone(), metadata: it.metadata.clone() };
    encode(&ConsumerGroupMemberMetadataValue {
        instance_id: profile.instance_id.clone(),
        rack_id: profile.rack_id.clone(),
        client_id: profile.client_id.clone(),
        client_host: profile.client_host.clone(),
        subscribed_topic_names: profile.topics.iter().cloned().collect(),
        subscribed_topic_regex: Some(profile.pattern.clone()),
        rebalance_timeout_ms: profile.rebalance_timeout_ms,
        server_assignor: profile.assignor.clone(),
        classic_member_metadata: profile.classic.as_ref().map(|terms| ClassicMemberMetadata {
            session_timeout_ms: terms.session_timeout_ms,
            supported_protocols: terms.protocols.iter().map(protocol).collect(),
        }),
    })
}

pub(super) fn decode_profile(bytes: &[u8]) -> Result<Profile, RecordError> {
    let value: ConsumerGroupMemberMetadataValue = decode(bytes)?;
    let protocol = |ClassicProtocol { name, metadata }| Protocol { name, metadata };
    let classic = value.classic_member_metadata.filter(|metadata| !metadata.supported_protocols.is_empty());
    Ok(Profile {
        instance_id: value.instance_id,
        rack_id: value.rack_id,
        client_id: value.client_id,
        client_host: value.client_host,
        topics: value.subscribed_topic_names.into_iter().collect(),
        pattern: value.subscribed_topic_regex.unwrap_or_default(),
        rebalance_timeout_ms: value.rebalance_timeout_ms,
        assignor: value.server_assignor,
        classic: classic.map(|metadata| ClassicTerms {
            session_timeout_ms: metadata.session_timeout_ms,
            protocols: metadata.supported_protocols.into_iter().map(protocol).collect(),
        }),
    })
}

pub(super) fn encode_target(target: &Assignment) -> Bytes {
    let topics = target.iter();
    let topics =
        topics.map(|(id, indexes)| TopicPartition { topic_id: id.0, partitions: Vec::from_iter(indexes.clone()) });
    encode(&ConsumerGroupTargetAssignmentMemberValue { topic_partitions: topics.collect() })
}

pub(super) fn decode_target(bytes: &[u8]) -> Result<Assignment, RecordError> {
    let topics = decode::<ConsumerGroupTargetAssignmentMemberValue>(bytes)?.topic_partitions.into_iter();
    Ok(topics.map(|topic| (TopicId(topic.topic_id), topic.partitions.into_iter().collect())).collect())
}

pub(super) fn encode_holding(holding: &Holding) -> Bytes {
    encode(&ConsumerGroupCurrentMemberAssignmentValue {
        member_epoch: holding.epoch,
        previous_member_epoch: holding.previous_epoch,
        state: match holding.progress {
            Progress::Stable => 0,
            Progress::Revoking => 1,
            Progress::Waiting => 2,
        },
        assigned_partitions: stored_grants(&holding.assigned),
        partitions_pending_revocation: stored_grants(&holding.revoking),
    })
}

pub(super) fn decode_holding(bytes: &[u8]) -> Result<Holding, RecordError> {
    let value: ConsumerGroupCurrentMemberAssignmentValue = decode(bytes)?;
    Ok(Holding {
        epoch: value.member_epoch,
        previous_epoch: value.previous_member_epoch,
        progress: match value.state {
            0 => Progress::Stable,
            2 => Progress::Waiting,
            // Also for a state that we do not know: nothing is freed that the member may own.
            _ => Progress::Revoking,
        },
        assigned: grants(&value.assigned_partitions, value.member_epoch),
        revoking: grants(&value.partitions_pending_revocation, value.member_epoch),
    })
}

fn stored_grants(grants: &Grants) -> Vec<TopicPartitions> {
    let topics = by_topic(grants.iter().map(|(&(topic, index), &epoch)| (topic, (index, epoch))));
    let topics = topics.map(|(topic, grants)| {
        let (partitions, epochs) = grants.into_iter().unzip();
        TopicPartitions { topic_id: topic.0, partitions, assignment_epochs: Some(epochs) }
    });
    topics.collect()
}

/// A partition that is stored without an epoch counts from the member's.
fn grants(topics: &[TopicPartitions], member_epoch: i32) -> Grants {
    let grants = topics.iter().flat_map(|topic| {
        let epochs = topic.assignment_epochs.iter().flatten().copied().chain(std::iter::repeat(member_epoch));
        topic.partitions.iter().map(|&index| (TopicId(topic.topic_id), index)).zip(epochs)
    });
    grants.collect()
}
