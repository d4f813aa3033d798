//! Agreement on the metadata log, through the `raft` crate.
//!
//! A [`Founder`] gets a new node its first [`Log`], and a [`Quorum`] runs on that. Messages, the time and finished
//! writes go in. After each, take what has come of it: messages, a write and a deadline.
//!
//! A single node is a quorum of one. It still holds an election, and a change still counts only as a committed entry.

mod election;
mod engine;
mod founding;
mod leader;
mod members;
mod message;
mod recovery;
mod store;
mod stored;
#[cfg(test)]
mod tests;
mod view;
mod writes;

use std::mem;
use std::sync::Arc;
use std::time::Duration;

use bobbin_protocol::{ErrorCode, NodeId};
use bobbin_settings::Address;
use raft::INVALID_ID;

use self::election::ElectionTimer;
pub use self::election::Timing;
use self::engine::Engine;
pub use self::founding::{Founder, Move, Status};
use self::leader::Leadership;
use self::members::node_of;
pub use self::members::{Member, Members, Role, Voter};
pub use self::message::Message;
use self::message::{Body, Rpc};
pub use self::recovery::Contents;
use self::store::{Applied, NO_HISTORY};
pub use self::stored::{Log, RestoreError};
pub use self::view::{MemberView, QuorumView};
pub use self::writes::Write;
use crate::{Change, Committed, FormatError, Image, Refusal};

/// Only the leader takes proposals, and only once it has applied all that earlier leaders wrote.
#[derive(Debug, PartialEq, Eq, thiserror::Error)]
#[error("this node does not lead the metadata quorum")]
pub struct NotLeader;

/// Why a peer is not to be listened to. Its message changed nothing.
#[derive(Debug, PartialEq, Eq, thiserror::Error)]
pub enum Unheard {
    #[error("its message is unusable: {0}")]
    Format(#[from] FormatError),
    #[error("its metadata log comes from another founding or recovery than this node's")]
    OtherHistory,
}

/// Why this node can take no further part.
#[derive(Clone, Debug, PartialEq, Eq)]
pub enum Breakdown {
    /// A committed entry cannot be applied.
    Format(FormatError),
    /// The log lacks an entry that this node once acknowledged: it is an old copy, and so are its votes.
    Forgot { index: u64 },
}

/// This node's part in the quorum.
pub struct Quorum {
    engine: Engine,
    timing: Timing,
    timer: ElectionTimer,
    leadership: Option<Leadership>,
    /// Ends with the first vote, so that a voter that is removed stays out.
    wants_vote: bool,
    next_join: Duration,
    is_leaving: bool,
    breakdown: Option<Breakdown>,
}

impl Quorum {
    /// With `wants_vote`, a node that is no voter asks to become one. The first write stores the log.
    pub fn new(log: Log, timing: Timing, wants_vote: bool, seed: u64, now: Duration) -> Quorum {
        let (engine, timer) = (Engine::new(log, now), ElectionTimer::new(timing, seed, now));
        let mut quorum = Quorum {
            engine,
            timing,
            timer,
            leadership: None,
            wants_vote,
            next_join: now,
            is_leaving: false,
            breakdown: None,
        };
        quorum.settle(None, now);
        // A sole voter has no leader to wait for.
        if quorum.is_voter() && quorum.members().voters().count() == 1 && quorum.breakdown.is_none() {
            quorum.engine.campaign();
            quorum.settle(None, now);
        }
        quorum
    }

    /// Reflects committed entries only.
    pub fn image(&self) -> &Arc<Image> {
        &self.engine.applied().image
    }

    pub fn applied_index(&self) -> u64 {
        self.engine.applied().index
    }

    /// How far a restart would know the log to be committed. It follows each change of members.
    pub fn stored_commit(&self) -> u64 {
        self.engine.stored_commit
    }

    pub fn members(&self) -> &Members {
        &self.engine.applied().members
    }

    pub fn leader(&self) -> Option<NodeId> {
        Some(self.engine.raft().leader_id).filter(|id| *id != INVALID_ID).map(node_of)
    }

