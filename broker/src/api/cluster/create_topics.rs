//! CreateTopics, versions 2 to 7.
//!
//! Unlike Kafka, the answer waits until the topics are served, and the request's timeout never cuts it short.

use bobbin_cluster::{NewTopic, Operation, Refusal, ResourceType, Topic};
use bobbin_protocol::messages::create_topics_request::CreatableTopic;
use bobbin_protocol::messages::create_topics_response::{CreatableTopicConfigs, CreatableTopicResult};
use bobbin_protocol::messages::{CreateTopicsRequest, CreateTopicsResponse};
use bobbin_protocol::{ErrorCode, Str};
use bobbin_settings::{Described, describe_topic};

use super::deny_each;
use crate::api::controller::verdict;
use crate::api::{Call, view};
use crate::quota::Excess;

/// Asks for the broker's default count of partitions or replicas.
const DEFAULT: i16 = -1;
const FIRST_VERSION_WITH_CONFIGS: i16 = 5;
/// Older clients are only slowed down (KIP-599).
const FIRST_VERSION_REFUSED_BY_QUOTA: i16 = 6;

pub(super) async fn handle(call: Call, mut request: CreateTopicsRequest) -> CreateTopicsResponse {
    let may_create_any = call.may_everywhere(Operation::Create);
    let may_create = |name: &str| may_create_any || call.may(Operation::Create, ResourceType::Topic, name);
    let denied = request.topics.extract_if(.., |topic| !may_create(&topic.name));
    let denied = deny_each(denied.map(|topic| topic.name), "Authorization failed.");
    let names: Vec<Str> = request.topics.iter().map(|topic| topic.name.clone()).collect();
    let topics = request.topics.into_iter().map(|topic| new_topic(&call, topic)).collect();
    let answer = |(name, result)| match result {
        Ok(topic) => created(&call, topic),
        Err(refusal) => refused(name, view::explained(&call, refusal)),
    };
    let excess = Excess::refused_if(call.version >= FIRST_VERSION_REFUSED_BY_QUOTA);
    let mut topics: Vec<_> = match call.meter.create_topics(&call.shard, topics, request.validate_only, excess).await {
        Ok(results) => results.into_iter().map(answer).collect(),
        Err(refusal) => names.into_iter().map(|name| refused(name, refusal.clone())).collect(),
    };
    topics.extend(denied.into_iter().map(|(name, refusal)| refused(name, refusal)));
    CreateTopicsResponse { topics, ..CreateTopicsResponse::default() }
}

fn new_topic(call: &Call, topic: CreatableTopic) -> NewTopic {
    let places = |ids: Vec<i32>| ids.into_iter().map(|id| call.place(id)).collect();
    let assignments = topic.assignments.into_iter();
    NewTopic {
        name: topic.name,
        partitions: Some(topic.num_partitions).filter(|count| *count != i32::from(DEFAULT)),
        replication_factor: Some(topic.replication_factor).filter(|count| *count != DEFAULT),
        assignments: assignments.map(|a| (a.partition_index, places(a.broker_ids))).collect(),
        configs: topic.configs.into_iter().map(|config| (config.name, config.value)).collect(),
    }
}

fn created(call: &Call, topic: Topic) -> CreatableTopicResult {
    let bare = CreatableTopicResult {
        name: topic.name.clone(),
        topic_id: topic.id.0,
        error_message: None,
        ..Default::default()
    };
    if !call.may_quietly(Operation::DescribeConfigs, ResourceType::Topic, &topic.name) {
        return CreatableTopicResult { topic_config_error_code: ErrorCode::TOPIC_AUTHORIZATION_FAILED, ..bare };
    }
    let mut configs = Vec::new();
    if call.version >= FIRST_VERSION_WITH_CONFIGS {
        configs.extend(describe_topic(&call.shard.settings.current(), &topic.configs).into_iter().map(config));
        configs.sort_by(|a, b| a.name.cmp(&b.name));
        // Here Kafka repeats a value as it was written, where DescribeConfigs gives it as it was understood.
        for config in &mut configs {
            if let Some(written) = topic.configs.get(&*config.name) {
                config.value = Some(Str::copy_from(written));
            }
        }
    }
    CreatableTopicResult {
        num_partitions: topic.partitions.len() as i32,
        replication_factor: topic.partitions.first().map_or(0, |partition| partition.replicas.len() as i16),
        configs: Some(configs),
        ..bare
    }
}

fn config(described: Described) -> CreatableTopicConfigs {
    CreatableTopicConfigs {
        name: described.name.into(),
        value: described.value.map(Str::from),
        read_only: described.read_only,
        config_source: described.source as i8,
        is_sensitive: described.sensitive,
    }
}

fn refused(name: Str, refusal: Refusal) -> CreatableTopicResult {
    let (error_code, error_message) = verdict(Err(refusal));
    CreatableTopicResult { name, error_code, error_message, ..Default::default() }
}
