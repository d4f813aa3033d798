//! DescribeConfigs, versions 1 to 4.
//!
//! Differences from Kafka: the documentation is Bobbin's own; a broker lists only settings that it knows; loggers,
//! client metrics and groups have no settings; and a request may repeat a resource only a few times.

use std::collections::HashSet;

use bobbin_cluster::check_topic_name;
use bobbin_protocol::messages::describe_configs_request::{DescribeConfigsRequest, DescribeConfigsResource};
use bobbin_protocol::messages::describe_configs_response::{
    DescribeConfigsResourceResult, DescribeConfigsResponse, DescribeConfigsResult, DescribeConfigsSynonym,
};
use bobbin_protocol::{ErrorCode, Str};
use bobbin_settings::{Described, Synonym, describe_broker, describe_cluster_defaults, describe_topic};
use bobbin_shard::Shard;

use crate::api::Call;

const TOPIC: i8 = 2;
const BROKER: i8 = 4;
const BROKER_LOGGER: i8 = 8;
const CLIENT_METRICS: i8 = 16;
const GROUP: i8 = 32;

/// Five bytes of request ask for tens of KiB of answer, so repeats would let a small request exhaust memory.
const MAX_REPEATS: usize = 64;

type Failure = (ErrorCode, Str);

pub(super) async fn handle(call: Call, request: DescribeConfigsRequest) -> DescribeConfigsResponse {
    let mut seen = HashSet::new();
    let mut repeats = 0;
    let mut results = Vec::new();
    for resource in &request.resources {
        let is_repeat = !seen.insert(identity(resource));
        repeats += usize::from(is_repeat);
        let found = if is_repeat && repeats > MAX_REPEATS {
            Err(invalid("The request names this resource too many times"))
        } else {
            describe(&call.shard, resource)
        };
        let is_costly = found.as_ref().is_ok_and(|settings| !settings.is_empty());
        results.push(result(&request, resource, found));
        // Consoles describe every topic at once, and the shard has records to serve meanwhile.
        if is_costly {
            call.shard.env.runtime.yield_now().await;
        }
    }
    DescribeConfigsResponse { throttle_time_ms: 0, results }
}

/// `1`, `01` and `+1` all name one broker.
fn identity(resource: &DescribeConfigsResource) -> (i8, &str) {
    let name = &*resource.resource_name;
    (
        resource.resource_type,
        if resource.resource_type == BROKER { name.trim_start_matches(['+', '-', '0']) } else { name },
    )
}

fn describe(shard: &Shard, resource: &DescribeConfigsResource) -> Result<Vec<Described>, Failure> {
    match (resource.resource_type, &*resource.resource_name) {
        (TOPIC, name) => {
            check_topic_name(name).map_err(|why| (ErrorCode::INVALID_TOPIC_EXCEPTION, why.into()))?;
            let image = shard.metadata.image();
            let topic = image.topic(name).ok_or((ErrorCode::UNKNOWN_TOPIC_OR_PARTITION, Str::default()))?;
            Ok(describe_topic(&shard.settings, &topic.configs))
        }
        (BROKER, "") => Ok(describe_cluster_defaults(&shard.settings)),
        (BROKER, name) => check_node(shard, name).map(|()| describe_broker(&shard.settings)),
        (BROKER_LOGGER, name) => check_node(shard, name).map(|()| Vec::new()),
        (CLIENT_METRICS | GROUP, "") => Err(invalid("The resource's name must not be empty")),
        (CLIENT_METRICS | GROUP, _) => Ok(Vec::new()),
        _ => Err(invalid("Unknown resource type")),
    }
}

fn check_node(shard: &Shard, name: &str) -> Result<(), Failure> {
    match name.parse::<i32>() {
        Ok(id) if id == shard.node.0 => Ok(()),
        Ok(id) => Err(invalid(format!("This is broker {}: ask broker {id} for its own settings", shard.node))),
        Err(_) => Err(invalid("A broker's resource name must be its id")),
    }
}

fn invalid(why: impl Into<Str>) -> Failure {
    (ErrorCode::INVALID_REQUEST, why.into())
}

fn result(
    request: &DescribeConfigsRequest,
    resource: &DescribeConfigsResource,
    found: Result<Vec<Described>, Failure>,
) -> DescribeConfigsResult {
    let keys: HashSet<&str> = resource.configuration_keys.iter().flatten().map(|key| &**key).collect();
    let is_wanted = |setting: &Described| keys.is_empty() || keys.contains(setting.name);
    let ((error_code, message), settings) = match found {
        Ok(settings) => ((ErrorCode::NONE, Str::default()), settings),
        Err(failure) => (failure, Vec::new()),
    };
    DescribeConfigsResult {
        error_code,
        error_message: Some(message),
        resource_type: resource.resource_type,
        resource_name: resource.resource_name.clone(),
        configs: settings.into_iter().filter(is_wanted).map(|setting| entry(request, setting)).collect(),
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
