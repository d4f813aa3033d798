//! Tallies which shards a connection's records belong to, and says when it would be better off on one of them.
//!
//! The tally is judged in windows, and each move makes the connection's windows four times as long. So a client that
//! stays with one partition for a while and then turns to another soon has windows that span many of its turns.

use std::cell::Cell;

use bobbin_protocol::ShardId;

/// A sticky partitioner turns to another partition after `batch.size` bytes, which is 16 KiB by default.
const FIRST_WINDOW_BYTES: u64 = 1 << 20;
/// Large batches fill a window's bytes too soon to show a pattern.
const FIRST_WINDOW_BATCHES: u64 = 64;
/// Windows grow to 1 GiB. Up to there, a consumer that is given other partitions still follows them.
const MAX_SCALE: u64 = 1024;
const GROWTH: u64 = 4;
/// A connection moves to a shard if no more than one byte in this many belongs to others.
const STRAY_SHARE: u64 = 16;

pub(crate) struct Traffic {
    /// Empty for a connection that never moves.
    bytes_by_shard: Box<[Cell<u64>]>,
    bytes: Cell<u64>,
    batches: Cell<u64>,
    scale: Cell<u64>,
}

impl Traffic {
    pub(super) fn among(shards: u16) -> Traffic {
        let bytes_by_shard = vec![Cell::new(0); if shards > 1 { shards.into() } else { 0 }].into();
        Traffic { bytes_by_shard, bytes: Cell::new(0), batches: Cell::new(0), scale: Cell::new(1) }
    }

    /// Counts what one request has produced to one partition, or fetched from it.
    #[inline]
    pub fn tally(&self, owner: ShardId, bytes: usize) {
        if let Some(owners_bytes) = self.bytes_by_shard.get(owner.index()) {
            owners_bytes.update(|sum| sum + bytes as u64);
            self.bytes.update(|sum| sum + bytes as u64);
            self.batches.update(|count| count + u64::from(bytes > 0));
        }
    }

    /// The shard to move to, if a window has just ended and was nearly all that shard's.
    #[inline]
    pub(super) fn better_shard(&self, here: ShardId) -> Option<ShardId> {
        let scale = self.scale.get();
        let ended =
            self.bytes.get() >= FIRST_WINDOW_BYTES * scale && self.batches.get() >= FIRST_WINDOW_BATCHES * scale;
        if ended { self.judge(here) } else { None }
    }

    #[cold]
    fn judge(&self, here: ShardId) -> Option<ShardId> {
        let all_bytes = self.bytes.take();
        self.batches.set(0);
        let (most_bytes, owner) = self.bytes_by_shard.iter().map(Cell::take).zip((0..).map(ShardId)).max()?;
        if owner == here || all_bytes - most_bytes > all_bytes / STRAY_SHARE {
            return None;
        }
        self.scale.update(|scale| (scale * GROWTH).min(MAX_SCALE));
        Some(owner)
    }

    /// How long the windows have grown, which a connection takes to its next shard.
    pub(super) fn scale(&self) -> u64 {
        self.scale.get()
    }

    pub(super) fn resume(&self, scale: u64) {
        self.scale.set(scale);
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    /// Where a connection that starts on shard 0 of 2 goes, as it sends batches of one size to these shards.
    fn moves(batch_bytes: usize, owners: impl Iterator<Item = u16>) -> Vec<u16> {
        let (traffic, mut here) = (Traffic::among(2), ShardId(0));
        let step = |owner| {
            traffic.tally(ShardId(owner), batch_bytes);
            here = traffic.better_shard(here)?;
            Some(here.0)
        };
        owners.filter_map(step).collect()
    }

    /// Stays with a random shard for `run` batches at a time.
    fn sticky(run: usize) -> impl Iterator<Item = u16> {
        let mut rng = fastrand::Rng::with_seed(7);
        std::iter::repeat_with(move || rng.u16(..2)).flat_map(move |owner| std::iter::repeat_n(owner, run))
    }

    #[test]
    fn a_connection_follows_nearly_all_of_its_bytes() {
        assert_eq!(moves(1000, (0..100_000).map(|at| u16::from(at % 20 != 0))), [1]);
        assert_eq!(moves(1000, (0..100_000).map(|at| u16::from(at % 10 != 0))), [0u16; 0]);
        assert_eq!(moves(1000, (0..100_000).map(|at| u16::from(at < 50_000))), [1, 0]);
    }

    #[test]
    fn a_sticky_partitioner_does_not_move_it() {
        assert_eq!(moves(1 << 20, sticky(1).take(1_000_000)), [0u16; 0]);
        assert_eq!(moves(100, sticky(160).take(1_000_000)), [0u16; 0]);
    }

    #[test]
    fn one_that_sticks_for_whole_windows_moves_it_only_a_few_times() {
        let count = moves(16 << 10, sticky(256).take(1_000_000)).len();
        assert!((1..=4).contains(&count), "{count} moves");
    }
}
