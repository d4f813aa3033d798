//! When each of one connection's records is due. It never looks at what the broker does.

use super::clock::{Nanos, SECOND};

#[derive(Clone, Copy, Debug)]
pub struct Schedule {
    first_due: Nanos,
    interval_nanos: f64,
}

impl Schedule {
    /// `phase`, from 0 to 1, delays it by part of an interval, so that connections do not all send at once.
    pub fn new(start: Nanos, records_per_second: f64, phase: f64) -> Schedule {
        let interval_nanos = SECOND as f64 / records_per_second;
        Schedule { first_due: start.saturating_add((interval_nanos * phase) as Nanos), interval_nanos }
    }

    #[inline]
    pub fn due(&self, record: u64) -> Nanos {
        self.first_due.saturating_add((record as f64 * self.interval_nanos) as Nanos)
    }

    /// How many records are due at or before `now`.
    pub fn count_due(&self, now: Nanos) -> u64 {
        let Some(elapsed) = now.checked_sub(self.first_due) else { return 0 };
        // The division and `due` round differently, and `due` has the last word.
        let mut count = (elapsed as f64 / self.interval_nanos) as u64;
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
        let schedule = Schedule::new(1_800_000_000 * SECOND, 7_777.0, 0.5);
        for record in (0..100_000_000).step_by(99_991) {
            assert_eq!(schedule.count_due(schedule.due(record)), record + 1);
            assert_eq!(schedule.count_due(schedule.due(record) - 1), record);
        }
        assert_eq!(schedule.count_due(1_800_000_010 * SECOND), 77_770);
    }
}
