//! How far behind each group is that this shard coordinates, in records and in time.
//!
//! A scrape starts a [`survey`], which takes the groups' commits to their partitions' leaders, over a [`link`] if those
//! are on other nodes. Each [`leader`] says what lies beyond a commit. All of that runs at background priority, and
//! nothing runs or is counted between scrapes.

mod leader;
mod link;
mod report;
mod survey;
#[cfg(test)]
mod tests;

use std::cell::{Cell, RefCell};
use std::rc::Rc;
use std::sync::Arc;
use std::time::Duration;

use bobbin_storage::env::{Priority, Signal};

use crate::Shard;
use crate::waiting::within;
pub(crate) use link::accept;
pub use report::{Report, TopicLag};

/// A scrape waits this long for the survey that it has started, and then makes do with the one before.
const PATIENCE: Duration = Duration::from_millis(250);
/// Between surveys, so that however often scrapes come, a shard looks at no more than 2,000 commits a second.
const REST_PER_COMMIT: Duration = Duration::from_micros(500);
const REST_MIN: Duration = Duration::from_millis(100);

/// One shard's part in measuring lag.
#[derive(Default)]
pub(super) struct Lag {
    latest: RefCell<Arc<Report>>,
    measured_at: Cell<Option<Duration>>,
    is_surveying: Cell<bool>,
    rests_until: Cell<Duration>,
    surveyed: Signal,
    links: link::Links,
    findings: leader::Findings,
}

impl Lag {
    pub fn stop(&self) {
        self.links.stop();
    }
}

/// The lag of this shard's groups. Join those of a node's shards with [`Report::merge`].
pub async fn report(shard: &Rc<Shard>) -> Arc<Report> {
    let (lag, runtime) = (&shard.groups.lag, &shard.env.runtime);
    if runtime.now() >= lag.rests_until.get() && !lag.is_surveying.replace(true) {
        runtime.spawn(Priority::Background, Box::pin(refresh(shard.clone())));
        within(&shard.env, PATIENCE, lag.surveyed.until(|| (!lag.is_surveying.get()).then_some(()))).await;
    }
    let mut latest = lag.latest.borrow_mut();
    // This copies nothing, unless an earlier scrape is still being written out.
    Arc::make_mut(&mut latest).age = lag.measured_at.get().map_or(Duration::ZERO, |at| runtime.now() - at);
    latest.clone()
}

async fn refresh(shard: Rc<Shard>) {
    let (lag, runtime) = (&shard.groups.lag, &shard.env.runtime);
    let began_at = runtime.now();
    let (report, commits) = survey::run(&shard).await;
    let rest = REST_PER_COMMIT.saturating_mul(commits.try_into().unwrap_or(u32::MAX));
    lag.latest.replace(Arc::new(report));
    lag.measured_at.set(Some(began_at));
    lag.rests_until.set(runtime.now() + rest.max(REST_MIN));
    lag.is_surveying.set(false);
    lag.surveyed.notify();
}
