//! Group commit: each write takes whatever arrived while the last one was in flight.

use std::rc::Rc;
use std::time::Duration;

use bobbin_protocol::Offset;

use super::format::{Draft, Entry, Kind, Link};
use super::ring::{FILE_MIN_BYTES, FIRST_SEQUENCE};
use super::{Bulk, EXTENT_PAYLOAD_MAX_BYTES, Ending, Journal, Pin, caching};
use crate::cache::Buffers;
use crate::env::{Open, Written};
use crate::error::LogError;
use crate::files::Handle;
use crate::log::{Replica, State, writer};

/// Larger writes gain no bandwidth, and make everyone wait longer.
const WRITE_MAX_BYTES: usize = 2 << 20;

/// A log is taken up only with room for its entries that cannot be split: a name and an extent.
const LOG_ROOM_BYTES: usize = EXTENT_PAYLOAD_MAX_BYTES + (4 << 10);
const FILE_ROOM_BYTES: u64 = 32 << 10;

const _: () = assert!(LOG_ROOM_BYTES as u64 + 4096 <= FILE_ROOM_BYTES && FILE_ROOM_BYTES < FILE_MIN_BYTES);

/// Once the first amount waits in all, logs with the second write straight to their segments. That costs a sync each,
/// so the more the journal is bound by bandwidth, the smaller the piece that is worth it.
const BULK_BYTES: [(u64, u64); 2] = [(2 << 20, 48 << 10), (256 << 10, 128 << 10)];

/// How long written pages wait for a sync, and the last write for a closing one.
const SYNC_AFTER: Duration = Duration::from_millis(100);

/// In page-cache mode a sync starts early at the first amount, and commits wait for it at the second.
const SYNC_AT_BYTES: u64 = 4 << 20;
const UNSYNCED_MAX_BYTES: u64 = 32 << 20;

/// Beyond this fullness checkpoints have fallen behind, and get the whole disk.
const UNPACED_FROM: f64 = 0.7;

/// Beyond this fullness commits slow down, so that producers do not run into a full journal at full speed.
const THROTTLE_FROM: f64 = 0.8;
const THROTTLE_MAX: Duration = Duration::from_millis(4);

pub(super) async fn run(journal: Rc<Journal>) -> Result<(), LogError> {
    let link = Link { generation: journal.generation, sequence: FIRST_SEQUENCE, synced: 0, previous_crc: 0 };
    let mut committer = Committer { journal, link, buffers: Buffers::default(), table: Vec::new(), acks: Vec::new() };
    while let Some(mut file) = committer.next_file().await? {
        while file.len - file.position >= FILE_ROOM_BYTES {
            if !committer.wait_for_work().await {
                return Ok(());
            }
            committer.commit(&mut file).await?;
        }
        committer.journal.ring.borrow_mut().set_filled(None);
        committer.journal.dir.changed.notify();
    }
    Ok(())
}

struct Filling {
    handle: Handle,
    position: u64,
    len: u64,
}

/// What a log may report once the write in flight has finished.
struct Ack {
    log: Rc<Replica>,
    cuts: u32,
    offset: Offset,
}

struct Committer {
    journal: Rc<Journal>,
    /// Of the next write.
    link: Link,
    buffers: Buffers,
    table: Vec<u8>,
    acks: Vec<Ack>,
}

impl Committer {
    /// `None` when it is time to stop.
    async fn next_file(&self) -> Result<Option<Filling>, LogError> {
        let (dir, ring, first_sequence) = (&self.journal.dir, &self.journal.ring, self.link.sequence);
        dir.changed.until(|| (dir.is_stopping() || ring.borrow().has_free_file()).then_some(())).await;
        let file = if dir.is_stopping() { None } else { ring.borrow_mut().begin_file(first_sequence) };
        let Some(file) = file else { return Ok(None) };
        dir.changed.notify();
        let handle = dir.shared.files.open(&file.path(dir), Open::Existing, caching(&dir.shared)).await?;
        Ok(Some(Filling { handle, position: 0, len: file.len }))
    }

    /// False when it is time to stop.
    async fn wait_for_work(&self) -> bool {
        let (dir, syncing) = (&self.journal.dir, &self.journal.syncing);
        let fullness = self.journal.ring.borrow().fullness();
        if fullness > THROTTLE_FROM {
            dir.shared.runtime().sleep(THROTTLE_MAX.mul_f64((fullness - THROTTLE_FROM) / (1.0 - THROTTLE_FROM))).await;
        }
        dir.changed.until(|| (dir.is_stopping() || syncing.borrow().bytes < UNSYNCED_MAX_BYTES).then_some(())).await;
        let has_work = || !dir.touched.borrow().is_empty() || syncing.borrow().closing_write_wanted;
        dir.commit_wanted.until(|| (dir.is_stopping() || has_work()).then_some(())).await;
        !dir.is_stopping()
    }

