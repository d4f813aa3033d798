//! Gives each place in the code that logs an allowance of lines, so that a flood of one kind hides no other.

use std::collections::HashMap;
use std::sync::atomic::{AtomicU64, Ordering};
use std::sync::{Mutex, PoisonError, RwLock};
use std::time::{Duration, Instant};

use bobbin_broker::LogLevels;
use tracing::callsite::Identifier;
use tracing::{Event, Metadata};

use super::line::Line;

/// Lines of one kind at once: all that a failover does to a node of a few hundred partitions.
const BURST_LINES: u32 = 500;
/// After that there is one this often.
pub(super) const LINE_INTERVAL: Duration = Duration::from_millis(200);

pub(super) struct Limits {
    started: Instant,
    /// Written only when a place first logs and when a level changes, so a shard does not wait for it.
    sites: RwLock<HashMap<Identifier, Site>>,
}

struct Site {
    metadata: &'static Metadata<'static>,
    is_limited: bool,
    allowance: Allowance,
    left_out: AtomicU64,
    /// The message of the first line that was left out since the last report.
    example: Mutex<String>,
}

impl Limits {
    pub fn new() -> Limits {
        Limits { started: Instant::now(), sites: RwLock::default() }
    }

    /// Call it again when the levels change.
    pub fn register(&self, metadata: &'static Metadata<'static>) {
        let is_limited = LogLevels::is_limited(metadata.target());
        let mut sites = self.sites.write().unwrap_or_else(PoisonError::into_inner);
        let site = sites.entry(metadata.callsite()).or_insert_with(|| {
            let (allowance, left_out, example) = Default::default();
            Site { metadata, is_limited, allowance, left_out, example }
        });
        site.is_limited = is_limited;
    }

    /// Whether to write the event. If not, it is counted.
    pub fn admit(&self, event: &Event) -> bool {
        let sites = self.sites.read().unwrap_or_else(PoisonError::into_inner);
        let Some(site) = sites.get(&event.metadata().callsite()).filter(|site| site.is_limited) else { return true };
        if site.allowance.spend(self.started.elapsed()) {
            return true;
        }
        if site.left_out.load(Ordering::Relaxed) == 0
            && let Ok(mut example) = site.example.try_lock()
        {
            *example = Line::of(event).message;
        }
        site.left_out.fetch_add(1, Ordering::Relaxed);
        false
    }

    /// One line for each kind that has been left out since the last call.
    pub fn take_reports(&self) -> Vec<Line> {
        self.sites.read().unwrap_or_else(PoisonError::into_inner).values().filter_map(Site::take_report).collect()
    }
}

impl Site {
    fn take_report(&self) -> Option<Line> {
        let count = Some(self.left_out.swap(0, Ordering::Relaxed)).filter(|count| *count > 0)?;
        let example = self.example.lock().unwrap_or_else(PoisonError::into_inner);
        let line = Line::new(*self.metadata.level(), self.metadata.target(), "lines left out");
        Some(line.with_number("count", count).with_text("like", &example))
    }
}

#[derive(Default)]
struct Allowance {
    /// When it is whole again. Each line moves this on by [`LINE_INTERVAL`].
    whole_at_ms: AtomicU64,
}

impl Allowance {
    fn spend(&self, now: Duration) -> bool {
        let (now_ms, interval_ms) = (now.as_millis() as u64, LINE_INTERVAL.as_millis() as u64);
        let latest_ms = now_ms + interval_ms * u64::from(BURST_LINES);
        let later = |at_ms: u64| Some(at_ms.max(now_ms) + interval_ms).filter(|at_ms| *at_ms <= latest_ms);
        self.whole_at_ms.fetch_update(Ordering::Relaxed, Ordering::Relaxed, later).is_ok()
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_flood_gets_one_burst_and_then_a_trickle_however_long_the_silence_before() {
        let allowance = Allowance::default();
        let flood = |now| (0..BURST_LINES * 2).filter(|_| allowance.spend(now)).count();
        assert_eq!(flood(Duration::ZERO), BURST_LINES as usize);
        assert_eq!(flood(LINE_INTERVAL * 3), 3);
        assert_eq!(flood(Duration::from_secs(86_400)), BURST_LINES as usize);
    }
}
