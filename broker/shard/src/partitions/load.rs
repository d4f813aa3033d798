//! How many record bytes go into and out of each partition, and of all together.

use std::cell::Cell;
use std::time::Duration;

/// A rate is taken over at least this long, so that frequent scrapes, or two scrapers, see a steady figure.
const WINDOW: Duration = Duration::from_secs(10);

/// One shard's totals.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub struct Flow {
    /// By clients, into the partitions that the shard leads. A repeated batch does not count.
    pub produced_records: u64,
    pub produced_bytes: u64,
    /// By the shard's clients, from any partition.
    pub fetched_bytes: u64,
}

/// The bytes that have passed through one partition in one direction. Only a census does more than add.
#[derive(Default)]
pub(crate) struct Odometer {
    bytes: Cell<u64>,
    /// The readings at the times in the shard's [`Window`].
    marks: Cell<[u64; 2]>,
}

/// When the shard's odometers were last marked, and the time before that.
#[derive(Default)]
pub(super) struct Window(Cell<[Duration; 2]>);

/// How one census reads the odometers.
#[derive(Clone, Copy)]
pub(super) struct Reading {
    span: Duration,
    marks_anew: bool,
}

impl Window {
    pub fn reading(&self, now: Duration) -> Reading {
        let [_, last] = self.0.get();
        let marks_anew = now >= last + WINDOW;
        if marks_anew {
            self.0.set([last, now]);
        }
        Reading { span: now.saturating_sub(self.0.get()[0]), marks_anew }
    }
}

impl Odometer {
    #[inline]
    pub fn add(&self, bytes: usize) {
        self.bytes.update(|total| total + bytes as u64);
    }

    /// For bytes that were read, and are now read again instead of being sent.
    pub fn take_back(&self, bytes: usize) {
        self.bytes.update(|total| total.saturating_sub(bytes as u64));
    }

    pub(super) fn bytes_per_second(&self, reading: Reading) -> f64 {
        if reading.marks_anew {
            self.marks.update(|[_, last]| [last, self.bytes.get()]);
        }
        self.bytes.get().saturating_sub(self.marks.get()[0]) as f64 / reading.span.as_secs_f64().max(1.0)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_rate_is_the_same_however_often_it_is_read_and_ends_with_its_traffic() {
        for interval in [1, 5, 15, 60] {
            let (window, odometer) = (Window::default(), Odometer::default());
            let mut rates = (interval..=600).step_by(interval as usize).map(|second| {
                odometer.add(if second <= 300 { 100 * interval as usize } else { 0 });
                (second, odometer.bytes_per_second(window.reading(Duration::from_secs(second))))
            });
            assert!(rates.all(|(second, rate)| match second {
                ..=300 => rate == 100.0,
                301..=320 => rate < 100.0,
                _ => rate == 0.0,
            }));
        }
    }
}
