//! Where a shard's time goes, worked out from the clock readings that its loop takes anyway.

use std::cell::Cell;
use std::time::Duration;

/// Tasks yield within a fraction of a millisecond, so a shard that takes this long has a slow task or has lost its CPU.
const STALL: Duration = Duration::from_millis(10);

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub struct Usage {
    /// Time in the calls that were allowed to sleep.
    pub idle: Duration,
    /// All other time but that spent in busy polling.
    pub busy: Duration,
    /// Times that the shard was awake for [`STALL`] or more without a look at its ring.
    pub stalls: u64,
    pub stalled: Duration,
}

/// What the shard did in one turn of its ring.
#[derive(Clone, Copy, PartialEq, Eq)]
pub(super) enum Turn {
    Slept,
    /// It had had nothing to do since the last, and has nothing now.
    Spun,
    Submitted,
}

pub(super) struct Timesheet {
    usage: Cell<Usage>,
    turned_at: Cell<Duration>,
}

impl Timesheet {
    pub fn new(now: Duration) -> Timesheet {
        Timesheet { usage: Cell::default(), turned_at: now.into() }
    }

    pub fn usage(&self) -> Usage {
        self.usage.get()
    }

    /// When the last turn ended.
    pub fn turned_at(&self) -> Duration {
        self.turned_at.get()
    }

    /// Notes a turn, and the tasks' time that led up to it.
    pub fn note(&self, turn: Turn, began: Duration, ended: Duration) {
        let mut usage = self.usage.get();
        let awake_until = if turn == Turn::Slept { began } else { ended };
        let awake = awake_until - self.turned_at.replace(ended);
        usage.idle += ended - awake_until;
        if turn != Turn::Spun {
            usage.busy += awake;
        }
        if awake >= STALL {
            usage.stalls += 1;
            usage.stalled += awake;
        }
        self.usage.set(usage);
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn sleeping_and_spinning_are_not_work_and_only_time_awake_can_be_a_stall() {
        let ms = Duration::from_millis;
        let timesheet = Timesheet::new(ms(0));
        timesheet.note(Turn::Slept, ms(2), ms(500));
        timesheet.note(Turn::Spun, ms(501), ms(502));
        timesheet.note(Turn::Submitted, ms(531), ms(532));
        assert_eq!(timesheet.usage(), Usage { idle: ms(498), busy: ms(32), stalls: 1, stalled: ms(30) });
    }
}
