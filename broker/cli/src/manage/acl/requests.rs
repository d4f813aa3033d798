//! DescribeAcls, CreateAcls and DeleteAcls. Any broker takes them.

use std::ops::RangeInclusive;

use bobbin_client::{Cluster, Error, Target};
use bobbin_protocol::acl::{ANY, MATCH, Operation, Pattern, Permission, ResourceType};
use bobbin_protocol::messages::create_acls_request::AclCreation;
use bobbin_protocol::messages::delete_acls_request::DeleteAclsFilter;
use bobbin_protocol::messages::delete_acls_response::DeleteAclsMatchingAcl;
use bobbin_protocol::messages::describe_acls_response::{AclDescription, DescribeAclsResource};
use bobbin_protocol::messages::{CreateAclsRequest, DeleteAclsRequest, DescribeAclsRequest};
use bobbin_protocol::{ErrorCode, Request, Str};

use super::entry::{Entry, Listed, Word};

/// Version 0 knows no prefixes.
const VERSIONS: RangeInclusive<i16> = 1..=i16::MAX;

pub(super) struct Filter(DeleteAclsFilter);

impl Filter {
    pub fn everything() -> Filter {
        Filter(DeleteAclsFilter {
            resource_type_filter: ANY,
            resource_name_filter: None,
            pattern_type_filter: ANY,
            principal_filter: None,
            host_filter: None,
            operation: ANY,
            permission_type: ANY,
        })
    }

    pub fn of_principal(principal: &str) -> Filter {
        Filter(DeleteAclsFilter { principal_filter: Some(Str::copy_from(principal)), ..Filter::everything().0 })
    }

    pub fn covering(kind: ResourceType, name: &str) -> Filter {
        Filter(DeleteAclsFilter {
            resource_type_filter: kind as i8,
            resource_name_filter: Some(Str::copy_from(name)),
            pattern_type_filter: MATCH,
            ..Filter::everything().0
        })
    }

    pub fn exactly(entry: &Entry) -> Filter {
        Filter(DeleteAclsFilter {
            resource_type_filter: entry.resource_type as i8,
            resource_name_filter: Some(Str::copy_from(&entry.name)),
            pattern_type_filter: entry.pattern as i8,
            principal_filter: Some(Str::copy_from(&entry.principal)),
            host_filter: Some(Str::copy_from(&entry.host)),
            operation: entry.operation as i8,
            permission_type: entry.permission as i8,
        })
    }
}

pub(super) fn describe(cluster: &mut Cluster, Filter(filter): &Filter) -> Result<Vec<Listed>, Error> {
    let request = DescribeAclsRequest {
        resource_type_filter: filter.resource_type_filter,
        resource_name_filter: filter.resource_name_filter.clone(),
        pattern_type_filter: filter.pattern_type_filter,
        principal_filter: filter.principal_filter.clone(),
        host_filter: filter.host_filter.clone(),
        operation: filter.operation,
        permission_type: filter.permission_type,
    };
    cluster.retry(|cluster| {
        let response = cluster.call_at(Target::Any, &request, VERSIONS)?;
        check(response.error_code, &response.error_message, "Describe")?;
        Ok(response.resources.iter().flat_map(|it| it.acls.iter().map(move |acl| described(it, acl))).collect())
    })
}

/// In one request, so that they take effect together. Adding one that exists is no error.
pub(super) fn create(cluster: &mut Cluster, entries: &[Entry]) -> Result<(), Error> {
    let request = CreateAclsRequest { creations: entries.iter().map(creation).collect() };
    cluster.retry(|cluster| {
        let results = cluster.call_at(Target::Any, &request, VERSIONS)?.results;
        results.iter().try_for_each(|result| check(result.error_code, &result.error_message, "Alter"))?;
        if results.len() == entries.len() { Ok(()) } else { Err(Error::Incomplete(CreateAclsRequest::KEY)) }
    })
}

/// Gives those that were removed.
pub(super) fn delete(cluster: &mut Cluster, filters: Vec<Filter>) -> Result<Vec<Listed>, Error> {
    let request = DeleteAclsRequest { filters: filters.into_iter().map(|Filter(filter)| filter).collect() };
    cluster.retry(|cluster| {
        let results = cluster.call_at(Target::Any, &request, VERSIONS)?.filter_results;
        results.iter().try_for_each(|result| check(result.error_code, &result.error_message, "Alter"))?;
        results.iter().flat_map(|result| &result.matching_acls).map(deleted).collect()
    })
}

/// For the two usual refusals, Kafka's message is a dump of the request, or does not say what to do.
fn check(code: ErrorCode, message: &Option<Str>, right: &str) -> Result<(), Error> {
    let needs = format!("this needs {right} on the cluster");
    let message = match code {
        ErrorCode::SECURITY_DISABLED => Some("the brokers have no authorizer. Set authorizer.class.name"),
        ErrorCode::CLUSTER_AUTHORIZATION_FAILED => Some(needs.as_str()),
        _ => message.as_deref(),
    };
    Error::check("ACLs", code, message)
}

fn creation(entry: &Entry) -> AclCreation {
    AclCreation {
        resource_type: entry.resource_type as i8,
        resource_name: Str::copy_from(&entry.name),
        resource_pattern_type: entry.pattern as i8,
        principal: Str::copy_from(&entry.principal),
        host: Str::copy_from(&entry.host),
        operation: entry.operation as i8,
        permission_type: entry.permission as i8,
    }
}

fn described(resource: &DescribeAclsResource, acl: &AclDescription) -> Listed {
    Listed {
        principal: acl.principal.to_string(),
        resource_type: Word(ResourceType::from_code(resource.resource_type)),
        name: resource.resource_name.to_string(),
        pattern: Word(Pattern::from_code(resource.pattern_type)),
        permission: Word(Permission::from_code(acl.permission_type)),
        operation: Word(Operation::from_code(acl.operation)),
        host: acl.host.to_string(),
    }
}

fn deleted(acl: &DeleteAclsMatchingAcl) -> Result<Listed, Error> {
    check(acl.error_code, &acl.error_message, "Alter")?;
    Ok(Listed {
        principal: acl.principal.to_string(),
        resource_type: Word(ResourceType::from_code(acl.resource_type)),
        name: acl.resource_name.to_string(),
        pattern: Word(Pattern::from_code(acl.pattern_type)),
        permission: Word(Permission::from_code(acl.permission_type)),
        operation: Word(Operation::from_code(acl.operation)),
        host: acl.host.to_string(),
    })
}