    async fn commit(&mut self, file: &mut Filling) -> Result<(), LogError> {
        let (journal, shared) = (&*self.journal, &self.journal.dir.shared);
        let (buffer, charge) = self.buffers.take(WRITE_MAX_BYTES);
        let mut group = Group {
            journal,
            draft: Draft::new(buffer, &mut self.table, WRITE_MAX_BYTES.min((file.len - file.position) as usize)),
            acks: &mut self.acks,
            sequence: self.link.sequence,
            now: shared.runtime().now(),
            bulk_from_bytes: bulk_threshold_bytes(journal),
            sync_within: SYNC_AFTER,
            extent_bytes: 0,
        };
        group.gather();
        let Group { draft, sync_within, now, extent_bytes, .. } = group;
        let has_entries = !draft.is_empty();
        if !std::mem::take(&mut journal.syncing.borrow_mut().closing_write_wanted) && !has_entries {
            drop(charge.share(draft.finish(self.link).0));
            return Ok(());
        }
        self.link.synced = journal.syncing.borrow().synced;
        let (buffer, crc) = draft.finish(self.link);
        let size_bytes = buffer.len() as u64;
        let is_fsync = journal.syncs_each_write();
        if journal.ring.borrow().fullness() > UNPACED_FROM || !(is_fsync || sync_within.is_zero()) {
            journal.dir.pacer.lift();
        } else if has_entries {
            journal.dir.pacer.note_commit(now, size_bytes + extent_bytes);
        }
        let written = if is_fsync { Written::Durably } else { Written::ToKernel };
        file.handle.write(file.position, vec![charge.share(buffer)], written).await?;
        shared.count(|stats| stats.journal_write_times.add(shared.runtime().now() - now));
        file.position += size_bytes;
        self.note_written(file, size_bytes, has_entries.then_some(now + sync_within));
        if !is_fsync && sync_within.is_zero() {
            journal.sync().await?;
        }
        self.link.sequence += 1;
        self.link.previous_crc = crc;
        self.acknowledge();
        Ok(())
    }

    /// `sync_due` is `None` for a closing write.
    fn note_written(&self, file: &Filling, size_bytes: u64, mut sync_due: Option<Duration>) {
        let (dir, sequence) = (&self.journal.dir, self.link.sequence);
        self.journal.ring.borrow_mut().set_filled(Some(file.position));
        dir.shared.count(|stats| {
            stats.journal_writes += 1;
            stats.journal_written_bytes += size_bytes;
        });
        let mut syncing = self.journal.syncing.borrow_mut();
        syncing.written = sequence;
        match sync_due {
            Some(_) => syncing.unvouched = Some(sequence),
            None => syncing.unvouched = syncing.unvouched.filter(|&last| last > self.link.synced),
        }
        if self.journal.syncs_each_write() {
            syncing.synced = sequence;
            sync_due = sync_due.filter(|_| syncing.due.is_none());
        } else {
            if !syncing.files.iter().any(|known| Rc::ptr_eq(&known.path, &file.handle.path)) {
                syncing.files.push(file.handle.clone());
            }
            syncing.bytes += size_bytes;
            sync_due = if syncing.bytes >= SYNC_AT_BYTES { Some(Duration::ZERO) } else { sync_due };
        }
        if sync_due.is_some_and(|due| syncing.due.is_none_or(|known| due < known)) {
            syncing.due = sync_due;
            dir.changed.notify();
        }
    }

    fn acknowledge(&mut self) {
        for Ack { log, cuts, offset } in self.acks.drain(..) {
            let mut state = log.state.borrow_mut();
            if state.journal.ending == Ending::InFlight {
                state.journal.ending = Ending::Durable;
                log.dir.changed.notify();
            } else if state.contents.cuts == cuts {
                log.advance_durable(&mut state, offset);
            }
        }
    }
}

fn pending_bytes(state: &State) -> u64 {
    state.contents.end_position() - state.journal.logged
}

fn bulk_threshold_bytes(journal: &Journal) -> u64 {
    let waiting_bytes: u64 = journal.dir.touched.borrow().iter().map(|log| pending_bytes(&log.state.borrow())).sum();
    // A write to the page cache is so quick that only a real backlog is worth a wait for the disk.
    let rules = if journal.syncs_each_write() { &BULK_BYTES } else { &BULK_BYTES[..1] };
    rules.iter().find(|(in_all, _)| waiting_bytes >= *in_all).map_or(u64::MAX, |&(_, each)| each)
}

/// The logs that share one write.
struct Group<'a> {
    journal: &'a Journal,
    draft: Draft<'a>,
    acks: &'a mut Vec<Ack>,
    sequence: u64,
    now: Duration,
    bulk_from_bytes: u64,
    /// Zero if the write must be synced before it is acknowledged.
    sync_within: Duration,
    /// What its extent entries vouch for.
    extent_bytes: u64,
}