    /// The term in which this node takes proposals, if it does.
    pub fn leading_term(&self) -> Option<u64> {
        let raft = self.engine.raft();
        (self.engine.is_leader() && raft.apply_to_current_term() && self.breakdown.is_none()).then_some(raft.term)
    }

    pub fn status(&self) -> Status {
        match self.engine.applied().history {
            NO_HISTORY => Status::Waiting,
            history => Status::Founded { history },
        }
    }

    /// After one, only [`Quorum::leave`] and [`Quorum::take_messages`] may be called.
    pub fn breakdown(&self) -> Option<&Breakdown> {
        self.breakdown.as_ref()
    }

    /// Each for one node, or for all that can be reached. Any may be lost.
    pub fn take_messages(&mut self) -> impl Iterator<Item = (Option<NodeId>, Message)> + use<> {
        let address = |message: Message| ((message.to != INVALID_ID).then(|| node_of(message.to)), message);
        mem::take(&mut self.engine.outbox).into_iter().map(address)
    }

    /// The next write, unless one is under way. With `wants_snapshot`, it replaces the entries that are applied.
    pub fn take_write(&mut self, wants_snapshot: bool) -> Option<Write> {
        self.engine.start_write(wants_snapshot)
    }

    pub fn written(&mut self, now: Duration) {
        self.engine.finish_write();
        self.settle(None, now);
    }

    /// When [`Quorum::handle_timeout`] is next due. Never, for a node that is the only member.
    pub fn deadline(&self) -> Option<Duration> {
        match &self.leadership {
            Some(leadership) => (self.members().iter().len() > 1).then_some(leadership.next_heartbeat),
            None if self.needs_to_join() => Some(self.timer.deadline.min(self.next_join)),
            None => Some(self.timer.deadline),
        }
    }

    pub fn handle_timeout(&mut self, now: Duration) {
        match &mut self.leadership {
            Some(leadership) if now >= leadership.next_heartbeat => {
                leadership.next_heartbeat = now + self.timing.heartbeat();
                if self.is_fit_to_lead(now) {
                    self.engine.send_heartbeats();
                } else {
                    self.resign(now);
                }
            }
            Some(_) => {}
            None => self.seek_leader(now),
        }
        self.settle(None, now);
    }

    /// Tells of a new channel to a peer, which may have missed what was sent before.
    pub fn connected(&mut self, now: Duration) {
        self.next_join = now;
        match &mut self.leadership {
            Some(leadership) => leadership.next_heartbeat = now,
            None if self.engine.raft().leader_id == INVALID_ID => self.timer.hurry(now),
            None => {}
        }
    }

    /// Tells that the process that was `node` has ended. If it led, there is no timeout to sit out.
    pub fn gone(&mut self, node: NodeId, now: Duration) {
        if self.leader() == Some(node) && !self.engine.is_leader() {
            self.lose_leader(None, now);
            self.settle(None, now);
        }
    }

    /// Stops leading or standing, for good, but goes on voting. Says whether a successor can be expected.
    pub fn leave(&mut self, now: Duration) -> bool {
        self.is_leaving = true;
        self.resign(now)
    }

    pub fn receive(&mut self, sender: NodeId, message: Message, now: Duration) -> Result<(), Unheard> {
        let Message { history, from, to, term, body } = message;
        if from == INVALID_ID || node_of(from) != sender || sender == self.engine.me.voter.node {
            return Err(FormatError::Inconsistent("it names another sender").into());
        }
        let own_history = self.engine.applied().history;
        if history != own_history && history != NO_HISTORY && own_history != NO_HISTORY {
            return Err(Unheard::OtherHistory);
        }
        let is_from_leader = from == self.engine.raft().leader_id && term == self.engine.raft().term;
        match body {
            // It is for a log that this node has lost.
            _ if to != INVALID_ID && to != self.engine.me.id => {}
            Body::Raft(rpc) => self.receive_rpc(rpc, history, from, term, now)?,
            Body::Join { member, wants_vote } if member.id == from => self.admit(member, wants_vote, now),
            Body::Resign { successor } if is_from_leader => self.lose_leader(successor, now),
            Body::Join { .. } | Body::Resign { .. } => {}
        }
        self.settle(None, now);
        Ok(())
    }

