//! Access control lists, with the meaning that Kafka's `StandardAuthorizer` gives them.
//!
//! [`Acls`] says what the lists say. Super users, and resources that no list covers, are up to each node's settings.

mod filter;
mod hosts;
mod index;
mod set;
#[cfg(test)]
mod tests;

pub use bobbin_protocol::acl::{CLUSTER_NAME, Operation, Pattern, Permission, ResourceType};
use bobbin_protocol::acl::{EVERY_USER, WILDCARD};
use rkyv::{Archive, Deserialize, Serialize};

pub use self::filter::{AclFilter, PatternFilter};
pub(crate) use self::hosts::Hosts;
pub use self::set::{Acls, Decision};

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

/// What else is open to whoever is allowed `operation`.
fn implied_by(operation: Operation) -> Option<Operation> {
    match operation {
        Operation::Read | Operation::Write | Operation::Delete | Operation::Alter => Some(Operation::Describe),
        Operation::AlterConfigs => Some(Operation::DescribeConfigs),
        _ => None,
    }
}

impl Acl {
    /// Only an allowance implies other operations: whoever may not read can still be allowed to describe.
    fn concerns(&self, asked: Operation) -> bool {
        self.names(asked) || self.permission == Permission::Allow && implied_by(self.operation) == Some(asked)
    }

    fn names(&self, asked: Operation) -> bool {
        self.operation == asked || self.operation == Operation::All
    }
}
