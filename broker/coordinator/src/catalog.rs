//! What a group coordinator needs to know of the cluster.

use std::net::IpAddr;

use bobbin_protocol::{Str, TopicId};

/// The topics that exist, who may see them, and the settings of single groups.
pub trait Catalog {
    fn by_name(&self, name: &str) -> Option<TopicFacts<'_>>;
    fn by_id(&self, id: TopicId) -> Option<TopicFacts<'_>>;
    fn topics(&self) -> impl Iterator<Item = TopicFacts<'_>>;
    fn group_settings(&self, group: &str) -> GroupOverrides;
    fn may_describe(&self, viewer: &Viewer, topic: &str) -> bool;
}

/// A client from which ACLs may hide topics.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Viewer {
    pub principal: Str,
    pub address: IpAddr,
    /// Whether it sees the topics that no ACL mentions.
    pub sees_by_default: bool,
}

/// What a coordinator needs to know of a topic.
#[derive(Clone, Copy)]
pub struct TopicFacts<'a> {
    pub id: TopicId,
    pub name: &'a str,
    pub partition_count: usize,
}

impl TopicFacts<'_> {
    pub(crate) fn has_partition(&self, index: i32) -> bool {
        usize::try_from(index).is_ok_and(|index| index < self.partition_count)
    }
}

/// What one group has set in place of the [`ConsumerConfig`](crate::ConsumerConfig).
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub struct GroupOverrides {
    pub session_timeout_ms: Option<i32>,
    pub heartbeat_interval_ms: Option<i32>,
    pub assignment_interval_ms: Option<i32>,
}
