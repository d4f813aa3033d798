//! Changing and reading settings in one line.

use bobbin_client::Connection;
use bobbin_protocol::messages::describe_configs_request::{DescribeConfigsRequest, DescribeConfigsResource};
use bobbin_protocol::messages::describe_configs_response::DescribeConfigsResourceResult;
use bobbin_protocol::messages::incremental_alter_configs_request::{
    AlterConfigsResource, AlterableConfig, IncrementalAlterConfigsRequest,
};
use bobbin_protocol::{ErrorCode, Str};

use crate::wait::wait_for;

pub const TOPIC: i8 = 2;
pub const BROKER: i8 = 4;
pub const BROKER_LOGGER: i8 = 8;
pub const GROUP: i8 = 32;

pub const SET: i8 = 0;
pub const DELETE: i8 = 1;
pub const APPEND: i8 = 2;
pub const SUBTRACT: i8 = 3;

/// A resource's type and name.
pub type Resource<'a> = (i8, &'a str);
/// An operation, a key and a value.
pub type Edit<'a> = (i8, &'a str, &'a str);

pub fn alteration((resource_type, name): Resource, edits: &[Edit]) -> AlterConfigsResource {
    let config = |&(config_operation, key, value): &Edit| AlterableConfig {
        name: Str::copy_from(key),
        config_operation,
        value: (config_operation != DELETE).then(|| Str::copy_from(value)),
    };
    AlterConfigsResource {
        resource_type,
        resource_name: Str::copy_from(name),
        configs: edits.iter().map(config).collect(),
    }
}

/// Returns the code and the message of a refusal.
pub fn try_alter(connection: &mut Connection, resource: Resource, edits: &[Edit]) -> Result<(), (ErrorCode, String)> {
    let request = IncrementalAlterConfigsRequest { resources: vec![alteration(resource, edits)], validate_only: false };
    let answer = connection.call(&request, 1).expect("IncrementalAlterConfigs").responses.remove(0);
    match answer.error_code {
        ErrorCode::NONE => Ok(()),
        code => Err((code, answer.error_message.unwrap_or_default().to_string())),
    }
}

/// Makes edits that must be accepted.
#[track_caller]
pub fn alter(connection: &mut Connection, resource: Resource, edits: &[Edit]) {
    assert_eq!(try_alter(connection, resource, edits), Ok(()), "{edits:?} of {resource:?}");
}

/// One setting with its synonyms, if the resource shows it.
pub fn describe(connection: &mut Connection, resource: Resource, key: &str) -> Option<DescribeConfigsResourceResult> {
    let resources = vec![DescribeConfigsResource {
        resource_type: resource.0,
        resource_name: Str::copy_from(resource.1),
        configuration_keys: Some(vec![Str::copy_from(key)]),
    }];
    let request = DescribeConfigsRequest { resources, include_synonyms: true, include_documentation: false };
    connection.call(&request, 4).expect("DescribeConfigs").results.remove(0).configs.pop()
}

/// Waits until a setting shows this value. Kafka answers an alteration before its broker has heard of it.
#[track_caller]
pub fn shown(connection: &mut Connection, resource: Resource, key: &str, value: &str) -> DescribeConfigsResourceResult {
    wait_for(&format!("{key}={value} on {resource:?}"), || {
        describe(connection, resource, key).filter(|setting| setting.value.as_deref() == Some(value))
    })
}
