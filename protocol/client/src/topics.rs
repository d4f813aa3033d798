//! Makes, changes and deletes topics, and reads their settings and sizes.
//!
//! A broker learns of a change a moment after the controller has made it. Each change here waits until the broker that
//! gives this client its metadata shows it, so that whatever runs next sees it too.

use std::collections::BTreeMap;

use bobbin_protocol::messages::create_partitions_request::CreatePartitionsTopic;
use bobbin_protocol::messages::create_topics_request::{CreatableTopic, CreatableTopicConfig};
use bobbin_protocol::messages::delete_topics_request::DeleteTopicState;
use bobbin_protocol::messages::describe_configs_request::DescribeConfigsResource;
use bobbin_protocol::messages::describe_configs_response::DescribeConfigsResourceResult;
use bobbin_protocol::messages::incremental_alter_configs_request::{AlterConfigsResource, AlterableConfig};
use bobbin_protocol::messages::{
    CreatePartitionsRequest, CreateTopicsRequest, DeleteTopicsRequest, DescribeConfigsRequest, DescribeLogDirsRequest,
    IncrementalAlterConfigsRequest,
};
use bobbin_protocol::{ApiKey, ErrorCode, Request, Str};

use crate::{Cluster, Error, Target, TopicPartition};

const TOPIC_RESOURCE: i8 = 2;
const SET_ON_THE_TOPIC: i8 = 1;
const SET: i8 = 0;
const DELETE: i8 = 1;

/// What is `None` is left to the cluster's defaults.
pub struct NewTopic<'a> {
    pub name: &'a str,
    pub partitions: Option<i32>,
    pub replication_factor: Option<i16>,
    pub settings: &'a [(String, String)],
}

#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Setting {
    pub name: String,
    pub value: Option<String>,
    /// Set on the topic, as opposed to taken from the broker or a default.
    pub is_own: bool,
}

/// Gives the number of partitions and the replication factor that the topic got.
pub fn create(cluster: &mut Cluster, new: &NewTopic<'_>) -> Result<(i32, i16), Error> {
    let config = |(name, value): &(String, String)| CreatableTopicConfig {
        name: Str::copy_from(name),
        value: Some(Str::copy_from(value)),
    };
    let topic = CreatableTopic {
        name: Str::copy_from(new.name),
        num_partitions: new.partitions.unwrap_or(-1),
        replication_factor: new.replication_factor.unwrap_or(-1),
        assignments: Vec::new(),
        configs: new.settings.iter().map(config).collect(),
    };
    let request = CreateTopicsRequest { topics: vec![topic], timeout_ms: cluster.timeout_ms(), validate_only: false };
    change(cluster, new.name, &request, |response| {
        response.topics.into_iter().next().map(|result| (result.error_code, result.error_message))
    })?;
    // The response holds these two figures only for a user who may also describe the topic's settings.
    let made = cluster.retry(|cluster| match cluster.topic(new.name) {
        Err(error) if error.code() == Some(ErrorCode::UNKNOWN_TOPIC_OR_PARTITION) => Err(not_yet(new.name)),
        outcome => outcome,
    })?;
    let replicas = made.partitions.first().map_or(0, |partition| partition.replicas.len());
    Ok((made.partitions.len() as i32, replicas as i16))
}

pub fn delete(cluster: &mut Cluster, name: &str) -> Result<(), Error> {
    let doomed = cluster.topic(name)?.id;
    let request = DeleteTopicsRequest {
        topics: vec![DeleteTopicState { name: Some(Str::copy_from(name)), ..Default::default() }],
        topic_names: vec![Str::copy_from(name)],
        timeout_ms: cluster.timeout_ms(),
    };
    change(cluster, name, &request, |response| {
        response.responses.into_iter().next().map(|result| (result.error_code, result.error_message))
    })?;
    // A client that still uses the topic may make it again at once, under another id.
    wait(cluster, name, |cluster| Ok(cluster.metadata_of(&[name])?.topics.iter().all(|topic| topic.id != doomed)))
}

/// Adds partitions until there are `count`.
pub fn grow(cluster: &mut Cluster, name: &str, count: i32) -> Result<(), Error> {
    let topics = vec![CreatePartitionsTopic { name: Str::copy_from(name), count, assignments: None }];
    let request = CreatePartitionsRequest { topics, timeout_ms: cluster.timeout_ms(), validate_only: false };
    change(cluster, name, &request, |response| {
        response.results.into_iter().next().map(|result| (result.error_code, result.error_message))
    })?;
    wait(cluster, name, |cluster| Ok(cluster.topic(name)?.partition(count - 1).is_some()))
}

