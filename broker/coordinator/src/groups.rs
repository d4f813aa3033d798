//! The groups of one partition, and the one queue of wake-ups that serves them all.

use std::collections::{BTreeMap, BTreeSet};
use std::ops::Bound;
use std::time::Duration;

use bobbin_protocol::Str;

use crate::config::Config;
use crate::membership::Membership;
use crate::offsets::Offsets;
use crate::outbox::{Held, Mark, Now, Outbox};
use crate::pattern::PatternPool;
use crate::step::{Answer, Step};

pub(crate) struct Groups {
    pub config: Config,
    pub outbox: Outbox<Answer>,
    patterns: PatternPool,
    /// Ordered maps throughout: clients choose the keys, and a simulation must repeat exactly.
    by_id: BTreeMap<Str, Group>,
    /// At most one entry for each group. A heartbeat does not touch it.
    wake_ups: BTreeSet<(Duration, Str)>,
    /// The latest tombstone of a group.
    last_removal: Mark,
}

/// Offsets sit beside the membership, because they outlast it and do not depend on its protocol.
#[derive(Default)]
pub(crate) struct Group {
    pub id: Str,
    pub membership: Membership,
    pub offsets: Offsets,
    last_write: Mark,
    wake_at: Option<Duration>,
}

impl Groups {
    pub fn new(config: Config) -> Groups {
        let (patterns, by_id, wake_ups) = Default::default();
        Groups { config, outbox: Outbox::default(), patterns, by_id, wake_ups, last_removal: Mark::default() }
    }

    pub fn is_empty(&self) -> bool {
        self.by_id.is_empty()
    }

    pub fn get(&self, id: &str) -> Option<&Group> {
        self.by_id.get(id)
    }

    pub fn iter(&self) -> impl Iterator<Item = &Group> {
        self.by_id.values()
    }

    pub fn first_after(&self, id: Option<&str>) -> Option<&Group> {
        let rest = (id.map_or(Bound::Unbounded, Bound::Excluded), Bound::Unbounded);
        self.by_id.range::<str, _>(rest).next().map(|(_, group)| group)
    }

    /// Adds a classic group with no members.
    pub fn insert(&mut self, id: &str, offsets: Offsets) {
        let id = Str::copy_from(id);
        self.by_id.insert(id.clone(), Group { id, offsets, last_write: self.last_removal, ..Default::default() });
    }

    pub fn remove(&mut self, id: &str) {
        let Some(group) = self.by_id.remove(id) else { return };
        self.last_removal = self.last_removal.max(group.last_write);
        if let Some(at) = group.wake_at {
            self.wake_ups.remove(&(at, group.id));
        }
    }

    /// Holds a reply that says that a group is not there, for the tombstone that may have made it so.
    pub fn absent<T>(&self, reply: T) -> Held<T> {
        Held { reply, after: self.last_removal }
    }

    /// Answers a question about a group that may not be there.
    pub fn read<T>(&self, id: &str, answer: impl FnOnce(Option<&Group>) -> T) -> Held<T> {
        let group = self.get(id);
        Held { reply: answer(group), after: group.map_or(self.last_removal, |group| group.last_write) }
    }

    /// Lets a group, if there is one, handle an event.
    pub fn step<T>(
        &mut self,
        now: Now,
        id: &str,
        event: impl FnOnce(&mut Step, &mut Membership, &mut Offsets) -> T,
    ) -> Option<Held<T>> {
        let Group { id, membership, offsets, last_write, wake_at } = self.by_id.get_mut(id)?;
        let (config, outbox, patterns) = (&self.config, &mut self.outbox, &mut self.patterns);
        let mut step = Step { now, config, group_id: id, outbox, patterns, last_write: *last_write, wake_at: *wake_at };
        let reply = event(&mut step, membership, offsets);
        *last_write = step.last_write;
        let next_wake_at = step.wake_at.filter(|_| !membership.is_idle());
        if next_wake_at != *wake_at {
            if let Some(old) = std::mem::replace(wake_at, next_wake_at) {
                self.wake_ups.remove(&(old, id.clone()));
            }
            self.wake_ups.extend(next_wake_at.map(|at| (at, id.clone())));
        }
        Some(Held { reply, after: *last_write })
    }

    pub fn next_wake_up(&self) -> Option<Duration> {
        self.wake_ups.first().map(|&(at, _)| at)
    }

    /// Lets each group whose time has come act on its timeouts.
    pub fn wake(&mut self, now: Now) {
        while self.next_wake_up().is_some_and(|at| at <= now.monotonic)
            && let Some((_, id)) = self.wake_ups.pop_first()
        {
            if let Some(group) = self.by_id.get_mut(&id) {
                group.wake_at = None;
            }
            self.step(now, &id, |step, membership, _| membership.expire(step));
        }
    }
}
