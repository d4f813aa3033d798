//! When a leader's own writes ended, so that a producer's wait can be split between the disk and the followers.
//!
//! Waking each producer at that moment, only to read the clock, would cost far more.

use std::time::Duration;

use bobbin_protocol::Offset;

/// Clients keep five requests in flight, as a rule, so few writes are uncommitted at once.
const REMEMBERED: usize = 8;

/// The durable offset after each of the last writes, and its time. The oldest comes first.
#[derive(Default)]
pub(super) struct Writes([(Offset, Duration); REMEMBERED]);

impl Writes {
    pub fn note(&mut self, durable: Offset, now: Duration, high_watermark: Offset) {
        let [(oldest, _), .., (newest, _)] = &mut self.0;
        if durable <= *newest {
            return;
        }
        if *oldest > high_watermark {
            // The followers are far behind the disk, so the wait for later records is laid at their door.
            *newest = durable;
        } else {
            self.0.copy_within(1.., 0);
            self.0[REMEMBERED - 1] = (durable, now);
        }
    }

    /// When all below `end` had been written, if it has.
    pub fn time_of(&self, end: Offset) -> Option<Duration> {
        self.0.iter().find(|(durable, _)| *durable >= end).map(|(_, time)| *time)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn an_uncommitted_write_keeps_its_time_however_many_follow() {
        let mut writes = Writes::default();
        for n in 1..=100 {
            writes.note(Offset(n * 10), Duration::from_secs(n as u64), Offset((n * 10 - 10).min(500)));
        }
        let second = |end| writes.time_of(Offset(end)).map(|time| time.as_secs());
        assert_eq!([501, 510, 511, 1000, 1001].map(second), [Some(51), Some(51), Some(52), Some(58), None]);
    }
}
