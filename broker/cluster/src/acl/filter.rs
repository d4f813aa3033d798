//! Picks ACLs out, to list or to delete them.

use rkyv::{Archive, Deserialize, Serialize};

use super::{Acl, Operation, Pattern, Permission, ResourceType, WILDCARD};

/// `None` matches anything. Text is compared as it is: `User:*` finds only the ACLs that say `User:*`.
#[derive(Clone, Debug, Default, PartialEq, Eq, Archive, Serialize, Deserialize)]
pub struct AclFilter {
    pub resource_type: Option<ResourceType>,
    pub pattern: PatternFilter,
    pub name: Option<String>,
    pub principal: Option<String>,
    pub host: Option<String>,
    pub operation: Option<Operation>,
    pub permission: Option<Permission>,
}

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Archive, Serialize, Deserialize)]
pub enum PatternFilter {
    #[default]
    Any,
    Only(Pattern),
    /// Every ACL that applies to the resource of the filter's name, by a prefix or the wildcard too.
    Covering,
}

impl AclFilter {
    pub fn matches(&self, acl: &Acl) -> bool {
        fn fits<T: PartialEq>(wanted: &Option<T>, found: &T) -> bool {
            wanted.as_ref().is_none_or(|wanted| wanted == found)
        }
        let covers = |name: &String| match acl.pattern {
            Pattern::Literal => *name == acl.name || acl.name == WILDCARD,
            Pattern::Prefixed => name.starts_with(&acl.name),
        };
        let has_name = match self.pattern {
            PatternFilter::Any => fits(&self.name, &acl.name),
            PatternFilter::Only(pattern) => pattern == acl.pattern && fits(&self.name, &acl.name),
            PatternFilter::Covering => self.name.as_ref().is_none_or(covers),
        };
        has_name
            && fits(&self.resource_type, &acl.resource_type)
            && fits(&self.principal, &acl.principal)
            && fits(&self.host, &acl.host)
            && fits(&self.operation, &acl.operation)
            && fits(&self.permission, &acl.permission)
    }
}
