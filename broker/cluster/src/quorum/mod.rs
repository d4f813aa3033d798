//! Agreement on the metadata log, through the `raft` crate.
//!
//! A single node is a quorum of one. It still holds an election, and a change still counts only as a committed entry.

mod store;
#[cfg(test)]
mod tests;

use std::fmt;

use bobbin_protocol::{NodeId, Uuid};
use bytes::Bytes;
use raft::{RawNode, StateRole};
use store::Store;

use crate::{Change, FormatError, Image};

/// A member of the quorum. A node that comes back with another data folder has forgotten its votes, so it is another
/// voter.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Voter {
    pub node: NodeId,
    pub folder_id: Uuid,
}

impl Voter {
    /// Never zero, which `raft` keeps for "nobody".
    fn raft_id(self) -> u64 {
        let [.., a, b, c, d] = self.folder_id.0;
        (1 << 63) | (u64::from(self.node.0 as u32) << 32) | u64::from(u32::from_be_bytes([a, b, c, d]))
    }
}

impl fmt::Display for Voter {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "node {} with folder id {}", self.node, self.folder_id)
    }
}

/// Why a stored log is of no use to this node.
#[derive(Debug, PartialEq, Eq, thiserror::Error)]
pub enum RestoreError {
    #[error(transparent)]
    Format(#[from] FormatError),
    #[error("it belongs to {owner}, and this is {me}")]
    Foreign { owner: Voter, me: Voter },
    #[error("it names {0} voters, and this release runs a quorum of one")]
    Voters(usize),
}

/// Only the leader takes proposals, and only once it has applied all that earlier leaders wrote.
#[derive(Debug, PartialEq, Eq, thiserror::Error)]
#[error("this node does not lead the metadata quorum")]
pub struct NotLeader;

/// An entry that a majority holds on disk, for [`Image::apply`].
#[derive(Debug)]
pub struct Committed {
    pub index: u64,
    pub(crate) records: Bytes,
}

/// The work that the quorum wants done. Hand it back to [`Quorum::finish`].
#[must_use]
pub struct Step {
    /// To be added to the stored log and synced.
    pub persist: Option<Bytes>,
    /// To be applied in order. They need not wait for `persist`.
    pub committed: Vec<Committed>,
    number: u64,
}

/// This node's part in the quorum.
pub struct Quorum {
    raft: RawNode<Store>,
}

impl Quorum {
    /// Starts a new log, with `me` as its one voter. Store a [`Quorum::checkpoint`] before the first step.
    pub fn found(me: Voter) -> (Quorum, Image) {
        let (store, image) = Store::found(vec![me]);
        (Quorum::start(me, store, &image), image)
    }

    /// Resumes from the last [`Quorum::checkpoint`], followed by each [`Step::persist`] since.
    ///
    /// The image is the snapshot's. The steps that follow bring it up to date.
    pub fn restore(me: Voter, stored: &[Bytes]) -> Result<(Quorum, Image), RestoreError> {
        let (store, image) = Store::decode(stored)?;
        match *store.voters() {
            [owner] if owner == me => Ok((Quorum::start(me, store, &image), image)),
            [owner] => Err(RestoreError::Foreign { owner, me }),
            ref voters => Err(RestoreError::Voters(voters.len())),
        }
    }

    fn start(me: Voter, store: Store, image: &Image) -> Quorum {
        let config = raft::Config {
            id: me.raft_id(),
            applied: image.version,
            pre_vote: true,
            check_quorum: true,
            ..raft::Config::default()
        };
        let logger = slog::Logger::root(slog::Discard, slog::o!());
        let mut raft = RawNode::new(&config, store, &logger).expect("the settings and the store are valid");
        // A sole voter has no leader to wait for.
        raft.campaign().expect("a voter may stand for election");
        Quorum { raft }
    }

    /// Offers a change as the next entry, and gives its index.
    pub fn propose(&mut self, change: Change) -> Result<u64, NotLeader> {
        let raft = &self.raft.raft;
        if raft.state != StateRole::Leader || !raft.apply_to_current_term() {
            return Err(NotLeader);
        }
        self.raft.propose(Vec::new(), change.into_bytes()).map_err(|_| NotLeader)?;
        Ok(self.raft.raft.raft_log.last_index())
    }

    /// The next work to do, if there is any.
    pub fn step(&mut self) -> Option<Step> {
        if !self.raft.has_ready() {
            return None;
        }
        let mut ready = self.raft.ready();
        assert!(ready.messages().is_empty() && ready.persisted_messages().is_empty(), "a sole voter has no peers");
        let store = self.raft.mut_store();
        store.update(ready.hs(), ready.entries()).expect("raft extends its log without gaps");
        // A commit index alone is not worth a write: the next one carries it, and an election finds it again.
        let persist = ready.must_sync().then(|| store.encode_update(ready.entries()));
        let committed = ready.take_committed_entries().into_iter();
        let committed = committed.map(|entry| Committed { index: entry.index, records: entry.data }).collect();
        let number = ready.number();
        self.raft.advance_append_async(ready);
        Some(Step { persist, committed, number })
    }

    /// Reports that a step's bytes are durable and its entries applied.
    pub fn finish(&mut self, step: Step) {
        self.raft.on_persist_ready(step.number);
        if let Some(last) = step.committed.last() {
            self.raft.advance_apply_to(last.index);
        }
    }

    /// Forgets the entries that `image` reflects, and gives the writes that may replace all that is stored.
    pub fn checkpoint(&mut self, image: &Image) -> Vec<Bytes> {
        assert_eq!(image.version, self.raft.raft.raft_log.applied, "the image reflects each finished step");
        self.raft.mut_store().checkpoint(image)
    }
}
