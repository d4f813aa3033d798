//! The assignors that the coordinator runs for consumer groups (KIP-848).
//!
//! Each gives every partition of every subscribed topic to exactly one of its subscribers. The result depends on
//! nothing but the input, and takes time nearly in proportion to the partitions and subscriptions.

mod range;
#[cfg(test)]
mod tests;
mod uniform;

use std::collections::{BTreeMap, BTreeSet};

use bobbin_protocol::TopicId;

/// Partition indexes by topic. No set is empty.
pub(crate) type Assignment = BTreeMap<TopicId, BTreeSet<i32>>;

/// A member, as an assignor sees it.
pub(crate) struct Subscriber<'a> {
    pub member_id: &'a str,
    pub instance_id: Option<&'a str>,
    pub topics: BTreeSet<TopicId>,
    /// Its last target. That may name partitions that are gone, that it no longer wants, or that another claims too.
    pub current: &'a Assignment,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Assignor {
    /// Evens out the members' partition counts, and moves few partitions to do so.
    Uniform,
    /// Cuts each topic into runs, so that topics with equal counts and subscribers are co-partitioned.
    Range,
}

impl Assignor {
    pub fn named(name: &str) -> Option<Assignor> {
        [Assignor::Uniform, Assignor::Range].into_iter().find(|assignor| assignor.name() == name)
    }

    pub fn name(self) -> &'static str {
        match self {
            Assignor::Uniform => "uniform",
            Assignor::Range => "range",
        }
    }

    /// One assignment for each of `subscribers`, in their order. A topic without a count has no partitions.
    pub(crate) fn assign(self, subscribers: &[Subscriber], counts: &BTreeMap<TopicId, usize>) -> Vec<Assignment> {
        let pools = pools(subscribers, counts);
        match self {
            Assignor::Uniform => uniform::assign(subscribers, pools),
            Assignor::Range => range::assign(subscribers, pools),
        }
    }
}

/// Topics that have the same subscribers. Most groups have just one pool.
struct Pool {
    /// Indexes into the subscribers, and never empty.
    members: Vec<usize>,
    /// Each with its partition count.
    topics: Vec<(TopicId, usize)>,
}

fn pools(subscribers: &[Subscriber], counts: &BTreeMap<TopicId, usize>) -> Vec<Pool> {
    let mut audiences = BTreeMap::<TopicId, Vec<usize>>::new();
    for (member, subscriber) in subscribers.iter().enumerate() {
        subscriber.topics.iter().for_each(|topic| audiences.entry(*topic).or_default().push(member));
    }
    let mut pools = BTreeMap::<Vec<usize>, Vec<(TopicId, usize)>>::new();
    for (topic, members) in audiences {
        if let Some(&count @ 1..) = counts.get(&topic) {
            pools.entry(members).or_default().push((topic, count));
        }
    }
    pools.into_iter().map(|(members, topics)| Pool { members, topics }).collect()
}
