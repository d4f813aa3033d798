//! One ACL: as it is asked for, and as it is listed.

use std::fmt;
use std::net::IpAddr;

use bobbin_protocol::acl::{Operation, Pattern, Permission, ResourceType, WILDCARD};
use serde::{Serialize, Serializer};

#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub(super) struct Entry {
    pub principal: String,
    pub resource_type: ResourceType,
    pub name: String,
    pub pattern: Pattern,
    pub permission: Permission,
    pub operation: Operation,
    pub host: String,
}

impl Entry {
    /// Refuses an ACL that a broker would store and never apply. As a denial, it would leave open what seems closed.
    pub fn check_effect(&self) -> Result<(), String> {
        let Entry { principal, resource_type, name, operation, host, .. } = self;
        let (operations, address) = (operations_on(*resource_type), host.split('/').next().unwrap_or_default());
        let is_wildcard = name == WILDCARD && self.pattern == Pattern::Literal;
        if principal.split_once(':').is_some_and(|(kind, _)| kind != "User" && kind.eq_ignore_ascii_case("User")) {
            Err(format!("{principal} matches nobody: write its type as User"))
        } else if host != WILDCARD && address.parse::<IpAddr>().is_err() {
            Err(format!("--host {host} matches nothing: give an IP address, or a range such as 10.1.0.0/16"))
        } else if name.ends_with(WILDCARD) && !is_wildcard {
            Err(format!("* stands for every {resource_type} only alone. For a prefix, leave it out and add --prefixed"))
        } else if !operations.contains(operation) {
            let words: Vec<_> = operations.iter().map(Operation::to_string).collect();
            Err(format!("a {resource_type} has no operation {operation}. It has {}", words.join(", ")))
        } else {
            Ok(())
        }
    }
}

/// Those that some request checks.
fn operations_on(kind: ResourceType) -> &'static [Operation] {
    use Operation::*;
    match kind {
        ResourceType::Topic => &[All, Read, Write, Create, Delete, Alter, Describe, DescribeConfigs, AlterConfigs],
        ResourceType::Group => &[All, Read, Delete, Describe, DescribeConfigs, AlterConfigs],
        ResourceType::TransactionalId => &[All, Write, Describe, TwoPhaseCommit],
        // Delete on the cluster lets its holder delete any topic, as Create lets them create one.
        ResourceType::Cluster => {
            &[All, Create, Delete, Alter, Describe, ClusterAction, DescribeConfigs, AlterConfigs, IdempotentWrite]
        }
        ResourceType::DelegationToken | ResourceType::User => &[],
    }
}

/// An [`Entry`] that may hold a newer broker's codes. It is listed all the same, so that no ACL is hidden.
#[derive(PartialEq, Eq, PartialOrd, Ord, Serialize)]
pub(super) struct Listed {
    pub principal: String,
    pub resource_type: Word<ResourceType>,
    pub name: String,
    pub pattern: Word<Pattern>,
    pub permission: Word<Permission>,
    pub operation: Word<Operation>,
    pub host: String,
}

impl Listed {
    pub const COLUMNS: [&str; 7] = ["PRINCIPAL", "PERMISSION", "OPERATION", "RESOURCE", "NAME", "PATTERN", "HOST"];

    pub fn row(&self) -> [String; 7] {
        let Listed { principal, resource_type, name, pattern, permission, operation, host } = self;
        let cells: [&dyn fmt::Display; 7] = [principal, permission, operation, resource_type, name, pattern, host];
        cells.map(ToString::to_string)
    }
}

impl From<Entry> for Listed {
    fn from(entry: Entry) -> Listed {
        Listed {
            principal: entry.principal,
            resource_type: Word(Some(entry.resource_type)),
            name: entry.name,
            pattern: Word(Some(entry.pattern)),
            permission: Word(Some(entry.permission)),
            operation: Word(Some(entry.operation)),
            host: entry.host,
        }
    }
}

#[derive(PartialEq, Eq, PartialOrd, Ord)]
pub(super) struct Word<T>(pub Option<T>);

impl<T: fmt::Display> fmt::Display for Word<T> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match &self.0 {
            Some(known) => known.fmt(f),
            None => f.write_str("unknown"),
        }
    }
}

impl<T: fmt::Display> Serialize for Word<T> {
    fn serialize<S: Serializer>(&self, serializer: S) -> Result<S::Ok, S::Error> {
        serializer.collect_str(self)
    }
}
