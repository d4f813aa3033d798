//! The subscriptions and assignments that classic consumers carry inside JoinGroup and SyncGroup.

use bobbin_protocol::messages::consumer_group_heartbeat_request::TopicPartitions;
use bobbin_protocol::messages::consumer_protocol_assignment::TopicPartition;
use bobbin_protocol::messages::{ConsumerProtocolAssignment, ConsumerProtocolSubscription};
use bobbin_protocol::{Message, Reader, Str, Writer};
use bytes::{Buf, Bytes};

use super::holding::by_topic;
use super::member::{ClassicTerms, Member, Profile};
use crate::catalog::Catalog;
use crate::classic::Terms;

/// Both messages start with their version. A later one than we know begins with the same fields.
pub(super) fn parse<M: Message>(bytes: &Bytes) -> Option<M> {
    let mut reader = Reader::new(bytes.clone());
    let version = reader.i16().ok().filter(|version| *version >= 0)?;
    M::decode(&mut reader, version).ok()
}

/// Puts what a classic member asks for in place of what an `earlier` profile says.
pub(super) fn profile(earlier: Profile, subscription: &ConsumerProtocolSubscription, terms: &Terms) -> Profile {
    let rack_id = subscription.rack_id.as_deref().filter(|rack| !rack.is_empty()).map(Str::copy_from);
    Profile {
        rack_id: rack_id.or(earlier.rack_id),
        topics: subscription.topics.iter().map(|name| Str::copy_from(name)).collect(),
        pattern: Str::default(),
        rebalance_timeout_ms: terms.rebalance_timeout_ms,
        classic: Some(ClassicTerms {
            session_timeout_ms: terms.session_timeout_ms,
            protocols: terms.protocols.clone(),
        }),
        ..earlier
    }
}

/// What a member says that it owns. One that rebalances eagerly has given up everything before it joins.
pub(super) fn owned(subscription: &ConsumerProtocolSubscription, catalog: &impl Catalog) -> Vec<TopicPartitions> {
    existing(subscription.owned_partitions.iter().map(|it| (&it.topic, &it.partitions)), catalog)
}

pub(super) fn assigned(assignment: &ConsumerProtocolAssignment, catalog: &impl Catalog) -> Vec<TopicPartitions> {
    existing(assignment.assigned_partitions.iter().map(|it| (&it.topic, &it.partitions)), catalog)
}

fn existing<'a>(topics: impl Iterator<Item = (&'a Str, &'a Vec<i32>)>, catalog: &impl Catalog) -> Vec<TopicPartitions> {
    let topics = topics.filter_map(|(name, indexes)| {
        let topic = catalog.by_name(name)?;
        let partitions = indexes.iter().copied().filter(|&index| topic.has_partition(index)).collect();
        Some(TopicPartitions { topic_id: topic.id.0, partitions })
    });
    topics.collect()
}

/// A classic member's assignment, at the version of its subscription.
pub(super) fn assignment_of(member: &Member, catalog: &impl Catalog) -> Bytes {
    let version = member.profile.protocols().first().and_then(|it| it.metadata.as_ref().try_get_i16().ok());
    let version = version.unwrap_or(0).clamp(0, *ConsumerProtocolAssignment::VERSIONS.end());
    let topics = by_topic(member.holding.assigned.keys().copied()).filter_map(|(topic, partitions)| {
        Some(TopicPartition { topic: Str::copy_from(catalog.by_id(topic)?.name), partitions })
    });
    let mut writer = Writer::default();
    writer.i16(version);
    ConsumerProtocolAssignment { assigned_partitions: topics.collect(), user_data: None }.encode(&mut writer, version);
    writer.into_bytes()
}
