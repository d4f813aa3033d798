//! When offsets expire (KIP-211, KIP-496), and when a coordinator looks for those that have.

use std::ops::Bound;
use std::time::Duration;

use bobbin_protocol::Str;

use crate::records::OffsetRecord;

/// The groups and offsets that one step of a sweep looks at: about a millisecond's work if all have expired.
pub(crate) const ENTRIES_PER_SLICE: usize = 2048;
/// Between slices, so that requests and the disk get their turn.
const SLICE_PAUSE: Duration = Duration::from_millis(2);

/// The moment from which a group's offsets age.
#[derive(Clone, Copy)]
pub(crate) enum AgeFrom {
    Commit,
    Emptied { at_ms: i64 },
}

impl AgeFrom {
    /// A commit that gave its own retention time is held to that alone.
    pub fn has_expired(self, record: &OffsetRecord, now_ms: i64, retention_ms: i64) -> bool {
        let since_ms = match self {
            AgeFrom::Commit => record.committed_at_ms,
            AgeFrom::Emptied { at_ms } => at_ms,
        };
        now_ms >= record.expires_at_ms.unwrap_or(since_ms.saturating_add(retention_ms))
    }
}

/// A walk over all groups in order of name, once in each check interval, a slice at a time.
#[derive(Default)]
pub(crate) struct Sweep {
    pub due_at: Duration,
    /// The last group visited, while a walk is under way.
    after: Option<Str>,
}

impl Sweep {
    pub fn starting_in(interval: Duration, now: Duration) -> Sweep {
        Sweep { due_at: now.saturating_add(interval.max(Duration::from_millis(1))), after: None }
    }

    pub fn resuming_after(group: Str, now: Duration) -> Sweep {
        Sweep { due_at: now.saturating_add(SLICE_PAUSE), after: Some(group) }
    }

    /// The names that are left to visit.
    pub fn rest(&self) -> (Bound<Str>, Bound<Str>) {
        (self.after.clone().map_or(Bound::Unbounded, Bound::Excluded), Bound::Unbounded)
    }
}
