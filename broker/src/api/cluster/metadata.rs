//! Metadata, versions 0 to 13.
//!
//! As in Kafka, the request that creates a topic is told that it is unknown. Unlike Kafka, that answer waits until the
//! topic is served, so the client's first retry finds it.

use std::collections::BTreeSet;

use bobbin_cluster::{Broker, Image, Operation, ResourceType, Topic, is_internal_topic};
use bobbin_protocol::messages::metadata_request::MetadataRequestTopic;
use bobbin_protocol::messages::metadata_response::{
    MetadataResponseBroker, MetadataResponsePartition, MetadataResponseTopic,
};
use bobbin_protocol::messages::{MetadataRequest, MetadataResponse};
use bobbin_protocol::{ErrorCode, PartitionId, Str, TopicId, Uuid};
use bobbin_settings::keys;
use bobbin_shard::waiting::within;

use crate::api::Call;
use crate::api::controller::AUTO_CREATION_PATIENCE;
use crate::api::rights::NOT_ASKED;
use crate::api::view::{self, PartitionView};

/// Versions 10 and 11 have the fields for it, but Kafka never served them.
const FIRST_VERSION_BY_ID: i16 = 12;
const FIRST_VERSION_WITH_LISTENER_ERRORS: i16 = 6;

pub(super) async fn handle(call: Call, request: MetadataRequest) -> MetadataResponse {
    let image = call.shard.metadata.image();
    let view = View {
        call: &call,
        image: &image,
        shows_operations: request.include_topic_authorized_operations,
        creates: request.allow_auto_topic_creation && call.shard.settings.get(&keys::AUTO_CREATE_TOPICS_ENABLE),
    };
    let by_id = |topic: &MetadataRequestTopic| topic.topic_id != Uuid::ZERO;
    // Version 0 has no null, and asks for all topics with an empty list.
    let topics = match request.topics.filter(|topics| call.version > 0 || !topics.is_empty()) {
        None => view.all(),
        Some(asked) if call.version < FIRST_VERSION_BY_ID && asked.iter().any(|t| by_id(t) || t.name.is_none()) => {
            return refuse(asked);
        }
        Some(asked) if asked.iter().any(by_id) => view.by_id(&asked),
        Some(asked) => {
            let topics = view.by_name(asked);
            if view.creates {
                create_unknown(&call, &topics).await;
            }
            topics
        }
    };
    let broker = |Broker { id, host, port, rack }| MetadataResponseBroker { node_id: id, host, port, rack };
    MetadataResponse {
        brokers: call.brokers(&image).reachable().map(broker).collect(),
        cluster_id: Some(image.cluster_id.clone()),
        controller_id: view::controller_id(&call, &image),
        topics,
        cluster_authorized_operations: call.cluster_operations(request.include_cluster_authorized_operations),
        ..MetadataResponse::default()
    }
}

async fn create_unknown(call: &Call, topics: &[MetadataResponseTopic]) {
    let unknown = topics.iter().filter(|topic| topic.error_code == ErrorCode::UNKNOWN_TOPIC_OR_PARTITION);
    let names: Vec<Str> = unknown.filter_map(|topic| topic.name.clone()).collect();
    if !names.is_empty() {
        // A refusal is logged, and the answer is "unknown" either way.
        within(&call.shard.env, AUTO_CREATION_PATIENCE, call.meter.auto_create_topics(&call.shard, names)).await;
    }
}

fn refuse(asked: Vec<MetadataRequestTopic>) -> MetadataResponse {
    let refused = |topic: MetadataRequestTopic| MetadataResponseTopic {
        error_code: ErrorCode::INVALID_REQUEST,
        name: Some(topic.name.unwrap_or_default()),
        topic_id: topic.topic_id,
        ..MetadataResponseTopic::default()
    };
    MetadataResponse { topics: asked.into_iter().map(refused).collect(), ..MetadataResponse::default() }
}

/// What a client of an older version understands.
fn dated(mut view: PartitionView, version: i16) -> PartitionView {
    if version < FIRST_VERSION_WITH_LISTENER_ERRORS && view.error_code == ErrorCode::LISTENER_NOT_FOUND {
        view.error_code = ErrorCode::LEADER_NOT_AVAILABLE;
    }
    // Clients of version 0 look every id up among the brokers.
    if version == 0 && !view.offline.is_empty() {
        view.replicas.retain(|id| !view.offline.contains(id));
        view.in_sync.retain(|id| !view.offline.contains(id));
        if !view.error_code.is_error() {
            view.error_code = ErrorCode::REPLICA_NOT_AVAILABLE;
        }
    }
    view
}

