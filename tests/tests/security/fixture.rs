//! Secured brokers, and giving rights in one line. [`bobbin_tests::secure`] has the users and the certificates.

use bobbin_client::Connection;
use bobbin_cluster::{Operation, ResourceType};
use bobbin_protocol::messages::create_acls_request::{AclCreation, CreateAclsRequest};
use bobbin_protocol::{ErrorCode, Str};
use bobbin_security::Protocol;
use bobbin_tests::Node;

const LITERAL: i8 = 3;
const DENY: i8 = 2;
const ALLOW: i8 = 3;

/// A node whose one listener speaks `protocol`. ACLs are on if `overrides` has [`bobbin_tests::secure::AUTHORIZER`].
pub fn node(protocol: Protocol, overrides: &[(&str, &str)]) -> Node {
    Node::builder().secured(protocol).overrides(overrides).start()
}

/// For the literal `name`, from any host.
pub fn allow(user: &str, operation: Operation, resource: ResourceType, name: &str) -> AclCreation {
    AclCreation {
        resource_type: resource as i8,
        resource_name: Str::copy_from(name),
        resource_pattern_type: LITERAL,
        principal: format!("User:{user}").into(),
        host: "*".into(),
        operation: operation as i8,
        permission_type: ALLOW,
    }
}

pub fn deny(user: &str, operation: Operation, resource: ResourceType, name: &str) -> AclCreation {
    AclCreation { permission_type: DENY, ..allow(user, operation, resource, name) }
}

/// The ACLs must be accepted.
#[track_caller]
pub fn add_acls(admin: &mut Connection, acls: &[AclCreation]) {
    let results = admin.call(&CreateAclsRequest { creations: acls.to_vec() }, 3).expect("CreateAcls").results;
    assert_eq!(results.len(), acls.len());
    for (acl, result) in acls.iter().zip(results) {
        assert_eq!(result.error_code, ErrorCode::NONE, "{acl:?}: {:?}", result.error_message);
    }
}
