//! What a survey has found, in a bounded number of series.

use std::cmp::Reverse;
use std::collections::BTreeMap;
use std::time::Duration;

use bobbin_protocol::Str;

/// For a node. Each pair is two series, and its group a third.
const MAX_PAIRS: usize = 2000;
/// An id may have 32 KiB, and would be on three lines of every scrape.
const MAX_GROUP_BYTES: usize = 255;

/// The lag of some groups.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub struct Report {
    /// After [`Report::merge`], in order of group and topic.
    pub topics: Vec<TopicLag>,
    /// How many groups are in each state.
    pub states: BTreeMap<&'static str, usize>,
    /// Commits that count for nothing here, because their partition has no leader that answered.
    pub unknown_partitions: usize,
    /// Pairs of group and topic that `topics` has no room for.
    pub omitted: usize,
    /// Since the survey began.
    pub age: Duration,
}

/// One group's lag over the partitions of a topic for which it has committed.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub struct TopicLag {
    pub group: Str,
    pub topic: Str,
    /// Of the whole group.
    pub members: usize,
    pub records: u64,
    /// The age of the oldest record that waits.
    pub delay: Duration,
}

impl Report {
    pub fn merge<'a>(reports: impl IntoIterator<Item = &'a Report>) -> Report {
        let mut all = Report::default();
        for report in reports {
            report.topics.iter().for_each(|lag| all.add(lag.clone()));
            report.states.iter().for_each(|(state, count)| *all.states.entry(state).or_default() += count);
            all.unknown_partitions += report.unknown_partitions;
            all.omitted += report.omitted;
            all.age = all.age.max(report.age);
        }
        all.trim();
        all.topics.sort_by(|a, b| (&a.group, &a.topic).cmp(&(&b.group, &b.topic)));
        // When a coordinator has moved between shards, both may have a report on it, and a series must be unique.
        all.topics.dedup_by(|a, b| (&a.group, &a.topic) == (&b.group, &b.topic));
        all
    }

    /// Each group of a merged report once, with the number of its members.
    pub fn members(&self) -> impl Iterator<Item = (&Str, usize)> {
        self.topics.chunk_by(|a, b| a.group == b.group).map(|of_group| (&of_group[0].group, of_group[0].members))
    }

    /// Call [`Report::trim`] after the last.
    pub(super) fn add(&mut self, lag: TopicLag) {
        if lag.group.len() > MAX_GROUP_BYTES {
            self.omitted += 1;
            return;
        }
        self.topics.push(lag);
        if self.topics.len() >= 2 * MAX_PAIRS {
            self.trim();
        }
    }

    /// Keeps those furthest behind. Groups with members go first, since an abandoned one is always further behind.
    pub(super) fn trim(&mut self) {
        if self.topics.len() > MAX_PAIRS {
            self.topics.select_nth_unstable_by_key(MAX_PAIRS, |lag| Reverse((lag.members > 0, lag.delay, lag.records)));
            self.omitted += self.topics.drain(MAX_PAIRS..).count();
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn lag(group: impl Into<Str>, members: usize, seconds: u64) -> TopicLag {
        TopicLag { group: group.into(), topic: "t".into(), members, records: 1, delay: Duration::from_secs(seconds) }
    }

    fn report_of(topics: impl IntoIterator<Item = TopicLag>) -> Report {
        Report { topics: topics.into_iter().collect(), ..Report::default() }
    }

    #[test]
    fn live_groups_and_then_the_furthest_behind_get_the_room() {
        let abandoned = report_of((1..=5000).map(|n| lag(format!("old-{n}"), 0, n)));
        let merged = Report::merge([&abandoned, &report_of([lag("live", 1, 0), lag("x".repeat(256), 1, 9000)])]);
        assert_eq!((merged.topics.len(), merged.omitted), (2000, 3002));
        assert_eq!(merged.topics[0], lag("live", 1, 0));
        assert_eq!(merged.topics[1..].iter().map(|lag| lag.delay.as_secs()).min(), Some(3002));
    }

    #[test]
    fn a_group_that_two_shards_report_on_is_shown_once() {
        let other_topic = TopicLag { topic: "u".into(), ..lag("g", 2, 1) };
        let merged = Report::merge([&report_of([lag("g", 2, 1), other_topic]), &report_of([lag("g", 2, 3)])]);
        assert_eq!(merged.topics.len(), 2);
        assert_eq!(merged.members().collect::<Vec<_>>(), [(&"g".into(), 2)]);
    }
}