    /// Offers a change as the next entry. It counts once [`Quorum::applied_index`] reaches it in the same term.
    pub fn propose(&mut self, change: Change, now: Duration) -> Result<Committed, NotLeader> {
        self.leading_term().ok_or(NotLeader)?;
        let records = change.into_bytes();
        let index = self.engine.propose(records.clone());
        self.settle(None, now);
        Ok(Committed { index, records: records.into() })
    }

    /// Whether this node leads, and no other change of members is under way.
    pub(crate) fn can_change_members(&self) -> bool {
        self.leading_term().is_some() && !self.engine.raft().has_pending_conf()
    }

    /// Gives a vote to an observer that has caught up. It counts once [`Quorum::stored_commit`] reaches the index.
    pub fn add_voter(&mut self, voter: Voter, at: &Address, now: Duration) -> Result<u64, Refusal> {
        self.change_members(|leadership, members| leadership.add(members, voter, at, now), now)
    }

    /// As [`Quorum::add_voter`]. A leader that removes itself steps down a heartbeat later.
    pub fn remove_voter(&mut self, voter: Voter, now: Duration) -> Result<u64, Refusal> {
        self.change_members(|leadership, members| leadership.remove(members, voter, now), now)
    }

    pub fn describe(&self, now: Duration, wall_clock_ms: i64) -> Result<QuorumView, NotLeader> {
        let leadership = self.leadership.as_ref().ok_or(NotLeader)?;
        let describe = |member| leadership.describe(member, self.engine.last_index(), now, wall_clock_ms);
        Ok(QuorumView {
            leader: self.engine.me.voter.node,
            term: self.engine.raft().term,
            high_watermark: self.engine.raft().raft_log.committed + 1,
            voters: self.members().voters().map(describe).collect(),
            observers: self.members().iter().filter(|member| !member.votes()).map(describe).collect(),
        })
    }

    fn receive_rpc(&mut self, rpc: Rpc, history: u64, from: u64, term: u64, now: Duration) -> Result<(), FormatError> {
        self.breakdown = self.engine.forgotten(&rpc, term).map(|index| Breakdown::Forgot { index });
        if self.breakdown.is_some() || !self.engine.screen(&rpc, term)? {
            return Ok(());
        }
        let raft = self.engine.raft();
        let (before, is_from_leader) = ((raft.term, raft.vote), rpc.is_from_leader());
        let is_trial = matches!(rpc, Rpc::Canvass { is_trial: true, .. });
        let is_refusal = matches!(rpc, Rpc::Ballot { is_trial: false, is_granted: false, .. });
        let (message, snapshot) = rpc.into_raft(history, term)?;
        // A leader that stands for election has restarted.
        if is_trial && from == raft.leader_id && term > raft.term {
            self.lose_leader(None, now);
        }
        self.engine.step(raft::eraftpb::Message { from, to: self.engine.me.id, ..message });
        let raft = self.engine.raft();
        match &mut self.leadership {
            Some(leadership) if self.engine.is_leader() && term == raft.term => {
                let matched = raft.prs().get(from).map_or(0, |progress| progress.matched);
                leadership.heard(from, matched, raft.raft_log.committed, now);
            }
            _ if is_from_leader && from == raft.leader_id && term == raft.term => self.timer.heard_leader(now),
            _ if raft.leader_id != INVALID_ID => {}
            _ if raft.vote != INVALID_ID && (raft.term, raft.vote) != before => self.timer.await_outcome(now),
            _ if is_refusal || raft.term != before.0 => self.timer.hurry(now),
            _ if self.engine.grants_trial() => self.timer.give_way(now),
            _ => {}
        }
        self.settle(snapshot, now);
        Ok(())
    }

    fn seek_leader(&mut self, now: Duration) {
        if now >= self.timer.deadline && self.leader().is_some() {
            self.lose_leader(None, now);
        } else if now >= self.timer.deadline {
            self.timer.back_off(now);
            // A node whose disk is behind would make a poor leader.
            if self.is_voter() && !self.is_leaving && self.engine.writes.pending_since().is_none() {
                self.engine.campaign();
            }
        }
        if now >= self.next_join && self.needs_to_join() {
            self.next_join = now + self.timing.heartbeat();
            self.tell_all(Body::Join { member: self.engine.me.clone(), wants_vote: self.wants_vote });
        }
    }

