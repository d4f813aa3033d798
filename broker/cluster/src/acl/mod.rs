//! Access control lists, with the meaning that Kafka's `StandardAuthorizer` gives them.
//!
//! [`Acls`] says what the lists say. Super users, and resources that no list covers, are up to each node's settings.

mod codes;
mod filter;
mod hosts;
mod index;
mod set;
#[cfg(test)]
mod tests;

use rkyv::{Archive, Deserialize, Serialize};

pub use self::codes::{Operation, Pattern, Permission, ResourceType};
pub use self::filter::{AclFilter, PatternFilter};
pub(crate) use self::hosts::Hosts;
pub use self::set::{Acls, Decision};

/// The name of the one resource of type [`ResourceType::Cluster`].
pub const CLUSTER_NAME: &str = "kafka-cluster";

/// As a host, every host. As a literal name, every resource of the type.
const WILDCARD: &str = "*";
const EVERY_USER: &str = "User:*";

/// Lets a principal do something to some resources, or forbids it. Those of one resource sort by principal.
#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord, Archive, Serialize, Deserialize)]
pub struct Acl {
    pub resource_type: ResourceType,
    pub pattern: Pattern,
    pub name: String,
    /// With its type, as in `User:alice`.
    pub principal: String,
    /// `*`, an address, or a range in CIDR notation.
    pub host: String,
    pub operation: Operation,
    pub permission: Permission,
}

impl Acl {
    /// Only an allowance implies other operations: whoever may not read can still be allowed to describe.
    fn concerns(&self, asked: Operation) -> bool {
        self.names(asked) || self.permission == Permission::Allow && self.operation.implies() == Some(asked)
    }

    fn names(&self, asked: Operation) -> bool {
        self.operation == asked || self.operation == Operation::All
    }
}