/// Sets each setting that has a value, and gives the others back to their defaults: all of them or none.
pub fn configure(cluster: &mut Cluster, name: &str, changes: &[(&str, Option<&str>)]) -> Result<(), Error> {
    let config = |&(name, value): &(&str, Option<&str>)| AlterableConfig {
        name: Str::copy_from(name),
        config_operation: if value.is_some() { SET } else { DELETE },
        value: value.map(Str::copy_from),
    };
    let configs = changes.iter().map(config).collect();
    let resource = AlterConfigsResource { resource_type: TOPIC_RESOURCE, resource_name: Str::copy_from(name), configs };
    let request = IncrementalAlterConfigsRequest { resources: vec![resource], validate_only: false };
    // Values come back in another spelling, so there is nothing sure to wait for. The broker that is asked comes closest.
    cluster.retry(|cluster| {
        let response = cluster.call(Target::Any, &request)?;
        let result = response.responses.first().ok_or(Error::Incomplete(ApiKey::INCREMENTAL_ALTER_CONFIGS))?;
        Error::check(format_args!("topic {name}"), result.error_code, result.error_message.as_deref())
    })
}

/// Each topic's settings, by name. Leaves out the topics that do not exist, or whose settings the user may not see.
pub fn settings(cluster: &mut Cluster, names: &[&str]) -> Result<BTreeMap<String, Vec<Setting>>, Error> {
    let resource = |name: &&str| DescribeConfigsResource {
        resource_type: TOPIC_RESOURCE,
        resource_name: Str::copy_from(name),
        configuration_keys: None,
    };
    let request = DescribeConfigsRequest { resources: names.iter().map(resource).collect(), ..Default::default() };
    cluster.retry(|cluster| {
        let mut topics = BTreeMap::new();
        for result in cluster.call(Target::Any, &request)?.results {
            let (name, code) = (result.resource_name, result.error_code);
            if ![ErrorCode::UNKNOWN_TOPIC_OR_PARTITION, ErrorCode::TOPIC_AUTHORIZATION_FAILED].contains(&code) {
                Error::check(format_args!("topic {name}"), code, result.error_message.as_deref())?;
                let mut settings: Vec<_> = result.configs.iter().map(setting).collect();
                settings.sort_by(|a, b| a.name.cmp(&b.name));
                topics.insert(name.to_string(), settings);
            }
        }
        Ok(topics)
    })
}

/// The bytes in each partition's largest replica, of those on brokers that answer.
///
/// It is empty for a user without `Describe` on the cluster.
pub fn sizes(cluster: &mut Cluster) -> Result<BTreeMap<TopicPartition, u64>, Error> {
    let brokers = cluster.metadata_of(&[])?.brokers;
    let requests = brokers.iter().map(|broker| (broker.id, DescribeLogDirsRequest { topics: None }));
    let responses = cluster.call_each(requests, DescribeLogDirsRequest::VERSIONS);
    let folders = responses.into_iter().flat_map(|(_, response)| response).flat_map(|response| response.results);
    let mut sizes = BTreeMap::<_, u64>::new();
    for topic in folders.flat_map(|folder| folder.topics) {
        for replica in topic.partitions {
            let size = sizes.entry(TopicPartition::new(&topic.name, replica.partition_index)).or_default();
            *size = u64::try_from(replica.partition_size).unwrap_or(0).max(*size);
        }
    }
    Ok(sizes)
}

fn setting(config: &DescribeConfigsResourceResult) -> Setting {
    let value = config.value.as_deref().map(str::to_owned);
    Setting { name: config.name.to_string(), value, is_own: config.config_source == SET_ON_THE_TOPIC }
}

/// Asks the controller for a change to one topic. `verdict` finds its error fields in the response.
fn change<R: Request>(
    cluster: &mut Cluster,
    name: &str,
    request: &R,
    verdict: impl Fn(R::Response) -> Option<(ErrorCode, Option<Str>)>,
) -> Result<(), Error> {
    cluster.retry(|cluster| {
        let (code, message) = verdict(cluster.call(Target::Controller, request)?).ok_or(Error::Incomplete(R::KEY))?;
        Error::check(format_args!("topic {name}"), code, message.as_deref())
    })
}

fn wait(cluster: &mut Cluster, name: &str, shows: impl Fn(&mut Cluster) -> Result<bool, Error>) -> Result<(), Error> {
    cluster.retry(|cluster| if shows(cluster)? { Ok(()) } else { Err(not_yet(name)) })
}

fn not_yet(name: &str) -> Error {
    let message = Some("the change was made, but this broker does not show it yet".to_owned());
    Error::Refused { subject: format!("topic {name}"), code: ErrorCode::REQUEST_TIMED_OUT, message }
}