    /// A node that hears from no leader may have been dropped, or be looked for at an old address.
    fn needs_to_join(&self) -> bool {
        let me = &self.engine.me;
        let is_placed = self.members().get(me.id).is_some_and(|known| {
            (&known.host, known.port) == (&me.host, me.port) && !(self.wants_vote && known.role == Role::Observer)
        });
        !self.is_leaving && (!is_placed || self.leader().is_none())
    }

    fn lose_leader(&mut self, successor: Option<u64>, now: Duration) {
        let (me, leader) = (self.engine.me.id, self.engine.raft().leader_id);
        let others = self.members().voters().map(|voter| voter.id).filter(|id| *id != leader && Some(*id) != successor);
        let turn = successor.into_iter().chain(others).take_while(|id| *id != me).count();
        self.engine.stand_down();
        self.timer.lost_leader(turn, now);
    }

    fn is_voter(&self) -> bool {
        self.members().has_voter(self.engine.me.id)
    }

    fn is_fit_to_lead(&self, now: Duration) -> bool {
        let patience = self.timing.leader_patience();
        let is_stalled = self.engine.writes.pending_since().is_some_and(|since| now >= since + patience);
        self.leadership.as_ref().is_some_and(|leadership| {
            let should_yield = is_stalled && leadership.successor(self.members(), now).is_some();
            self.is_voter() && !should_yield && leadership.has_majority(self.members(), patience, now)
        })
    }

    /// Says whether this node led, and has a successor.
    fn resign(&mut self, now: Duration) -> bool {
        let Some(leadership) = self.leadership.take() else { return false };
        let successor = leadership.successor(self.members(), now);
        self.tell_all(Body::Resign { successor });
        self.engine.stand_down();
        self.timer.await_outcome(now);
        successor.is_some()
    }

    fn tell_all(&mut self, body: Body) {
        let (history, from, term) = (self.engine.applied().history, self.engine.me.id, self.engine.raft().term);
        self.engine.outbox.push(Message { history, from, to: INVALID_ID, term, body });
    }

    /// A request that comes at a bad time is dropped, since its sender repeats it.
    fn admit(&mut self, asker: Member, wants_vote: bool, now: Duration) {
        let leadership = self.leadership.as_ref().filter(|_| self.can_change_members());
        if let Some(members) = leadership.and_then(|it| it.admit(self.members(), asker, wants_vote, now)) {
            self.engine.propose_members(&members);
        }
    }

    fn change_members(
        &mut self,
        decide: impl FnOnce(&Leadership, &Members) -> Result<Members, Refusal>,
        now: Duration,
    ) -> Result<u64, Refusal> {
        let busy = || Refusal::new(ErrorCode::REQUEST_TIMED_OUT, "Another change to the quorum is under way.");
        let leadership = self.leadership.as_ref().filter(|_| self.can_change_members()).ok_or_else(busy)?;
        let members = decide(leadership, self.members())?;
        let index = self.engine.propose_members(&members);
        self.settle(None, now);
        Ok(index)
    }

    /// Follows every input.
    fn settle(&mut self, snapshot: Option<Applied>, now: Duration) {
        if self.breakdown.is_some() {
            return;
        }
        let was_voter = self.is_voter();
        self.breakdown = self.engine.settle(snapshot, now).err().map(Breakdown::Format);
        let is_voter = self.is_voter();
        self.wants_vote &= !is_voter;
        if !self.engine.is_leader() {
            self.leadership = None;
            return;
        }
        let leadership = self.leadership.get_or_insert_with(|| Leadership::new(self.engine.me.id, self.timing, now));
        let members = &self.engine.applied().members;
        leadership.track(members, now);
        if was_voter && !is_voter {
            // Time to answer whoever asked for this.
            leadership.next_heartbeat = now + self.timing.heartbeat();
        }
        let due = leadership.upkeep(members, &self.engine.me, now);
        if let Some(members) = due.filter(|_| self.can_change_members()) {
            self.engine.propose_members(&members);
            self.settle(None, now);
        }
    }
}
