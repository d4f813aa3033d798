//! When each of one connection's records is due. It never looks at what the broker does.

use super::clock::{Nanos, SECOND};

#[derive(Clone, Copy, Debug)]
pub struct Schedule {
    start: Nanos,
    interval_nanos: f64,
    phase: f64,
    tick: Nanos,
}

impl Schedule {
    /// `phase`, from 0 to 1, delays it by part of an interval, so that connections do not all send at once. With a
    /// `tick`, all the records of one are due at its start.
    pub fn new(start: Nanos, records_per_second: f64, phase: f64, tick: Nanos) -> Schedule {
        Schedule { start, interval_nanos: SECOND as f64 / records_per_second, phase, tick: tick.max(1) }
    }

    #[inline]
    pub fn due(&self, record: u64) -> Nanos {
        let after = ((record as f64 + self.phase) * self.interval_nanos) as Nanos;
        self.start.saturating_add(after - after % self.tick)
    }

    /// How many records are due at or before `now`.
    pub fn count_due(&self, now: Nanos) -> u64 {
        let Some(elapsed) = now.checked_sub(self.start) else { return 0 };
        let end_of_tick = elapsed - elapsed % self.tick + (self.tick - 1);
        // The division and `due` round differently, and `due` has the last word.
        let mut count = (end_of_tick as f64 / self.interval_nanos - self.phase) as u64;
        while self.due(count) <= now {
            count += 1;
        }
        count
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_record_counts_from_the_moment_that_it_is_due() {
        let schedule = Schedule::new(1_800_000_000 * SECOND, 7_777.0, 0.5, 0);
        for record in (0..100_000_000).step_by(99_991) {
            assert_eq!(schedule.count_due(schedule.due(record)), record + 1);
            assert_eq!(schedule.count_due(schedule.due(record) - 1), record);
        }
        assert_eq!(schedule.count_due(1_800_000_010 * SECOND), 77_770);
    }

    #[test]
    fn a_tick_s_records_are_due_together_at_the_same_rate() {
        let schedule = Schedule::new(SECOND, 2_500.0, 0.25, 1_000_000);
        let due_ms: Vec<_> = (0..6).map(|record| (schedule.due(record) - SECOND) as f64 / 1e6).collect();
        assert_eq!(due_ms, [0.0, 0.0, 0.0, 1.0, 1.0, 2.0]);
        assert_eq!([0, 999_999, 1_000_000].map(|after| schedule.count_due(SECOND + after)), [3, 3, 5]);
        assert_eq!(schedule.count_due(11 * SECOND - 1), 25_000);
    }
}
