//! DescribeConfigs, versions 1 to 4.
//!
//! Differences from Kafka: the documentation is Bobbin's own; a broker or a group lists only settings that Bobbin
//! knows; client metrics are refused; and a request may repeat a resource only a few times.

use std::collections::HashSet;

use bobbin_cluster::{Operation, Refusal, check_topic_name};
use bobbin_protocol::messages::describe_configs_request::{DescribeConfigsRequest, DescribeConfigsResource};
use bobbin_protocol::messages::describe_configs_response::{
    DescribeConfigsResourceResult, DescribeConfigsResponse, DescribeConfigsResult, DescribeConfigsSynonym,
};
use bobbin_protocol::{ErrorCode, Str};
use bobbin_settings::{Described, Synonym, describe_broker, describe_cluster_defaults, describe_group, describe_topic};

use super::loggers;
use super::resource::{BROKER, BROKER_LOGGER, GROUP, TOPIC, authorize, identity, invalid, is_this_node, unserved};
use crate::api::Call;

/// Five bytes of request ask for tens of KiB of answer, so repeats would let a small request exhaust memory.
const MAX_REPEATS: usize = 64;

pub(super) async fn handle(call: Call, request: DescribeConfigsRequest) -> DescribeConfigsResponse {
    let mut seen = HashSet::new();
    let mut repeats = 0;
    let mut results = Vec::new();
    for resource in &request.resources {
        let is_repeat = !seen.insert(identity(resource.resource_type, &resource.resource_name));
        repeats += usize::from(is_repeat);
        let found = if is_repeat && repeats > MAX_REPEATS {
            Err(invalid("The request names this resource too many times"))
        } else {
            describe(&call, &request, resource)
        };
        let is_costly = found.as_ref().is_ok_and(|settings| !settings.is_empty());
        results.push(result(resource, found));
        // Consoles describe every topic at once, and the shard has records to serve meanwhile.
        if is_costly {
            call.shard.env.runtime.yield_now().await;
        }
    }
    DescribeConfigsResponse { throttle_time_ms: 0, results }
}

fn describe(
    call: &Call,
    request: &DescribeConfigsRequest,
    resource: &DescribeConfigsResource,
) -> Result<Vec<DescribeConfigsResourceResult>, Refusal> {
    authorize(call, Operation::DescribeConfigs, resource.resource_type, &resource.resource_name)?;
    let broker = call.shard.settings.current();
    let settings = match (resource.resource_type, &*resource.resource_name) {
        (TOPIC, name) => {
            check_topic_name(name).map_err(|why| Refusal::new(ErrorCode::INVALID_TOPIC_EXCEPTION, why))?;
            let image = call.shard.metadata.image();
            let topic = image.topic(name).ok_or(Refusal::new(ErrorCode::UNKNOWN_TOPIC_OR_PARTITION, ""))?;
            describe_topic(&broker, &topic.configs)
        }
        (BROKER, "") => describe_cluster_defaults(&broker),
        (BROKER, name) => check_node(call, name).map(|()| describe_broker(&broker))?,
        (BROKER_LOGGER, name) => return check_node(call, name).map(|()| loggers::describe()),
        (GROUP, "") => return Err(invalid("Group name must not be empty")),
        (GROUP, name) => describe_group(&broker, call.shard.metadata.image().group_configs(name)),
        (kind, _) => return Err(unserved(kind)),
    };
    Ok(settings.into_iter().map(|setting| entry(request, setting)).collect())
}

fn check_node(call: &Call, name: &str) -> Result<(), Refusal> {
    match name.parse::<i32>() {
        Ok(id) if is_this_node(call, id) => Ok(()),
        Ok(id) => Err(invalid(format!("This is broker {}: ask broker {id} for its own settings", call.broker_id()))),
        Err(_) => Err(invalid("A broker's resource name must be its id")),
    }
}

fn result(
    resource: &DescribeConfigsResource,
    found: Result<Vec<DescribeConfigsResourceResult>, Refusal>,
) -> DescribeConfigsResult {
    let keys: HashSet<&str> = resource.configuration_keys.iter().flatten().map(|key| &**key).collect();
    let (error_code, message, mut configs) = match found {
        Ok(configs) => (ErrorCode::NONE, Str::default(), configs),
        Err(Refusal { code, message }) => (code, message.into(), Vec::new()),
    };
    configs.retain(|setting| keys.is_empty() || keys.contains(&*setting.name));
    configs.shrink_to_fit();
    DescribeConfigsResult {
        error_code,
        error_message: Some(message),
        resource_type: resource.resource_type,
        resource_name: resource.resource_name.clone(),
        configs,
    }
}

fn entry(request: &DescribeConfigsRequest, setting: Described) -> DescribeConfigsResourceResult {
    let synonym = |Synonym { name, value, source }| DescribeConfigsSynonym {
        name: name.into(),
        value: value.map(Str::from),
        source: source as i8,
    };
    DescribeConfigsResourceResult {
        name: setting.name.into(),
        value: setting.value.map(Str::from),
        read_only: setting.read_only,
        config_source: setting.source as i8,
        is_sensitive: setting.sensitive,
        synonyms: if request.include_synonyms {
            setting.synonyms.into_iter().map(synonym).collect()
        } else {
            Vec::new()
        },
        config_type: setting.kind as i8,
        documentation: request.include_documentation.then(|| setting.help.into()),
    }
}