impl Group<'_> {
    fn gather(&mut self) {
        while self.draft.room_bytes() >= LOG_ROOM_BYTES {
            let Some(log) = self.journal.dir.touched.borrow_mut().pop_front() else { break };
            let state = &mut *log.state.borrow_mut();
            state.journal.touched = false;
            match state.journal.ending {
                Ending::None if !state.leaving && !state.journal.held => self.take(&log, state),
                Ending::Wanted(kind) => {
                    self.add(&log, state, kind, (0, 0), None);
                    state.journal.ending = Ending::InFlight;
                    self.sync_within = Duration::ZERO;
                    self.acks.push(Ack { log: log.clone(), cuts: state.contents.cuts, offset: state.durable });
                }
                _ => {}
            }
        }
    }

    fn take(&mut self, log: &Rc<Replica>, state: &mut State) {
        let before = state.journal.logged;
        match std::mem::take(&mut state.journal.bulk) {
            Bulk::Off => {}
            Bulk::Wanted => return state.journal.bulk = Bulk::Wanted,
            Bulk::Synced(extent) => {
                self.add(log, state, Kind::Extent, (extent.origin, extent.position), Some(&extent.payload));
                state.journal.logged = extent.position;
                log.shared().count(|stats| stats.bulk_bytes += extent.position - before);
                self.extent_bytes += extent.position - before;
                self.journal.extent_bytes.update(|bytes| bytes + (extent.position - before));
                if self.journal.has_many_extents() {
                    log.dir.changed.notify();
                }
            }
        }
        if pending_bytes(state) >= self.bulk_from_bytes {
            state.journal.bulk = Bulk::Wanted;
        } else {
            self.take_data(log, state);
        }
        if state.journal.logged > before {
            let offset = state.offset_by(state.journal.logged);
            self.apply_flush_settings(state, offset);
            self.acks.push(Ack { log: log.clone(), cuts: state.contents.cuts, offset });
        }
        writer::wake(log, state);
    }

    fn take_data(&mut self, log: &Rc<Replica>, state: &mut State) {
        while pending_bytes(state) > 0 {
            // Retention can leave nothing ahead but the gap before an empty segment.
            if let Some(empty) = state.contents.segment_after(state.journal.logged).filter(|segment| segment.len == 0) {
                state.journal.logged = empty.origin;
                continue;
            }
            self.enrol(log, state);
            let Some(segment) = state.contents.segment_after(state.journal.logged) else { break };
            let from = state.journal.logged.max(segment.origin);
            let to = segment.end().min(from + self.draft.room_bytes() as u64);
            if from == to {
                return log.touch(state);
            }
            self.draft.add(entry(state, Kind::Data, (segment.origin, from)), state.tail.slices(from..to));
            state.journal.logged = to;
        }
    }

    fn add(&mut self, log: &Rc<Replica>, state: &mut State, kind: Kind, place: (u64, u64), payload: Option<&[u8]>) {
        self.enrol(log, state);
        self.draft.add(entry(state, kind, place), payload);
    }

    /// Names the log, and keeps the writes from this one on until the log has had a checkpoint.
    fn enrol(&mut self, log: &Rc<Replica>, state: &mut State) {
        state.journal.last_sequence = self.sequence;
        if !std::mem::replace(&mut state.journal.pinned, true) {
            state.journal.was_named = true;
            let mut name = Vec::new();
            log.identity.encode(&mut name);
            // Twice, since without a name the damage to it could not be laid at any log's door.
            for _ in 0..2 {
                self.draft.add(entry(state, Kind::Name, (0, 0)), [&name[..]]);
            }
            let mut pins = self.journal.pins.borrow_mut();
            pins.push_back(Pin { sequence: self.sequence, since: self.now, log: log.clone() });
            self.journal.ring.borrow_mut().note_busy_logs(pins.len());
            if pins.len() == 1 {
                log.dir.changed.notify();
            }
        }
    }

    fn apply_flush_settings(&mut self, state: &mut State, offset: Offset) {
        if self.journal.syncs_each_write() {
            return;
        }
        state.journal.unflushed_records += (offset - state.durable).max(0);
        if state.journal.unflushed_records >= state.config.flush_messages {
            state.journal.unflushed_records = 0;
            self.sync_within = Duration::ZERO;
        }
        self.sync_within = self.sync_within.min(Duration::from_millis(state.config.flush_ms.max(0) as u64));
    }
}

fn entry(state: &State, kind: Kind, (origin, position): (u64, u64)) -> Entry {
    Entry { kind, cuts: state.contents.cuts, life: state.contents.life, origin, position }
}
