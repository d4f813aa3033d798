//! A controller's part in the metadata quorum: joins the rules, which do no I/O, to a file, a clock and the peers.
//!
//! All of it runs on the first shard. Each event goes through [`Seat::drive`], which never waits. Writing, keeping time
//! and each channel have tasks of their own, so a slow disk holds up no heartbeat.
//!
//! Read [`Term`] first, then `startup.rs`.

mod error;
mod inspect;
mod links;
mod log;
mod startup;
mod tasks;
mod term;
#[cfg(test)]
mod tests;

use std::cell::{Cell, OnceCell, RefCell};
use std::sync::Arc;
use std::time::Duration;

use bobbin_cluster::Image;
use bobbin_cluster::quorum::{Quorum, Status};
use bobbin_protocol::NodeId;
use bobbin_settings::{Address, Key, keys};
use bobbin_storage::env::{Priority, Signal};

pub use self::error::StartError;
pub use self::inspect::{Stored, inspect, recover_quorum};
use self::links::Links;
pub(crate) use self::links::accept;
pub(crate) use self::startup::start;
pub(crate) use self::term::{Term, next_term};
use crate::Shard;
use crate::waiting::within;

/// Why this node has no more part in the quorum.
#[derive(Clone, Debug, PartialEq, Eq)]
pub enum Ended {
    Stopped,
    /// Holds what went wrong with the metadata log, and what to do.
    Failed(String),
}

/// A controller's id, if it is known, and its address.
type Contact = (Option<NodeId>, Address);

/// This node's place in the quorum. It stays empty on a node that is only a broker.
#[derive(Default)]
pub struct Seat {
    quorum: RefCell<Option<Quorum>>,
    /// What peers are told until there is a quorum.
    early_status: RefCell<Option<Status>>,
    /// Whether the node has looked for a log of some cluster, and found none.
    began_blank: Cell<bool>,
    /// The controllers in the settings.
    listed: RefCell<Vec<Contact>>,
    links: Links,
    ended: OnceCell<Ended>,
    /// Whether a task may still write to the log.
    is_writing: Cell<bool>,
    changed: Signal,
}

impl Seat {
    /// The leader that this node follows or is. A node alone may have an empty address.
    pub fn leader(&self) -> Option<(NodeId, Address)> {
        let leader = self.leader_id()?;
        let known = self.contacts().into_iter().find(|(node, _)| *node == Some(leader));
        let is_self = self.read(|quorum| quorum.leading_term().is_some()) == Some(true);
        known.or_else(|| is_self.then(|| (None, Address { host: String::new(), port: 0 }))).map(|(_, at)| (leader, at))
    }

    /// Where the active controller may be: the voters in the log, and the controllers in the settings.
    pub fn addresses(&self) -> Vec<Address> {
        let is_observer = |node| self.read(|it| it.members().on(node).is_some_and(|it| !it.votes())) == Some(true);
        self.contacts().into_iter().filter(|(node, _)| !node.is_some_and(is_observer)).map(|(_, at)| at).collect()
    }

    /// Where `node` is known to listen, or once did.
    pub(crate) fn address_of(&self, node: NodeId) -> Option<Address> {
        self.contacts().into_iter().find(|(id, _)| *id == Some(node)).map(|(_, at)| at)
    }

    /// Resolves once the leader is another than at the call, or none.
    pub(crate) fn leader_changed(&self) -> impl Future<Output = ()> {
        let before = self.leader_id();
        self.changed.until(move || (self.leader_id() != before).then_some(()))
    }

    /// What this node's own copy of the log has committed, if it has one.
    pub(crate) fn image(&self) -> Option<Arc<Image>> {
        self.quorum.borrow().as_ref().map(|quorum| quorum.image().clone())
    }

    /// Whether [`Seat::image`] shows all that this node's disk knows to be committed.
    pub(crate) fn has_read_log(&self) -> bool {
        self.quorum.borrow().is_some() || self.began_blank.get()
    }

    fn leader_id(&self) -> Option<NodeId> {
        self.read(Quorum::leader).flatten()
    }

    /// Each address once. For a node that is in `controller.quorum.voters`, that outranks the log.
    fn contacts(&self) -> Vec<Contact> {
        let mut contacts = self.listed.borrow().clone();
        for member in self.quorum.borrow().iter().flat_map(|quorum| quorum.members().iter()) {
            let node = Some(member.voter.node);
            let Some(address) = member.address().filter(|_| contacts.iter().all(|(id, _)| *id != node)) else {
                continue;
            };
            match contacts.iter_mut().find(|(_, known)| *known == address) {
                Some((id, _)) => *id = id.or(node),
                None => contacts.push((node, address)),
            }
        }
        contacts
    }

    /// `None` unless this node takes part.
    fn status(&self) -> Option<Status> {
        let early = || self.early_status.borrow().clone().filter(|_| !self.has_ended());
        self.read(Quorum::status).or_else(early)
    }

    /// `None` unless the quorum runs.
    fn read<R>(&self, read: impl FnOnce(&Quorum) -> R) -> Option<R> {
        self.quorum.borrow().as_ref().filter(|quorum| !self.has_ended() && quorum.breakdown().is_none()).map(read)
    }

    /// Gives the quorum an event if it runs, and sends what comes of that.
    fn drive<R>(&self, first: &Shard, event: impl FnOnce(&mut Quorum, Duration) -> R) -> Option<R> {
        self.read(|_| ())?;
        let mut quorum = self.quorum.borrow_mut();
        let quorum = quorum.as_mut()?;
        let result = event(quorum, first.env.runtime.now());
        self.links.send_all(quorum);
        self.changed.notify();
        Some(result)
    }

    /// The first reason stands. Followers learn at once that this node leads no more.
    fn end(&self, first: &Shard, reason: Ended) {
        if let Some(quorum) = self.quorum.borrow_mut().as_mut() {
            quorum.leave(first.env.runtime.now());
            self.links.send_all(quorum);
        }
        self.ended.get_or_init(|| reason);
        self.links.close_all();
        self.changed.notify();
    }

    fn has_ended(&self) -> bool {
        self.ended.get().is_some()
    }

    async fn until_ended(&self) {
        self.changed.until(|| self.has_ended().then_some(())).await;
    }
}

/// Hands leadership over, and waits for the write that is under way. It may follow a start that failed, or none.
pub(crate) async fn stop(first: &Shard) {
    let seat = &first.quorum;
    if seat.drive(first, Quorum::leave) == Some(true) {
        // The successor may need this node's vote.
        let succeeded = seat.changed.until(|| (seat.read(|it| it.leader().is_none()) != Some(true)).then_some(()));
        within(&first.env, millis(first, &keys::CONTROLLER_QUORUM_ELECTION_TIMEOUT_MS), succeeded).await;
    }
    seat.end(first, Ended::Stopped);
    seat.changed.until(|| (!seat.is_writing.get()).then_some(())).await;
}

/// Waits before another attempt. Says whether the quorum goes on.
async fn pause(first: &Shard) -> bool {
    let backoff = millis(first, &keys::CONTROLLER_QUORUM_RETRY_BACKOFF_MS);
    within(&first.env, backoff, first.quorum.until_ended()).await.is_none()
}

/// Kafka allows zero, which would have a task spin.
fn millis(first: &Shard, key: &Key<i32>) -> Duration {
    Duration::from_millis(first.settings.get(key).max(5) as u64)
}

fn spawn(first: &Shard, task: impl Future<Output = ()> + 'static) {
    first.env.runtime.spawn(Priority::Foreground, Box::pin(task));
}
