//! When offsets expire (KIP-211, KIP-496), and when a coordinator looks for those that have.

use std::time::Duration;

use bobbin_protocol::Str;

use crate::groups::Groups;
use crate::outbox::Now;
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

    /// Visits the next slice of groups, and sets when to go on.
    pub fn advance(&mut self, now: Now, groups: &mut Groups) {
        let mut entries = 0;
        while let Some(group) = groups.first_after(self.after.as_deref()) {
            if entries >= ENTRIES_PER_SLICE {
                self.due_at = now.monotonic.saturating_add(SLICE_PAUSE);
                return;
            }
            entries += 1 + group.offsets.len();
            let id = group.id.clone();
            expire_offsets(now, groups, &id);
            self.after = Some(id);
        }
        *self = Sweep::starting_in(groups.config.retention_check_interval, now.monotonic);
    }
}

/// A group goes with its last offset, unless it has members or has just handed out an id to one.
fn expire_offsets(now: Now, groups: &mut Groups, id: &str) {
    let is_spent = groups.step(now, id, |step, membership, offsets| {
        let Some(age_from) = membership.offsets_age_from() else { return false };
        let retention_ms = step.config.offsets_retention_ms;
        offsets.delete_where(step, |topic, slot| {
            let is_old = |record| age_from.has_expired(record, now.wall_clock_ms, retention_ms);
            !slot.is_unstable() && slot.committed().is_some_and(is_old) && !membership.is_subscribed_to(topic)
        });
        let is_spent = offsets.is_empty() && membership.is_idle();
        if is_spent {
            // If it does not fit, the group comes back at the next load with nothing in it, and expires again.
            let _ = membership.erase(step);
        }
        is_spent
    });
    if is_spent.is_some_and(|held| held.reply) {
        groups.remove(id);
    }
}
