//! Shows a coordinator the topics of a metadata image.

use std::sync::Arc;

use bobbin_cluster::{Decision, Image, Operation, ResourceType, Topic};
use bobbin_coordinator::{Catalog, GroupOverrides, TopicFacts, Viewer};
use bobbin_protocol::TopicId;

pub(super) struct Topics<'a>(pub &'a Image);

impl Catalog for Topics<'_> {
    fn by_name(&self, name: &str) -> Option<TopicFacts<'_>> {
        self.0.topic(name).map(facts)
    }

    fn by_id(&self, id: TopicId) -> Option<TopicFacts<'_>> {
        self.0.topic_by_id(id).map(facts)
    }

    fn topics(&self) -> impl Iterator<Item = TopicFacts<'_>> {
        self.0.topics().map(facts)
    }

    fn group_settings(&self, group: &str) -> GroupOverrides {
        super::consumer::overrides(self.0, group)
    }

    fn may_describe(&self, viewer: &Viewer, topic: &str) -> bool {
        match self.0.acls().decide(&viewer.principal, viewer.address, Operation::Describe, ResourceType::Topic, topic) {
            Decision::Allowed => true,
            Decision::Denied => false,
            Decision::NoAclsForResource => viewer.sees_by_default,
        }
    }
}

/// Whether a coordinator would see any difference between two images.
pub(super) fn differs(old: &Image, new: &Image) -> bool {
    let width_before = |topic: &Topic| old.topic_by_id(topic.id).map(|was| was.partitions.len());
    new.topics_changed_since(old).any(|topic| width_before(topic) != Some(topic.partitions.len()))
        || new.topics_deleted_since(old).next().is_some()
        || !new.has_group_configs_of(old)
        || !new.has_acls_of(old)
}

fn facts(topic: &Arc<Topic>) -> TopicFacts<'_> {
    TopicFacts { id: topic.id, name: &topic.name, partition_count: topic.partitions.len() }
}
