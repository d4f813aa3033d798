//! Finds records that a subscription missed, read twice or read out of order.

use std::collections::BTreeMap;

use rustc_hash::FxHashMap;

use crate::outcome::Check;

/// Beyond this many gaps and writers in one partition, the run has failed anyway or the records are not ours.
const MAX_GAPS: usize = 10_000;
const MAX_WRITERS: usize = 100_000;

/// Which records of a topic are checked.
#[derive(Clone, Copy, Debug)]
pub enum Writers {
    /// Those of one run, whose ids wrap around. Each starts at sequence zero.
    Run { first: u32, count: u32 },
    /// All, each from wherever the partition now starts.
    Any,
}

/// What one subscription has read of one partition.
#[derive(Default)]
pub struct Checker {
    /// By writer.
    next_sequences: FxHashMap<u32, u64>,
    /// The sequences that were skipped and have not come since, from a writer and a start to an end.
    gaps: BTreeMap<(u32, u64), u64>,
}

impl Writers {
    pub fn contains(self, writer: u32) -> bool {
        match self {
            Writers::Run { first, count } => writer.wrapping_sub(first) < count,
            Writers::Any => true,
        }
    }
}

impl Checker {
    /// Takes `count` records of one writer with consecutive sequences. `check.lost` counts the gaps still open.
    pub fn read(&mut self, writers: Writers, writer: u32, sequence: u64, count: u64, check: &mut Check) {
        if self.next_sequences.len() >= MAX_WRITERS && !self.next_sequences.contains_key(&writer) {
            return;
        }
        let first = if matches!(writers, Writers::Any) { sequence } else { 0 };
        let next = self.next_sequences.entry(writer).or_insert(first);
        let (expected, end) = (*next, sequence.saturating_add(count));
        *next = expected.max(end);
        check.checked += count;
        if sequence > expected {
            check.lost = check.lost.saturating_add(sequence - expected);
            self.remember_gap(writer, expected, sequence);
        }
        for behind in sequence..end.min(expected) {
            if self.close_gap(writer, behind) {
                check.lost = check.lost.saturating_sub(1);
                check.out_of_order += 1;
            } else {
                check.doubled += 1;
            }
        }
    }

    fn remember_gap(&mut self, writer: u32, start: u64, end: u64) {
        if start < end && self.gaps.len() < MAX_GAPS {
            self.gaps.insert((writer, start), end);
        }
    }

    fn close_gap(&mut self, writer: u32, sequence: u64) -> bool {
        let gap = self.gaps.range((writer, 0)..=(writer, sequence)).next_back();
        let Some((&(_, start), &end)) = gap.filter(|&(_, &end)| sequence < end) else { return false };
        self.gaps.remove(&(writer, start));
        self.remember_gap(writer, start, sequence);
        self.remember_gap(writer, sequence + 1, end);
        true
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    /// Lost, doubled and out of order, after reading these runs of (writer, sequence, count) out of `written` records.
    fn faults(writers: Writers, written: u64, runs: &[(u32, u64, u64)]) -> (u64, u64, u64) {
        let (mut checker, mut check) = (Checker::default(), Check::default());
        runs.iter().for_each(|&(writer, sequence, count)| checker.read(writers, writer, sequence, count, &mut check));
        check.expect(written);
        (check.lost, check.doubled, check.out_of_order)
    }

    const RUN: Writers = Writers::Run { first: 1, count: 2 };

    #[test]
    fn writers_may_interleave() {
        assert_eq!(faults(RUN, 12, &[(1, 0, 3), (2, 0, 4), (1, 3, 3), (2, 4, 2)]), (0, 0, 0));
    }

    #[test]
    fn loss_is_found_at_the_start_in_the_middle_and_at_the_end() {
        assert_eq!(faults(RUN, 10, &[(1, 2, 8)]), (2, 0, 0));
        assert_eq!(faults(RUN, 10, &[(1, 0, 3), (1, 6, 4)]), (3, 0, 0));
        assert_eq!(faults(RUN, 10, &[(1, 0, 9)]), (1, 0, 0));
    }

    #[test]
    fn a_double_does_not_hide_a_loss() {
        assert_eq!(faults(RUN, 10, &[(1, 0, 5), (1, 3, 7)]), (0, 2, 0));
        assert_eq!(faults(RUN, 10, &[(1, 0, 8), (1, 6, 2)]), (2, 2, 0));
    }

    #[test]
    fn a_late_record_is_out_of_order_once_and_then_a_double() {
        assert_eq!(faults(RUN, 10, &[(1, 0, 2), (1, 5, 5), (1, 3, 1), (1, 2, 1), (1, 4, 1)]), (0, 0, 3));
        assert_eq!(faults(RUN, 3, &[(1, 1, 2), (1, 0, 1), (1, 0, 1)]), (0, 1, 1));
    }

    #[test]
    fn an_old_topic_may_have_lost_its_start_to_retention() {
        assert_eq!(faults(Writers::Any, 8, &[(9, 500, 4), (9, 504, 4)]), (0, 0, 0));
        assert_eq!(faults(Writers::Any, 8, &[(9, 500, 4), (9, 505, 4)]), (1, 0, 0));
    }
}
