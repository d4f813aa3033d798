//! DescribeAcls, CreateAcls and DeleteAcls, versions 1 to 3.
//!
//! A code that an ACL cannot have gets `INVALID_REQUEST`, where Kafka closes the connection over some of them.

use bobbin_cluster::{
    Acl, AclFilter, Command, Operation, Pattern, PatternFilter, Permission, Refusal, Reply, ResourceType,
};
use bobbin_protocol::acl::{ANY, MATCH};
use bobbin_protocol::messages::create_acls_request::AclCreation;
use bobbin_protocol::messages::create_acls_response::AclCreationResult;
use bobbin_protocol::messages::delete_acls_request::DeleteAclsFilter;
use bobbin_protocol::messages::delete_acls_response::{DeleteAclsFilterResult, DeleteAclsMatchingAcl};
use bobbin_protocol::messages::describe_acls_response::{AclDescription, DescribeAclsResource};
use bobbin_protocol::messages::{
    CreateAclsRequest, CreateAclsResponse, DeleteAclsRequest, DeleteAclsResponse, DescribeAclsRequest,
    DescribeAclsResponse,
};
use bobbin_protocol::{ErrorCode, Str};

use crate::api::Call;
use crate::api::controller::{NO_TIMEOUT, ask, verdict};

pub(super) async fn describe(call: Call, request: DescribeAclsRequest) -> DescribeAclsResponse {
    let filter = filter(&DeleteAclsFilter {
        resource_type_filter: request.resource_type_filter,
        resource_name_filter: request.resource_name_filter,
        pattern_type_filter: request.pattern_type_filter,
        principal_filter: request.principal_filter,
        host_filter: request.host_filter,
        operation: request.operation,
        permission_type: request.permission_type,
    });
    if let Err(refusal) = admit(&call, Operation::Describe, "No Authorizer is configured on the broker") {
        let (error_code, error_message) = verdict(Err(refusal));
        return DescribeAclsResponse { error_code, error_message, ..Default::default() };
    }
    // As in Kafka, a code that is unknown matches nothing.
    let Ok(filter) = filter else { return DescribeAclsResponse::default() };
    let image = call.shard.metadata.image();
    let found: Vec<_> = image.acls().matching(&filter).collect();
    let by_resource =
        found.chunk_by(|a, b| (a.resource_type, a.pattern, &a.name) == (b.resource_type, b.pattern, &b.name));
    DescribeAclsResponse { resources: by_resource.map(resource).collect(), ..Default::default() }
}

pub(super) async fn create(call: Call, request: CreateAclsRequest) -> CreateAclsResponse {
    let outcomes = change(&call, request.creations.iter().map(acl), Command::CreateAcls, |reply| match reply {
        Reply::CreateAcls(results) => Some(Ok(results)),
        _ => None,
    });
    let result = |outcome: Result<_, _>| match outcome.flatten() {
        Ok(()) => AclCreationResult::default(),
        Err(Refusal { code, message }) => AclCreationResult { error_code: code, error_message: Some(message.into()) },
    };
    CreateAclsResponse { throttle_time_ms: 0, results: outcomes.await.into_iter().map(result).collect() }
}

pub(super) async fn delete(call: Call, request: DeleteAclsRequest) -> DeleteAclsResponse {
    let outcomes = change(&call, request.filters.iter().map(filter), Command::DeleteAcls, |reply| match reply {
        Reply::DeleteAcls(matches) => Some(matches),
        _ => None,
    });
    let result = |outcome: Result<Vec<Acl>, _>| {
        let mut matching_acls = Vec::new();
        let (error_code, error_message) =
            verdict(outcome.map(|acls| matching_acls.extend(acls.into_iter().map(deleted))));
        DeleteAclsFilterResult { error_code, error_message, matching_acls }
    };
    DeleteAclsResponse { throttle_time_ms: 0, filter_results: outcomes.await.into_iter().map(result).collect() }
}

fn admit(call: &Call, operation: Operation, without_authorizer: &str) -> Result<(), Refusal> {
    if !call.has_authorizer() {
        return Err(Refusal::new(ErrorCode::SECURITY_DISABLED, without_authorizer));
    }
    call.require_on_cluster(operation)
}

