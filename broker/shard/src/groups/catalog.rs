//! Shows a coordinator the topics of a metadata image.

use std::sync::Arc;

use bobbin_cluster::{Image, Topic};
use bobbin_coordinator::{Catalog, TopicFacts};
use bobbin_protocol::TopicId;

pub(super) struct Topics<'a>(pub &'a Image);

impl Catalog for Topics<'_> {
    fn by_name(&self, name: &str) -> Option<TopicFacts<'_>> {
        self.0.topic(name).map(facts)
    }

    fn by_id(&self, id: TopicId) -> Option<TopicFacts<'_>> {
        self.0.topic_by_id(id).map(facts)
    }
}

fn facts(topic: &Arc<Topic>) -> TopicFacts<'_> {
    TopicFacts { id: topic.id, name: &topic.name, partition_count: topic.partitions.len() }
}
