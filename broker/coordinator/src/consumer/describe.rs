//! A member as ConsumerGroupDescribe shows it.

use std::collections::BTreeSet;

use bobbin_protocol::Str;
use bobbin_protocol::messages::consumer_group_describe_response as response;

use super::holding::{Partition, by_topic, partitions_of};
use super::member::Member;
use crate::catalog::Catalog;

const CLASSIC_MEMBER_TYPE: i8 = 0;
const CONSUMER_MEMBER_TYPE: i8 = 1;

/// A member's assignment includes what it has yet to give up.
pub(super) fn describe_member(member: &Member, catalog: &impl Catalog) -> response::Member {
    let profile = &member.profile;
    response::Member {
        member_id: member.id.clone(),
        instance_id: profile.instance_id.clone(),
        rack_id: profile.rack_id.clone(),
        member_epoch: member.holding.epoch,
        client_id: profile.client_id.clone(),
        client_host: profile.client_host.clone(),
        subscribed_topic_names: profile.topics.iter().cloned().collect(),
        subscribed_topic_regex: Some(profile.pattern.clone()),
        assignment: describe_partitions(BTreeSet::from_iter(member.holding.partitions().copied()), catalog),
        target_assignment: describe_partitions(partitions_of(&member.target), catalog),
        member_type: if member.is_classic() { CLASSIC_MEMBER_TYPE } else { CONSUMER_MEMBER_TYPE },
    }
}

fn describe_partitions(
    partitions: impl IntoIterator<Item = Partition>,
    catalog: &impl Catalog,
) -> response::Assignment {
    let topics = by_topic(partitions).filter_map(|(topic, partitions)| {
        let topic_name = Str::copy_from(catalog.by_id(topic)?.name);
        Some(response::TopicPartitions { topic_id: topic.0, topic_name, partitions })
    });
    response::Assignment { topic_partitions: topics.collect() }
}
