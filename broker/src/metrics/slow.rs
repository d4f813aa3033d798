//! The end of a request's time, and the log line for one that took too long.

use std::time::Duration;

use bobbin_settings::keys;
use bobbin_shard::Shard;

use super::{Counters, Stage, Timing};
use crate::api::Client;

/// Replies that have left together.
pub(crate) struct Sent<'a> {
    pub shard: &'a Shard,
    pub client: &'a Client,
    /// `None` for produces with `acks=0`, which have no reply.
    pub took: Option<Duration>,
}

impl Sent<'_> {
    pub fn count(&self, counters: &Counters, timings: impl Iterator<Item = Timing>) {
        let limit_ms = u64::try_from(self.shard.settings.get(&keys::LOGGING_SLOW_REQUEST_MS));
        let limit = limit_ms.map_or(Duration::MAX, Duration::from_millis);
        for mut timing in timings {
            if let Some(took) = self.took {
                timing[Stage::Send] = took;
                counters.requests.sent(timing.api, took);
            }
            if timing.total() - timing[Stage::Wait] >= limit {
                counters.slow_requests.add(1);
                self.report(&timing);
            }
        }
    }

    #[cold]
    fn report(&self, timing: &Timing) {
        let ms = |time: Duration| time.as_micros() as f64 / 1000.0;
        tracing::warn!(
            api = timing.api.name(),
            client = %self.client.address,
            client_id = self.client.id.borrow().as_str(),
            principal = self.client.principal.borrow().as_str(),
            shard = self.shard.id.0,
            total_ms = ms(timing.total()),
            queue_ms = ms(timing[Stage::Queue]),
            work_ms = ms(timing[Stage::Work]),
            disk_ms = ms(timing[Stage::Disk]),
            replication_ms = ms(timing[Stage::Replication]),
            wait_ms = ms(timing[Stage::Wait]),
            send_ms = ms(timing[Stage::Send]),
            "slow request"
        );
    }
}
