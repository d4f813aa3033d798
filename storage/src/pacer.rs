//! Keeps other disk work from queueing in front of the journal.
//!
//! A disk serves what it is given in about the order given, so a commit behind 512 KiB of segment bytes waits for all
//! of them. While the journal is in use, other reads and writes therefore go out in pieces, with only a *window* of
//! bytes in flight. The window follows the size of the journal's writes. Those grow with the load, and with any delay,
//! so segment writes always keep up; and at a load where bandwidth is what counts, the window is no limit.

use std::cell::Cell;
use std::time::Duration;

use bytes::Bytes;

use crate::dir::Dir;
use crate::env::{AlignedBuf, Signal, Written};
use crate::error::LogError;
use crate::files::{Handle, block_start};
use crate::permits::Permits;

/// About as long on the disk as a commit takes.
const WINDOW_MIN_BYTES: u64 = 64 << 10;

/// Each byte in the journal is written once more to its segment, and perhaps again by the cleaner.
const WINDOW_PER_COMMIT_BYTE: u64 = 4;

/// A disk reads this much more than it writes in the same time.
const READ_FACTOR: u64 = 4;

/// A journal that has had no write for this long has no producers to protect.
const IDLE_AFTER: Duration = Duration::from_millis(50);

pub(crate) struct Pacer {
    /// A moving average.
    commit_bytes: Cell<u64>,
    /// There is no limit from this time on.
    active_until: Cell<Duration>,
    /// Apart, since a write may wait for disk space for as long as it takes.
    reads: Lane,
    writes: Lane,
    /// One file at a time gives its blocks back.
    pub shrinking: Permits,
}

impl Default for Pacer {
    fn default() -> Pacer {
        let (commit_bytes, active_until, reads, writes) = Default::default();
        Pacer { commit_bytes, active_until, reads, writes, shrinking: Permits::new(1) }
    }
}

impl Pacer {
    /// Notes a commit that producers waited for, with the bytes that it made durable.
    pub fn note_commit(&self, now: Duration, bytes: u64) {
        self.commit_bytes.update(|average| average - average / 8 + bytes / 8);
        self.active_until.set(now + IDLE_AFTER);
    }

    /// Lifts the limit until the next commit.
    pub fn lift(&self) {
        self.active_until.set(Duration::ZERO);
    }
}

struct Lane {
    turn: Permits,
    in_flight_bytes: Cell<u64>,
    freed: Signal,
}

impl Default for Lane {
    fn default() -> Lane {
        Lane { turn: Permits::new(1), in_flight_bytes: Cell::new(0), freed: Signal::default() }
    }
}

/// The right to have one piece of `bytes` in flight. Others wait for it, so its holder must be a task of its own.
struct Pass<'a> {
    lane: &'a Lane,
    bytes: u64,
}

impl Lane {
    async fn enter(&self, dir: &Dir, wanted_bytes: u64, factor: u64) -> Pass<'_> {
        let _turn = self.turn.take().await;
        let try_enter = || {
            let window_bytes = window_bytes(dir).map_or(u64::MAX, |bytes| bytes * factor);
            let bytes = wanted_bytes.min(window_bytes);
            (self.in_flight_bytes.get() + bytes <= window_bytes).then_some(bytes)
        };
        loop {
            if let Some(bytes) = try_enter() {
                self.in_flight_bytes.update(|in_flight| in_flight + bytes);
                return Pass { lane: self, bytes };
            }
            dir.shared.wait(&self.freed, dir.pacer.active_until.get(), || try_enter().is_some()).await;
        }
    }
}

impl Drop for Pass<'_> {
    fn drop(&mut self) {
        self.lane.in_flight_bytes.update(|in_flight| in_flight - self.bytes);
        self.lane.freed.notify();
    }
}

/// `None` for no limit: nobody would gain by one, or producers are about to wait for this very work.
pub(crate) fn window_bytes(dir: &Dir) -> Option<u64> {
    let (pacer, shared) = (&dir.pacer, &dir.shared);
    let is_active = shared.runtime().now() < pacer.active_until.get();
    let is_pressed = shared.memory.is_tight() || dir.room.is_stalled();
    (is_active && !is_pressed)
        .then(|| block_start(pacer.commit_bytes.get() * WINDOW_PER_COMMIT_BYTE).max(WINDOW_MIN_BYTES))
}

/// How many checkpoints should run together, at most `most`. Each has one small write or sync in flight.
pub(crate) fn checkpoints_at_once(dir: &Dir, most: usize) -> usize {
    window_bytes(dir).map_or(most, |bytes| most.min((bytes / WINDOW_MIN_BYTES) as usize))
}

/// Writes whole blocks that no producer is waiting for.
pub(crate) async fn write(dir: &Dir, file: &Handle, mut position: u64, mut parts: Vec<Bytes>) -> Result<(), LogError> {
    while !parts.is_empty() {
        let pass = dir.pacer.writes.enter(dir, parts.iter().map(|part| part.len() as u64).sum(), 1).await;
        let rest = split_off(&mut parts, pass.bytes as usize);
        file.write(position, std::mem::replace(&mut parts, rest), Written::ToKernel).await?;
        position += pass.bytes;
    }
    Ok(())
}

/// Fills the empty `buffer` with `len` bytes of whole blocks, or with fewer where the file ends.
pub(crate) async fn read(
    dir: &Dir,
    file: &Handle,
    position: u64,
    len: usize,
    mut buffer: AlignedBuf,
) -> Result<AlignedBuf, LogError> {
    while buffer.len() < len {
        let (filled, pass) = (buffer.len(), dir.pacer.reads.enter(dir, (len - buffer.len()) as u64, READ_FACTOR).await);
        buffer = file.read_more(position + filled as u64, pass.bytes as usize, buffer).await?;
        if buffer.len() < filled + pass.bytes as usize {
            break;
        }
    }
    Ok(buffer)
}

/// Leaves the first `bytes` in `parts`, and gives the rest.
fn split_off(parts: &mut Vec<Bytes>, mut bytes: usize) -> Vec<Bytes> {
    let mut whole = 0;
    while let Some(left) = parts.get(whole).and_then(|part| bytes.checked_sub(part.len())) {
        (whole, bytes) = (whole + 1, left);
    }
    let mut rest = parts.split_off(whole);
    parts.extend(rest.first_mut().filter(|_| bytes > 0).map(|part| part.split_to(bytes)));
    rest
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn parts_are_split_at_any_byte() {
        for at in 0..=7 {
            let mut parts = ["ab", "c", "def"].map(Bytes::from).to_vec();
            let rest = split_off(&mut parts, at);
            assert_eq!((&parts.concat()[..], &rest.concat()[..]), b"abcdef".split_at(at.min(6)));
            assert!(parts.iter().chain(&rest).all(|part| !part.is_empty()));
        }
    }
}