/// Describes each topic once, however often it is asked for, so a small request cannot make a huge answer.
struct View<'a> {
    call: &'a Call,
    image: &'a Image,
    shows_operations: bool,
    /// Whether a name that no topic has asks for one to be made.
    creates: bool,
}

impl View<'_> {
    fn all(&self) -> Vec<MetadataResponseTopic> {
        let topics = self.image.topics();
        let shown = topics.filter(|topic| self.call.may_quietly(Operation::Describe, ResourceType::Topic, &topic.name));
        shown.map(|topic| self.describe(topic)).collect()
    }

    /// Kafka ignores the names in a request that has any id.
    fn by_id(&self, asked: &[MetadataRequestTopic]) -> Vec<MetadataResponseTopic> {
        let ids: BTreeSet<Uuid> = asked.iter().map(|topic| topic.topic_id).filter(|id| *id != Uuid::ZERO).collect();
        let nameless =
            |error_code, topic_id| MetadataResponseTopic { error_code, name: None, topic_id, ..Default::default() };
        let answer = |topic_id| match self.image.topic_by_id(TopicId(topic_id)) {
            Some(topic) if self.may_describe(&topic.name) => self.describe(topic),
            Some(_) => nameless(ErrorCode::TOPIC_AUTHORIZATION_FAILED, topic_id),
            None => nameless(ErrorCode::UNKNOWN_TOPIC_ID, topic_id),
        };
        ids.into_iter().map(answer).collect()
    }

    fn by_name(&self, asked: Vec<MetadataRequestTopic>) -> Vec<MetadataResponseTopic> {
        let mut seen = BTreeSet::new();
        let names = asked.into_iter().map(|topic| topic.name.unwrap_or_default());
        let denied = |name, is_internal| MetadataResponseTopic {
            error_code: ErrorCode::TOPIC_AUTHORIZATION_FAILED,
            name: Some(name),
            is_internal,
            ..MetadataResponseTopic::default()
        };
        let answer = |name: Str| match self.image.topic(&name) {
            _ if !self.may_describe(&name) => denied(name, false),
            Some(topic) => self.describe(topic),
            None if self.creates && !self.may_create(&name) => denied(name.clone(), is_internal_topic(&name)),
            None => MetadataResponseTopic {
                error_code: view::absence(&name),
                is_internal: is_internal_topic(&name),
                topic_authorized_operations: self.operations(&name),
                name: Some(name),
                ..MetadataResponseTopic::default()
            },
        };
        names.filter(|name| seen.insert(name.clone())).map(answer).collect()
    }

    fn may_describe(&self, name: &str) -> bool {
        self.call.may(Operation::Describe, ResourceType::Topic, name)
    }

    fn may_create(&self, name: &str) -> bool {
        self.call.may_everywhere(Operation::Create) || self.call.may(Operation::Create, ResourceType::Topic, name)
    }

    fn operations(&self, name: &str) -> i32 {
        if self.shows_operations { self.call.operations(ResourceType::Topic, name) } else { NOT_ASKED }
    }

    fn describe(&self, topic: &Topic) -> MetadataResponseTopic {
        let partitions = topic.partitions.iter().zip(0..).map(|(partition, partition_index)| {
            let id = PartitionId { topic: topic.id, index: partition_index };
            let view = dated(PartitionView::new(self.call, self.image, id, partition), self.call.version);
            MetadataResponsePartition {
                error_code: view.error_code,
                partition_index,
                leader_id: view.leader,
                leader_epoch: partition.leader_epoch.0,
                replica_nodes: view.replicas,
                isr_nodes: view.in_sync,
                offline_replicas: view.offline,
            }
        });
        MetadataResponseTopic {
            error_code: ErrorCode::NONE,
            name: Some(topic.name.clone()),
            topic_id: topic.id.0,
            is_internal: topic.is_internal(),
            partitions: partitions.collect(),
            topic_authorized_operations: self.operations(&topic.name),
        }
    }
}
