//! ACLs in sorted lists under a name. A copy shares every list that it does not change.

use std::collections::BTreeMap;
use std::iter;
use std::ops::Bound;
use std::sync::Arc;

use super::{Acl, Hosts};

/// An ACL with its host parsed.
#[derive(Debug, PartialEq)]
pub(super) struct Rule {
    pub acl: Acl,
    pub hosts: Hosts,
}

pub(super) type Rules = [Arc<Rule>];

/// No list is empty.
#[derive(Clone, Debug, Default, PartialEq)]
pub(super) struct Index(BTreeMap<Arc<str>, Arc<Vec<Arc<Rule>>>>);

impl Index {
    pub fn get(&self, name: &str) -> &Rules {
        self.0.get(name).map_or(&[], |rules| rules)
    }

    pub fn lists(&self) -> impl Iterator<Item = &Rules> {
        self.0.values().map(|rules| &rules[..])
    }

    pub fn contains(&self, name: &str, acl: &Acl) -> bool {
        position(self.get(name), acl).is_ok()
    }

    pub fn insert(&mut self, name: &str, rule: Arc<Rule>) {
        let rules = self.0.entry(name.into()).or_default();
        if let Err(at) = position(rules, &rule.acl) {
            Arc::make_mut(rules).insert(at, rule);
        }
    }

    pub fn remove(&mut self, name: &str, acl: &Acl) {
        let Some(rules) = self.0.get_mut(name) else { return };
        match position(rules, acl) {
            Ok(_) if rules.len() == 1 => drop(self.0.remove(name)),
            Ok(at) => drop(Arc::make_mut(rules).remove(at)),
            Err(_) => {}
        }
    }

    /// The lists under each name that `name` starts with, the longest first.
    ///
    /// If the nearest name below is no such prefix, none is longer than what the two share. So a search takes a step for
    /// each fork on the way to `name`, however long that is.
    pub fn under_prefixes_of<'a>(&'a self, name: &'a str) -> impl Iterator<Item = &'a Rules> {
        let mut bound = Bound::Included(name);
        iter::from_fn(move || {
            loop {
                let (nearest, rules) = self.0.range::<str, _>((Bound::Unbounded, bound)).next_back()?;
                if name.starts_with(&**nearest) {
                    bound = Bound::Excluded(&**nearest);
                    return Some(&rules[..]);
                }
                let shared = name.chars().zip(nearest.chars()).take_while(|(ours, theirs)| ours == theirs);
                bound = Bound::Included(&name[..shared.map(|(letter, _)| letter.len_utf8()).sum()]);
            }
        })
    }
}

fn position(rules: &Rules, acl: &Acl) -> Result<usize, usize> {
    rules.binary_search_by(|rule| rule.acl.cmp(acl))
}
