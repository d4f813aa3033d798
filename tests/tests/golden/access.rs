//! The ACLs, SCRAM users and quotas in a golden folder.

use bobbin_client::Connection;
use bobbin_protocol::ErrorCode;
use bobbin_protocol::messages::alter_client_quotas_request::{EntityData, EntryData, OpData};
use bobbin_protocol::messages::alter_user_scram_credentials_request::ScramCredentialUpsertion;
use bobbin_protocol::messages::create_acls_request::AclCreation;
use bobbin_protocol::messages::{
    AlterClientQuotasRequest, AlterUserScramCredentialsRequest, CreateAclsRequest, DescribeAclsRequest,
    DescribeClientQuotasRequest, DescribeUserScramCredentialsRequest,
};

/// In each field of a filter.
const ANY: i8 = 1;
const TOPIC: i8 = 2;
const PREFIXED: i8 = 4;
const READ: i8 = 3;
const ALLOW: i8 = 3;
const SCRAM_SHA_256: i8 = 1;

/// One of each for `user`.
pub fn write(connection: &mut Connection, user: &'static str) {
    let creations = vec![AclCreation {
        resource_type: TOPIC,
        resource_name: "cod".into(),
        resource_pattern_type: PREFIXED,
        principal: format!("User:{user}").into(),
        host: "192.0.2.1".into(),
        operation: READ,
        permission_type: ALLOW,
    }];
    assert_eq!(connection.call(&CreateAclsRequest { creations }, 3).unwrap().results[0].error_code, ErrorCode::NONE);

    let (name, salt, salted_password) = (user.into(), vec![1; 16].into(), vec![2; 32].into());
    let upsertion =
        ScramCredentialUpsertion { name, mechanism: SCRAM_SHA_256, iterations: 5000, salt, salted_password };
    let request = AlterUserScramCredentialsRequest { deletions: Vec::new(), upsertions: vec![upsertion] };
    assert_eq!(connection.call(&request, 0).unwrap().results[0].error_code, ErrorCode::NONE);

    let entity = vec![EntityData { entity_type: "user".into(), entity_name: Some(user.into()) }];
    let ops = vec![OpData { key: "request_percentage".into(), value: 12.5, remove: false }];
    let request = AlterClientQuotasRequest { entries: vec![EntryData { entity, ops }], validate_only: false };
    assert_eq!(connection.call(&request, 1).unwrap().entries[0].error_code, ErrorCode::NONE);
}

pub fn survey(connection: &mut Connection) -> Vec<String> {
    let mut lines = [acls(connection), users(connection), quotas(connection)].concat();
    lines.sort();
    lines
}

fn acls(connection: &mut Connection) -> Vec<String> {
    let request = DescribeAclsRequest {
        resource_type_filter: ANY,
        resource_name_filter: None,
        pattern_type_filter: ANY,
        principal_filter: None,
        host_filter: None,
        operation: ANY,
        permission_type: ANY,
    };
    let mut lines = Vec::new();
    for on in connection.call(&request, 3).unwrap().resources {
        let resource = format!("{}, type {}, pattern {}", on.resource_name, on.resource_type, on.pattern_type);
        lines.extend(on.acls.iter().map(|it| {
            let (operation, permission) = (it.operation, it.permission_type);
            format!(
                "acl on {resource}: {} at {}, operation {operation}, permission {permission}",
                it.principal, it.host
            )
        }));
    }
    lines
}

fn users(connection: &mut Connection) -> Vec<String> {
    let mut lines = Vec::new();
    for found in connection.call(&DescribeUserScramCredentialsRequest { users: None }, 0).unwrap().results {
        let keys = found.credential_infos.iter();
        lines.extend(
            keys.map(|it| format!("user {}: mechanism {}, {} rounds", found.user, it.mechanism, it.iterations)),
        );
    }
    lines
}

fn quotas(connection: &mut Connection) -> Vec<String> {
    let request = DescribeClientQuotasRequest { components: Vec::new(), strict: false };
    let mut lines = Vec::new();
    for entry in connection.call(&request, 1).unwrap().entries.unwrap() {
        let (kind, name) = (&entry.entity[0].entity_type, entry.entity[0].entity_name.as_deref().unwrap());
        lines.extend(entry.values.iter().map(|it| format!("quota of {kind} {name}: {}={}", it.key, it.value)));
    }
    lines
}
