//! The Raft log in memory, and the bytes that restore it.
//!
//! ```text
//! stored   = snapshot, update*
//! snapshot = SnapshotV1, the records that rebuild the image
//! update   = EntryV1*, HardStateV1
//! ```
//!
//! An entry replaces any earlier one with its index, and all after that. The `raft` crate's protobuf is never stored.

use bobbin_protocol::{NodeId, Uuid};
use bytes::Bytes;
use raft::eraftpb::{ConfState, Entry, HardState, Snapshot};
use raft::{GetEntriesContext, RaftState, StorageError};
use rkyv::{Archive, Deserialize, Serialize};

use super::Voter;
use crate::codec::{Item, Tag, put};
use crate::{Change, FormatError, Image, record};

/// A log starts after a snapshot at this index and term, so that a voter that joins later is always sent a snapshot
/// and learns the founding voters from it.
const FOUNDING: u64 = 1;

/// No real index or term comes near this, and below it nothing that `raft` adds can overflow.
const MAX_COUNTER: u64 = 1 << 62;

#[derive(Archive, Serialize, Deserialize)]
struct SnapshotV1 {
    index: u64,
    term: u64,
    voters: Vec<VoterV1>,
}

#[derive(Archive, Serialize, Deserialize)]
struct VoterV1 {
    node: i32,
    folder_id: [u8; 16],
}

#[derive(Archive, Serialize, Deserialize)]
struct HardStateV1 {
    term: u64,
    vote: u64,
    commit: u64,
}

#[derive(Archive, Serialize, Deserialize)]
struct EntryV1 {
    index: u64,
    term: u64,
    records: Vec<u8>,
}

pub(super) struct Store {
    voters: Vec<Voter>,
    snapshot_index: u64,
    snapshot_term: u64,
    snapshot_records: Bytes,
    state: HardState,
    /// Those after the snapshot.
    entries: Vec<Entry>,
}

impl Store {
    pub fn found(voters: Vec<Voter>) -> (Store, Image) {
        Store::from_snapshot(voters, FOUNDING, FOUNDING, Bytes::new()).expect("no records make an empty image")
    }

    fn from_snapshot(voters: Vec<Voter>, index: u64, term: u64, records: Bytes) -> Result<(Store, Image), FormatError> {
        let mut image = Image::default();
        record::replay(&mut image, &records)?;
        image.version = index;
        let store = Store {
            voters,
            snapshot_index: index,
            snapshot_term: term,
            snapshot_records: records,
            state: HardState { term, commit: index, ..HardState::default() },
            entries: Vec::new(),
        };
        Ok((store, image))
    }

    /// Refuses whatever would trip one of the `raft` crate's assertions.
    pub fn decode(stored: &[Bytes]) -> Result<(Store, Image), FormatError> {
        let (snapshot, updates) = stored.split_first().ok_or(FormatError::Inconsistent("there is no snapshot"))?;
        let mut records = &snapshot[..];
        let SnapshotV1 { index, term, voters } = match Item::take(&mut records)? {
            item if item.tag == Tag::SNAPSHOT => item.read()?,
            item => return Err(item.tag.unknown()),
        };
        if ![index, term].iter().all(|counter| (FOUNDING..MAX_COUNTER).contains(counter)) {
            return Err(FormatError::Malformed);
        }
        let voters = voters.iter().map(|voter| Voter { node: NodeId(voter.node), folder_id: Uuid(voter.folder_id) });
        let (mut store, image) = Store::from_snapshot(voters.collect(), index, term, snapshot.slice_ref(records))?;
        updates.iter().try_for_each(|update| store.decode_update(update))?;
        store.check_state()?;
        Ok((store, image))
    }

    fn decode_update(&mut self, mut update: &[u8]) -> Result<(), FormatError> {
        while !update.is_empty() {
            let item = Item::take(&mut update)?;
            match item.tag {
                Tag::ENTRY => {
                    let EntryV1 { index, term, records } = item.read()?;
                    self.push(Entry { index, term, data: records.into(), ..Entry::default() })?;
                }
                Tag::HARD_STATE => {
                    let HardStateV1 { term, vote, commit } = item.read()?;
                    self.state = HardState { term, vote, commit, ..HardState::default() };
                }
                other => return Err(other.unknown()),
            }
        }
        Ok(())
    }

    fn check_state(&self) -> Result<(), FormatError> {
        let terms = self.entries.iter().map(|entry| entry.term);
        if ![self.snapshot_term].into_iter().chain(terms).chain([self.state.term, MAX_COUNTER]).is_sorted() {
            return Err(FormatError::Inconsistent("a term goes back"));
        }
        if !(self.snapshot_index..=self.last()).contains(&self.state.commit) {
            return Err(FormatError::Inconsistent("a committed entry is missing"));
        }
        Ok(())
    }

