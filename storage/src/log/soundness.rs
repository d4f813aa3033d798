//! What must hold for stored numbers before anything is computed from them. A checksum shows only that they are the ones
//! that were written.

use bobbin_protocol::Offset;

use super::contents::Contents;

/// No position or journal sequence comes near this, and no sum of a few of them overflows.
pub(crate) const COUNTER_MAX: u64 = 1 << 62;

/// Likewise for the count of a log's truncations.
pub(crate) const CUTS_MAX: u32 = 1 << 31;

/// Leaves room after the furthest start that a preface may have.
pub(crate) const OFFSET_MAX: Offset = Offset(3 << 61);

/// Whether a checkpoint's offsets are in order, and its last segment can take appends.
pub(super) fn is_sound(contents: &Contents) -> bool {
    let (first, active) = (&contents.segments[0], contents.active());
    [Offset(0), first.base, contents.start, contents.end, OFFSET_MAX].is_sorted()
        && active.base <= contents.end
        && (active.len == 0) == (active.base == contents.end)
        && !active.is_cleaned
        && contents.committed <= contents.end
        && contents.cuts < CUTS_MAX
}
