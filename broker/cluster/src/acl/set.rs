//! All of a cluster's ACLs, and what they decide.

use std::collections::BTreeMap;
use std::net::IpAddr;
use std::sync::Arc;

use super::index::{Index, Rule, Rules};
use super::{Acl, AclFilter, EVERY_USER, Hosts, Operation, Pattern, Permission, ResourceType, WILDCARD};

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Decision {
    Allowed,
    /// By an ACL, or because the resource has ACLs and none allows it.
    Denied,
    /// For any principal. `allow.everyone.if.no.acl.found` decides.
    NoAclsForResource,
}

/// A decision allocates nothing, and reads only the ACLs that name both its resource and its principal.
#[derive(Clone, Debug, Default, PartialEq)]
pub struct Acls {
    by_resource: BTreeMap<ResourceType, Patterns>,
    by_principal: Index,
}

/// The ACLs on one type of resource. There is at least one.
#[derive(Clone, Debug, Default, PartialEq)]
struct Patterns {
    literal: Index,
    prefixed: Index,
}

/// Who wants to do what.
#[derive(Clone, Copy)]
struct Attempt<'a> {
    principal: &'a str,
    host: IpAddr,
    operation: Operation,
}

impl Acls {
    /// A denial outranks every allowance.
    pub fn decide(
        &self,
        principal: &str,
        host: IpAddr,
        operation: Operation,
        resource_type: ResourceType,
        name: &str,
    ) -> Decision {
        let Some(patterns) = self.by_resource.get(&resource_type) else { return Decision::NoAclsForResource };
        let attempt = Attempt { principal, host, operation };
        let (mut has_acls, mut is_allowed) = (false, false);
        for rules in patterns.covering(name).filter(|rules| !rules.is_empty()) {
            has_acls = true;
            for permission in attempt.permissions(rules) {
                if permission == Permission::Deny {
                    return Decision::Denied;
                }
                is_allowed = true;
            }
        }
        match (has_acls, is_allowed) {
            (false, _) => Decision::NoAclsForResource,
            (true, true) => Decision::Allowed,
            (true, false) => Decision::Denied,
        }
    }

    /// Whether an ACL allows the operation on some resource of the type, and no denial takes all of that back (KIP-679).
    pub fn allows_any(&self, principal: &str, host: IpAddr, operation: Operation, resource_type: ResourceType) -> bool {
        let Some(patterns) = self.by_resource.get(&resource_type) else { return false };
        let attempt = Attempt { principal, host, operation };
        let denies = |rules: &Rules| attempt.permissions(rules).any(|permission| permission == Permission::Deny);
        let stands = |acl: &Acl| match acl.pattern {
            Pattern::Literal if acl.name == WILDCARD => true,
            Pattern::Literal => !patterns.covering(&acl.name).any(denies),
            Pattern::Prefixed => !patterns.prefixed.under_prefixes_of(&acl.name).any(denies),
        };
        let own = [principal, EVERY_USER].into_iter().flat_map(|principal| self.by_principal.get(principal));
        let mut allowances = own.filter(|rule| rule.hosts.contain(host)).map(|rule| &rule.acl).filter(|acl| {
            acl.resource_type == resource_type && acl.permission == Permission::Allow && acl.names(operation)
        });
        !denies(patterns.literal.get(WILDCARD)) && allowances.any(stands)
    }

    /// In order.
    pub fn iter(&self) -> impl Iterator<Item = &Acl> {
        let indexes = self.by_resource.values().flat_map(|patterns| [&patterns.literal, &patterns.prefixed]);
        indexes.flat_map(Index::lists).flatten().map(|rule| &rule.acl)
    }

    /// Those of one resource come together.
    pub fn matching<'a>(&'a self, filter: &'a AclFilter) -> impl Iterator<Item = &'a Acl> {
        self.candidates(filter).filter(|acl| filter.matches(acl))
    }

    /// All that `filter` matches, and as few others as the indexes allow.
    pub(crate) fn candidates<'a>(&'a self, filter: &'a AclFilter) -> Box<dyn Iterator<Item = &'a Acl> + 'a> {
        match (&filter.name, &filter.principal) {
            (Some(name), _) => {
                let lists = self.by_resource.values().flat_map(|patterns| patterns.covering(name));
                let named = lists.flat_map(|rules| filter.principal.as_ref().map_or(rules, |it| naming(rules, it)));
                Box::new(named.map(|rule| &rule.acl))
            }
            (None, Some(principal)) => Box::new(self.by_principal.get(principal).iter().map(|rule| &rule.acl)),
            (None, None) => Box::new(self.iter()),
        }
    }

    pub(crate) fn contains(&self, acl: &Acl) -> bool {
        self.by_principal.contains(&acl.principal, acl)
    }

    pub(crate) fn insert(&mut self, acl: Acl) {
        let rule = Arc::new(Rule { hosts: Hosts::parse(&acl.host).unwrap_or(Hosts::None), acl });
        let Acl { resource_type, pattern, name, principal, .. } = &rule.acl;
        self.by_resource.entry(*resource_type).or_default().index_mut(*pattern).insert(name, rule.clone());
        self.by_principal.insert(principal, rule.clone());
    }

    pub(crate) fn remove(&mut self, acl: &Acl) {
        let Some(patterns) = self.by_resource.get_mut(&acl.resource_type) else { return };
        patterns.index_mut(acl.pattern).remove(&acl.name, acl);
        if *patterns == Patterns::default() {
            self.by_resource.remove(&acl.resource_type);
        }
        self.by_principal.remove(&acl.principal, acl);
    }
}

impl Patterns {
    fn index_mut(&mut self, pattern: Pattern) -> &mut Index {
        match pattern {
            Pattern::Literal => &mut self.literal,
            Pattern::Prefixed => &mut self.prefixed,
        }
    }

    /// Each list that applies to the resource `name`, once.
    fn covering<'a>(&'a self, name: &'a str) -> impl Iterator<Item = &'a Rules> {
        let wildcard = if name == WILDCARD { &[] } else { self.literal.get(WILDCARD) };
        [self.literal.get(name), wildcard].into_iter().chain(self.prefixed.under_prefixes_of(name))
    }
}

impl Attempt<'_> {
    /// What the ACLs of one resource have to say about it.
    fn permissions(self, rules: &Rules) -> impl Iterator<Item = Permission> {
        let own = naming(rules, self.principal).iter().chain(naming(rules, EVERY_USER));
        own.filter(move |rule| rule.acl.concerns(self.operation) && rule.hosts.contain(self.host))
            .map(|rule| rule.acl.permission)
    }
}

/// The part of one resource's list that names `principal`.
fn naming<'a>(rules: &'a Rules, principal: &str) -> &'a Rules {
    let rest = &rules[rules.partition_point(|rule| *rule.acl.principal < *principal)..];
    &rest[..rest.iter().take_while(|rule| rule.acl.principal == principal).count()]
}
