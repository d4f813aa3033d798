//! The topics that a group's members subscribe to, by name or by regular expression.
//!
//! What an expression matches follows from the catalog, so it is worked out when needed and never stored. Members that
//! share an expression may have different rights, and each gets only the matches that it may describe.

use std::collections::{BTreeMap, BTreeSet};
use std::sync::Arc;

use bobbin_protocol::{Str, TopicId};

use super::member::{Member, Profile, Sight};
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
    /// For each member that has any: those of the topics that its pattern matches and it may not see.
    hidden: BTreeMap<&'a str, BTreeSet<TopicId>>,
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

    pub fn includes(&self, member: &Member, topic: &str, catalog: &impl Catalog) -> bool {
        let is_matched = || self.patterns.get(&member.profile.pattern).is_some_and(|it| it.matches(topic));
        let is_hidden = || matches!(&member.sight, Sight::Of(viewer) if !catalog.may_describe(viewer, topic));
        member.profile.topics.contains(topic) || (is_matched() && !is_hidden())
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
        Resolved { partition_counts, matches, hidden: BTreeMap::new() }
    }
}

impl<'a> Resolved<'a> {
    /// Leaves out the topics that no subscriber may see, so that those cannot even cause a rebalance.
    pub fn hide_from(&mut self, members: impl Iterator<Item = &'a Member> + Clone, catalog: &impl Catalog) {
        let limited = members.clone().filter(|member| member.pattern.is_some() && member.sight != Sight::Everything);
        if limited.clone().next().is_none() {
            return;
        }
        let assigned: BTreeSet<_> = members.clone().flat_map(|member| member.target.keys()).collect();
        for member in limited {
            let sees = |id: &TopicId| match &member.sight {
                Sight::Of(viewer) => catalog.by_id(*id).is_some_and(|topic| catalog.may_describe(viewer, topic.name)),
                _ => assigned.contains(id),
            };
            let hidden = self.matches_of(member).filter(|id| !sees(id)).collect();
            self.hidden.insert(&member.id, hidden);
        }
        let wanted: BTreeSet<_> = members.flat_map(|member| self.topics_of(member, catalog)).collect();
        self.partition_counts.retain(|id, _| wanted.contains(id));
        self.matches.values_mut().for_each(|ids| ids.retain(|id| wanted.contains(id)));
        self.hidden.values_mut().for_each(|ids| ids.retain(|id| wanted.contains(id)));
        self.hidden.retain(|_, ids| !ids.is_empty());
    }

    pub fn topics_of(&self, member: &Member, catalog: &impl Catalog) -> BTreeSet<TopicId> {
        let named = member.profile.topics.iter().filter_map(|name| Some(catalog.by_name(name)?.id));
        let hidden = self.hidden.get(member.id.as_str());
        named.chain(self.matches_of(member).filter(|id| hidden.is_none_or(|hidden| !hidden.contains(id)))).collect()
    }

    fn matches_of(&self, member: &Member) -> impl Iterator<Item = TopicId> {
        self.matches.get(member.profile.pattern.as_str()).into_iter().flatten().copied()
    }

    /// Changes when a subscribed topic comes, goes or grows, or is hidden from other members than before. It is stored, so
    /// it is FNV-1a and not the library's hash.
    pub fn fingerprint(&self) -> i64 {
        let topics = self.partition_counts.iter();
        let sizes = topics.flat_map(|(topic, &count)| topic.0.0.into_iter().chain((count as u64).to_be_bytes()));
        let hidden =
            self.hidden.iter().flat_map(|(member, ids)| member.bytes().chain(ids.iter().flat_map(|id| id.0.0)));
        sizes.chain(hidden).fold(EMPTY_FINGERPRINT, |hash, byte| (hash ^ i64::from(byte)).wrapping_mul(0x100_0000_01b3))
    }
}
