//! The group coordinator as its host sees it: here the groups as wholes, then their `members` and their `offsets`.

mod members;
mod offsets;

use std::time::Duration;

use bobbin_protocol::messages::list_groups_response::ListedGroup;
use bobbin_protocol::messages::{consumer_group_describe_response, describe_groups_response};
use bobbin_protocol::{ErrorCode, Offset, Str};

use crate::catalog::Catalog;
use crate::config::Config;
use crate::consumer;
use crate::expiry::Sweep;
use crate::groups::Groups;
use crate::membership::{Membership, StoredMembership};
use crate::offsets::{Offsets, OpenTransactions};
use crate::outbox::{Held, Machine, Now, Outbox};
use crate::step::Answer;

/// The groups whose records go to one partition of `__consumer_offsets`.
///
/// Any call that takes `&mut self` is an event, after which the caller does what [`Machine`] says.
pub struct Coordinator {
    groups: Groups,
    transactions: OpenTransactions,
    /// Means nothing while there are no groups.
    sweep: Sweep,
}

/// A group without its members and offsets.
pub struct GroupSummary {
    pub id: Str,
    /// As ListGroups names it.
    pub state: &'static str,
    pub members: usize,
}

impl Coordinator {
    /// A coordinator with no groups. [`Replay`](crate::Replay) makes one from a log.
    pub fn new(config: Config) -> Coordinator {
        Coordinator::resuming(config, OpenTransactions::default())
    }

    pub(crate) fn resuming(config: Config, transactions: OpenTransactions) -> Coordinator {
        Coordinator { groups: Groups::new(config), transactions, sweep: Sweep::default() }
    }

    pub fn set_config(&mut self, config: Config) {
        self.groups.config = config;
    }

    pub(crate) fn restore(&mut self, now: Now, id: &str, stored: StoredMembership, offsets: Offsets) {
        let is_debris = !stored.holds_group() && offsets.is_empty();
        self.create(now, id, offsets);
        self.groups.step(now, id, |step, membership, _| *membership = stored.restore(step));
        if is_debris {
            self.groups.remove(id);
        }
    }

    fn create(&mut self, now: Now, id: &str, offsets: Offsets) {
        if self.groups.is_empty() {
            self.sweep = Sweep::starting_in(self.groups.config.retention_check_interval, now.monotonic);
        }
        self.groups.insert(id, offsets);
    }

    /// Handles one group of a DescribeGroups. An `Err` says why it is not found.
    pub fn describe(&self, id: &str) -> Held<Result<describe_groups_response::DescribedGroup, Str>> {
        self.groups.read(id, |group| {
            let group = group.ok_or_else(|| not_found(id))?;
            match &group.membership {
                Membership::Classic(classic) => Ok(classic.describe(group.id.clone())),
                Membership::Consumer(_) => Err(format!("Group {id} is not a classic group.").into()),
            }
        })
    }

    /// Handles one group of a ConsumerGroupDescribe. An `Err` says why it is not found.
    pub fn describe_consumers(
        &self,
        id: &str,
        catalog: &impl Catalog,
    ) -> Held<Result<consumer_group_describe_response::DescribedGroup, Str>> {
        self.groups.read(id, |group| {
            let group = group.ok_or_else(|| not_found(id))?;
            let consumers = group.membership.consumers(id)?;
            Ok(consumers.describe(group.id.clone(), &self.groups.config.consumer, catalog))
        })
    }

    pub fn list(&self) -> Held<Vec<ListedGroup>> {
        let groups = self.groups.iter().map(|group| group.membership.listed(group.id.clone()));
        Held { reply: groups.collect(), after: self.groups.outbox.written() }
    }

    /// The next group in order of id, for a caller that walks them and lets other events in between.
    ///
    /// This and [`Coordinator::commits_from`] may be ahead of what the log has committed, so they are not for clients.
    pub fn group_after(&self, id: Option<&str>) -> Option<GroupSummary> {
        let group = self.groups.first_after(id)?;
        let (state, members) = match &group.membership {
            Membership::Classic(classic) => (classic.state_name(), classic.members().count()),
            Membership::Consumer(consumers) => (consumers.state_name(), consumers.member_count()),
        };
        Some(GroupSummary { id: group.id.clone(), state, members })
    }

    /// A group's offsets in order of topic and partition, from that place on. Those of open transactions are left out.
    pub fn commits_from<'a>(
        &'a self,
        group: &str,
        place: (&'a str, i32),
    ) -> impl Iterator<Item = (&'a Str, i32, Offset)> + use<'a> {
        self.groups.get(group).into_iter().flat_map(move |group| group.offsets.committed_from(place))
    }

    /// Handles one group of a DeleteGroups.
    pub fn delete(&mut self, now: Now, id: &str) -> Held<Result<(), ErrorCode>> {
        let outcome = self.groups.step(now, id, |step, membership, offsets| {
            if !membership.is_empty() {
                return Err(ErrorCode::NON_EMPTY_GROUP);
            }
            offsets.delete_where(step, |_, _| true);
            let is_gone = offsets.is_empty() && membership.erase(step).is_ok();
            if is_gone { Ok(()) } else { Err(ErrorCode::UNKNOWN_SERVER_ERROR) }
        });
        let outcome = outcome.unwrap_or_else(|| self.groups.absent(Err(ErrorCode::GROUP_ID_NOT_FOUND)));
        if outcome.reply.is_ok() {
            self.groups.remove(id);
        }
        outcome
    }

    /// Deletes the offsets of topics that `catalog` lacks, and has the groups that no member leads look at their topics again.
    ///
    /// Call it after a load, and whenever a topic is created, deleted or grown, or a group's settings change.
    pub fn topics_changed(&mut self, now: Now, catalog: &impl Catalog) {
        for id in self.groups.iter().map(|group| group.id.clone()).collect::<Vec<_>>() {
            self.groups.step(now, &id, |step, membership, offsets| {
                offsets.forget_deleted_topics(step, catalog);
                match membership {
                    Membership::Classic(classic) => consumer::watch_topics(step, classic, catalog),
                    Membership::Consumer(consumers) => consumers.catalog_changed(step, catalog),
                }
            });
        }
    }
}

impl Machine for Coordinator {
    type Answer = Answer;

    fn outbox(&mut self) -> &mut Outbox<Answer> {
        &mut self.groups.outbox
    }

    fn deadline(&self) -> Option<Duration> {
        let timeout = self.groups.next_wake_up().unwrap_or(Duration::MAX);
        (!self.groups.is_empty()).then(|| timeout.min(self.sweep.due_at))
    }

    fn expire(&mut self, now: Now) {
        self.groups.wake(now);
        if self.sweep.due_at <= now.monotonic {
            self.sweep.advance(now, &mut self.groups);
        }
    }
}

fn not_found(id: &str) -> Str {
    format!("Group {id} not found.").into()
}