/// Takes the well-formed `items` to the controller, and gives an outcome for every item, in order.
async fn change<T, R>(
    call: &Call,
    items: impl ExactSizeIterator<Item = Result<T, Refusal>>,
    command: fn(Vec<T>) -> Command,
    expected: fn(Reply) -> Option<Result<Vec<R>, Refusal>>,
) -> Vec<Result<R, Refusal>> {
    if let Err(refusal) = admit(call, Operation::Alter, "No Authorizer is configured.") {
        return (0..items.len()).map(|_| Err(refusal.clone())).collect();
    }
    let mut well_formed = Vec::new();
    let checks: Vec<_> = items.map(|item| item.map(|item| well_formed.push(item))).collect();
    let count = well_formed.len();
    let whole = ask(call, command(well_formed), NO_TIMEOUT, |reply| {
        expected(reply).filter(|results| results.as_ref().map_or(true, |results| results.len() == count))
    });
    let mut results = whole.await.flatten().map(Vec::into_iter);
    let outcome = |check: Result<(), Refusal>| match (check, &mut results) {
        (Err(malformed), _) => Some(Err(malformed)),
        (Ok(()), Ok(results)) => results.next().map(Ok),
        (Ok(()), Err(refusal)) => Some(Err(refusal.clone())),
    };
    checks.into_iter().filter_map(outcome).collect()
}

fn acl(creation: &AclCreation) -> Result<Acl, Refusal> {
    fn known<T>(field: &str, code: i8, from_code: fn(i8) -> Option<T>) -> Result<T, Refusal> {
        let name = if code == ANY { "ANY" } else { "UNKNOWN" };
        from_code(code).ok_or_else(|| Refusal::new(ErrorCode::INVALID_REQUEST, format!("Invalid {field} {name}")))
    }
    Ok(Acl {
        resource_type: known("resourceType", creation.resource_type, ResourceType::from_code)?,
        pattern: known("patternType", creation.resource_pattern_type, Pattern::from_code)?,
        operation: known("operation", creation.operation, Operation::from_code)?,
        permission: known("permissionType", creation.permission_type, Permission::from_code)?,
        name: creation.resource_name.to_string(),
        principal: creation.principal.to_string(),
        host: creation.host.to_string(),
    })
}

fn filter(given: &DeleteAclsFilter) -> Result<AclFilter, Refusal> {
    fn wanted<T>(part: &str, code: i8, from_code: fn(i8) -> Option<T>) -> Result<Option<T>, Refusal> {
        match from_code(code) {
            None if code != ANY => Err(Refusal::new(ErrorCode::INVALID_REQUEST, format!("Unknown {part}."))),
            value => Ok(value),
        }
    }
    let text = |field: &Option<Str>| field.as_ref().map(Str::to_string);
    Ok(AclFilter {
        resource_type: wanted("patternFilter", given.resource_type_filter, ResourceType::from_code)?,
        pattern: match given.pattern_type_filter {
            MATCH => PatternFilter::Covering,
            code => wanted("patternFilter", code, Pattern::from_code)?.map_or(PatternFilter::Any, PatternFilter::Only),
        },
        operation: wanted("entryFilter", given.operation, Operation::from_code)?,
        permission: wanted("entryFilter", given.permission_type, Permission::from_code)?,
        name: text(&given.resource_name_filter),
        principal: text(&given.principal_filter),
        host: text(&given.host_filter),
    })
}

/// `acls` are those of one resource, and at least one.
fn resource(acls: &[&Acl]) -> DescribeAclsResource {
    let description = |acl: &&Acl| AclDescription {
        principal: Str::copy_from(&acl.principal),
        host: Str::copy_from(&acl.host),
        operation: acl.operation as i8,
        permission_type: acl.permission as i8,
    };
    DescribeAclsResource {
        resource_type: acls[0].resource_type as i8,
        resource_name: Str::copy_from(&acls[0].name),
        pattern_type: acls[0].pattern as i8,
        acls: acls.iter().map(description).collect(),
    }
}

fn deleted(acl: Acl) -> DeleteAclsMatchingAcl {
    DeleteAclsMatchingAcl {
        error_code: ErrorCode::NONE,
        error_message: None,
        resource_type: acl.resource_type as i8,
        resource_name: acl.name.into(),
        pattern_type: acl.pattern as i8,
        principal: acl.principal.into(),
        host: acl.host.into(),
        operation: acl.operation as i8,
        permission_type: acl.permission as i8,
    }
}
