//! The topics that a group's members subscribe to, by name or by regular expression.
//!
//! What an expression matches follows from the catalog, so it is worked out when needed and never stored.

use std::collections::{BTreeMap, BTreeSet};
use std::sync::Arc;

use bobbin_protocol::{Str, TopicId};

use super::member::{Member, Profile};
use crate::catalog::{Catalog, TopicFacts};
use crate::pattern::Pattern;
use crate::tally::Tally;

/// The fingerprint of no topics.
pub(super) const EMPTY_FINGERPRINT: i64 = 0xcbf2_9ce4_8422_2325_u64.cast_signed();

#[derive(Default)]
pub(super) struct Subscriptions {
    names: Tally<Str>,
    patterns: BTreeMap<Str, SharedPattern>,
}

struct SharedPattern {
    compiled: Option<Arc<Pattern>>,
    members: usize,
}

impl SharedPattern {
    fn matches(&self, topic: &str) -> bool {
        self.compiled.as_ref().is_some_and(|pattern| pattern.matches(topic))
    }
}

/// The subscribed topics that exist.
pub(super) struct Resolved<'a> {
    pub partition_counts: BTreeMap<TopicId, usize>,
    matches: BTreeMap<&'a str, Vec<TopicId>>,
}

impl Subscriptions {
    pub fn add(&mut self, Member { profile, pattern, .. }: &Member) {
        self.names.add(&profile.topics);
        if !profile.pattern.is_empty() {
            let unused = || SharedPattern { compiled: pattern.clone(), members: 0 };
            self.patterns.entry(profile.pattern.clone()).or_insert_with(unused).members += 1;
        }
    }

    pub fn remove(&mut self, profile: &Profile) {
        self.names.remove(&profile.topics);
        match self.patterns.get_mut(&profile.pattern) {
            Some(shared) if shared.members > 1 => shared.members -= 1,
            _ => drop(self.patterns.remove(&profile.pattern)),
        }
    }

    pub fn any_includes(&self, topic: &str) -> bool {
        self.names.count(topic) > 0 || self.patterns.values().any(|pattern| pattern.matches(topic))
    }

    pub fn includes(&self, profile: &Profile, topic: &str) -> bool {
        profile.topics.contains(topic) || self.patterns.get(&profile.pattern).is_some_and(|it| it.matches(topic))
    }

    pub fn resolve(&self, catalog: &impl Catalog) -> Resolved<'_> {
        let sized = |topic: TopicFacts| (topic.id, topic.partition_count);
        let mut partition_counts: BTreeMap<_, _> =
            self.names.keys().filter_map(|name| catalog.by_name(name)).map(sized).collect();
        let mut matches = BTreeMap::new();
        for (text, pattern) in &self.patterns {
            let topics: Vec<_> = catalog.topics().filter(|topic| pattern.matches(topic.name)).map(sized).collect();
            matches.insert(text.as_str(), topics.iter().map(|&(id, _)| id).collect());
            partition_counts.extend(topics);
        }
        Resolved { partition_counts, matches }
    }
}

impl Resolved<'_> {
    pub fn topics_of(&self, profile: &Profile, catalog: &impl Catalog) -> BTreeSet<TopicId> {
        let named = profile.topics.iter().filter_map(|name| Some(catalog.by_name(name)?.id));
        named.chain(self.matches.get(profile.pattern.as_str()).into_iter().flatten().copied()).collect()
    }

    /// Changes when a subscribed topic comes, goes or grows. It is stored, so it is FNV-1a and not the library's hash.
    pub fn fingerprint(&self) -> i64 {
        let topics = self.partition_counts.iter();
        let bytes = topics.flat_map(|(topic, &count)| topic.0.0.into_iter().chain((count as u64).to_be_bytes()));
        bytes.fold(EMPTY_FINGERPRINT, |hash, byte| (hash ^ i64::from(byte)).wrapping_mul(0x100_0000_01b3))
    }
}