    pub fn voters(&self) -> &[Voter] {
        &self.voters
    }

    pub fn update(&mut self, state: Option<&HardState>, entries: &[Entry]) -> Result<(), FormatError> {
        if let Some(state) = state {
            self.state = state.clone();
        }
        entries.iter().try_for_each(|entry| self.push(entry.clone()))
    }

    fn push(&mut self, entry: Entry) -> Result<(), FormatError> {
        if entry.index <= self.snapshot_index || entry.index > self.last() + 1 {
            return Err(FormatError::Inconsistent("an entry is out of order"));
        }
        self.entries.truncate(self.position(entry.index));
        self.entries.push(entry);
        Ok(())
    }

    pub fn encode_update(&self, entries: &[Entry]) -> Bytes {
        let mut out = Vec::new();
        for entry in entries {
            put(&mut out, Tag::ENTRY, &EntryV1 { index: entry.index, term: entry.term, records: entry.data.to_vec() });
        }
        let HardState { term, vote, commit, .. } = self.state;
        put(&mut out, Tag::HARD_STATE, &HardStateV1 { term, vote, commit });
        out.into()
    }

    /// Makes `image` the snapshot, and gives the snapshot and one update with all that follows it.
    pub fn checkpoint(&mut self, image: &Image) -> Vec<Bytes> {
        if let Some(last) = self.entries.drain(..(image.version - self.snapshot_index) as usize).next_back() {
            (self.snapshot_index, self.snapshot_term) = (last.index, last.term);
        }
        let voters = self.voters.iter().map(|voter| VoterV1 { node: voter.node.0, folder_id: voter.folder_id.0 });
        let head = SnapshotV1 { index: self.snapshot_index, term: self.snapshot_term, voters: voters.collect() };
        let mut snapshot = Vec::new();
        put(&mut snapshot, Tag::SNAPSHOT, &head);
        let head_bytes = snapshot.len();
        snapshot.append(&mut Change::rebuilding(image).into_bytes());
        let snapshot = Bytes::from(snapshot);
        self.snapshot_records = snapshot.slice(head_bytes..);
        vec![snapshot, self.encode_update(&self.entries)]
    }

    fn last(&self) -> u64 {
        self.snapshot_index + self.entries.len() as u64
    }

    /// Where in `entries` an index after the snapshot's belongs.
    fn position(&self, index: u64) -> usize {
        (index - self.snapshot_index - 1) as usize
    }

    fn conf_state(&self) -> ConfState {
        ConfState { voters: self.voters.iter().map(|voter| voter.raft_id()).collect(), ..ConfState::default() }
    }
}

impl raft::Storage for Store {
    fn initial_state(&self) -> raft::Result<RaftState> {
        Ok(RaftState::new(self.state.clone(), self.conf_state()))
    }

    fn entries(
        &self,
        low: u64,
        high: u64,
        max_bytes: impl Into<Option<u64>>,
        _: GetEntriesContext,
    ) -> raft::Result<Vec<Entry>> {
        if low <= self.snapshot_index {
            return Err(StorageError::Compacted.into());
        }
        let wanted = self.entries.get(self.position(low)..self.position(high));
        let mut entries = wanted.ok_or(StorageError::Unavailable)?.to_vec();
        raft::util::limit_size(&mut entries, max_bytes.into());
        Ok(entries)
    }

    fn term(&self, index: u64) -> raft::Result<u64> {
        match index.checked_sub(self.snapshot_index) {
            None => Err(StorageError::Compacted.into()),
            Some(0) => Ok(self.snapshot_term),
            Some(_) => Ok(self.entries.get(self.position(index)).ok_or(StorageError::Unavailable)?.term),
        }
    }

    fn first_index(&self) -> raft::Result<u64> {
        Ok(self.snapshot_index + 1)
    }

    fn last_index(&self) -> raft::Result<u64> {
        Ok(self.last())
    }

    fn snapshot(&self, least_index: u64, _to: u64) -> raft::Result<Snapshot> {
        if self.snapshot_index < least_index {
            return Err(StorageError::SnapshotTemporarilyUnavailable.into());
        }
        let mut snapshot = Snapshot { data: self.snapshot_records.clone(), ..Snapshot::default() };
        let metadata = snapshot.mut_metadata();
        (metadata.index, metadata.term) = (self.snapshot_index, self.snapshot_term);
        metadata.set_conf_state(self.conf_state());
        Ok(snapshot)
    }
}
