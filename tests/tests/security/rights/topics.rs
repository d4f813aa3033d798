//! Rows for the requests about topics and settings.

use bobbin_cluster::Operation::*;
use bobbin_cluster::ResourceType::*;
use bobbin_protocol::Str;
use bobbin_protocol::messages::*;
use bobbin_tests::configs::{BROKER, BROKER_LOGGER, GROUP, SET, TOPIC, alteration};

use super::row::{Row, Stage, row};
use super::scene::Scene;

pub fn rows() -> Vec<Row> {
    let by_name =
        |it: &Scene| metadata_request::MetadataRequestTopic { name: Some(it.topic.name.clone()), ..Default::default() };
    let by_id = |it: &Scene| metadata_request::MetadataRequestTopic { name: None, topic_id: it.topic.id };
    let mut rows = vec![
        row(&[(Describe, Topic)], move |it| metadata(Some(by_name(it)), false)),
        row(&[(Describe, Topic)], move |it| metadata(Some(by_id(it)), false)).since(12).note("by id"),
        row(&[(Describe, Topic)], |_| metadata(None, false)).since(1).note("of all topics"),
        row(&[(Describe, Cluster)], |_| metadata(None, false)).since(8).until(10).note("of the cluster"),
        row(&[(Create, Topic), (Describe, Topic)], move |it| metadata(Some(by_name(it)), true))
            .on(Stage::NewTopic)
            .note("that creates a topic"),
        row(&[(Create, Cluster), (Describe, Topic)], move |it| metadata(Some(by_name(it)), true))
            .on(Stage::NewTopic)
            .note("that creates a topic with the cluster's rights"),
        row(&[(Describe, Topic)], describe_partitions),
        row(&[(Describe, Topic)], |_| DescribeTopicPartitionsRequest::default()).note("of all topics"),
        row(&[(Create, Topic), (DescribeConfigs, Topic)], |it| create(it, true)).on(Stage::NewTopic),
        row(&[(Create, Cluster)], |it| create(it, true)).on(Stage::NewTopic).note("with the cluster's rights"),
        row(&[(Alter, Topic)], grow),
        row(&[(Delete, Topic)], |it| delete(it, false)).on(Stage::Own),
        row(&[(Delete, Topic)], |it| delete(it, true)).since(6).on(Stage::Own).note("by id"),
        row(&[(Delete, Cluster)], |it| delete(it, false)).on(Stage::Own).note("with the cluster's rights"),
        row(&[(DescribeConfigs, Cluster)], |_| ListConfigResourcesRequest { resource_types: vec![TOPIC] }),
        row(&[(DescribeConfigs, Cluster)], |it| describe_configs(it, BROKER_LOGGER)).note("of loggers"),
        row(&[(AlterConfigs, Cluster)], |it| edit_configs(it, BROKER_LOGGER)).note("of loggers"),
        row(&[(ClusterAction, Cluster)], |it| edit_configs(it, BROKER_LOGGER))
            .in_vain()
            .note("of loggers, with a node's rights"),
    ];
    for (owner, kind, note) in
        [(TOPIC, Topic, "of a topic"), (GROUP, Group, "of a group"), (BROKER, Cluster, "of a broker")]
    {
        rows.push(row(&[(DescribeConfigs, kind)], move |it| describe_configs(it, owner)).note(note));
        rows.push(row(&[(AlterConfigs, kind)], move |it| replace_configs(it, owner)).note(note));
        rows.push(row(&[(AlterConfigs, kind)], move |it| edit_configs(it, owner)).note(note));
    }
    rows
}

fn metadata(topic: Option<metadata_request::MetadataRequestTopic>, may_create: bool) -> MetadataRequest {
    MetadataRequest {
        topics: topic.map(|topic| vec![topic]),
        allow_auto_topic_creation: may_create,
        include_cluster_authorized_operations: true,
        include_topic_authorized_operations: true,
    }
}

fn describe_partitions(scene: &Scene) -> DescribeTopicPartitionsRequest {
    let topic = describe_topic_partitions_request::TopicRequest { name: scene.topic.name.clone() };
    DescribeTopicPartitionsRequest { topics: vec![topic], ..Default::default() }
}

pub fn create(scene: &Scene, validate_only: bool) -> CreateTopicsRequest {
    let name = scene.topic.name.clone();
    let topic =
        create_topics_request::CreatableTopic { name, num_partitions: 1, replication_factor: 1, ..Default::default() };
    CreateTopicsRequest { topics: vec![topic], validate_only, ..Default::default() }
}

fn grow(scene: &Scene) -> CreatePartitionsRequest {
    let name = scene.topic.name.clone();
    let topic = create_partitions_request::CreatePartitionsTopic { name, count: 2, assignments: None };
    CreatePartitionsRequest { topics: vec![topic], timeout_ms: 30_000, validate_only: true }
}

fn delete(scene: &Scene, is_by_id: bool) -> DeleteTopicsRequest {
    use delete_topics_request::DeleteTopicState;
    let name = scene.topic.name.clone();
    let topic = match is_by_id {
        true => DeleteTopicState { name: None, topic_id: scene.topic.id },
        false => DeleteTopicState { name: Some(name.clone()), ..Default::default() },
    };
    DeleteTopicsRequest { topics: vec![topic], topic_names: vec![name], timeout_ms: 30_000 }
}

/// The owner's name, and a setting that it can have.
fn owned(scene: &Scene, owner: i8) -> (Str, &'static str, &'static str) {
    match owner {
        TOPIC => (scene.topic.name.clone(), "retention.ms", "3600000"),
        GROUP => (scene.group.clone(), "consumer.session.timeout.ms", "50000"),
        BROKER => (scene.broker_id.to_string().into(), "log.retention.ms", "3600000"),
        _ => (scene.broker_id.to_string().into(), "root", "INFO"),
    }
}

fn describe_configs(scene: &Scene, resource_type: i8) -> DescribeConfigsRequest {
    let resource_name = owned(scene, resource_type).0;
    let resource =
        describe_configs_request::DescribeConfigsResource { resource_type, resource_name, configuration_keys: None };
    DescribeConfigsRequest { resources: vec![resource], ..Default::default() }
}

fn replace_configs(scene: &Scene, resource_type: i8) -> AlterConfigsRequest {
    use alter_configs_request::*;
    let (resource_name, key, value) = owned(scene, resource_type);
    let configs = vec![AlterableConfig { name: key.into(), value: Some(value.into()) }];
    AlterConfigsRequest {
        resources: vec![AlterConfigsResource { resource_type, resource_name, configs }],
        validate_only: true,
    }
}

fn edit_configs(scene: &Scene, owner: i8) -> IncrementalAlterConfigsRequest {
    let (name, key, value) = owned(scene, owner);
    IncrementalAlterConfigsRequest {
        resources: vec![alteration((owner, &name), &[(SET, key, value)])],
        validate_only: true,
    }
}
