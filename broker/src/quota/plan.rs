//! The quotas that apply to one user with one client id, each with its bucket.

use std::sync::Arc;
use std::sync::atomic::{AtomicU64, Ordering::Relaxed};
use std::time::Duration;

use bobbin_cluster::{QuotaKind, Quotas};
use bobbin_security::Principal;
use bobbin_settings::{BrokerSettings, keys};
use bobbin_shard::Shard;

use super::bucket::nanos;
use super::{Bucket, Ledger, Rate};

/// Kafka measures a rate over some steps of time. Here they say how large a burst may be.
#[derive(Clone, Copy)]
pub(crate) struct Window {
    pub step: Duration,
    pub burst: Duration,
}

impl Window {
    /// Kafka divides by all steps but the one that has just begun.
    pub fn of(settings: &BrokerSettings) -> Window {
        let steps = (settings.get(&keys::QUOTA_WINDOW_NUM) - 1).max(1);
        Window::new(steps, settings.get(&keys::QUOTA_WINDOW_SIZE_SECONDS))
    }

    fn of_mutations(settings: &BrokerSettings) -> Window {
        let steps = settings.get(&keys::CONTROLLER_QUOTA_WINDOW_NUM);
        Window::new(steps, settings.get(&keys::CONTROLLER_QUOTA_WINDOW_SIZE_SECONDS))
    }

    fn new(steps: i32, step_seconds: i32) -> Window {
        let step = Duration::from_secs(step_seconds.unsigned_abs().into());
        Window { step, burst: step * steps.unsigned_abs() }
    }
}

pub(super) struct Plan {
    quotas: Arc<Quotas>,
    user: Principal,
    client_id: Box<str>,
    pub window: Window,
    pub produced: Option<Allowance>,
    pub fetched: Option<Allowance>,
    /// In seconds of a shard.
    pub time: Option<Allowance>,
    pub mutations: Option<Allowance>,
    /// Shared by one connection's plans, so that a change of client id sheds no pause. It is atomic only so that the
    /// connection can move.
    paused_until_ns: Arc<AtomicU64>,
}

impl Plan {
    #[cold]
    pub fn new(ledger: &Ledger, shard: &Shard, user: &Principal, client_id: &str, last: Option<&Plan>) -> Arc<Plan> {
        let image = shard.metadata.image();
        let quotas = image.quotas();
        let (settings, now) = (shard.settings.current(), shard.env.runtime.now());
        let window = Window::of(&settings);
        let allowance = |kind| {
            let quota = quotas.of_client(kind, user.name(), client_id)?;
            let holder = (quota.is_per_user.then_some(user), quota.is_per_client_id.then_some(client_id));
            // A changed quota gets a new bucket, since a debt at the old rate says nothing about the new one.
            let bucket = ledger.bucket((kind, quota.limit.to_bits()), holder, now);
            Some(Allowance { bucket, rate: rate(kind, quota.limit, &settings) })
        };
        Arc::new(Plan {
            quotas: quotas.clone(),
            user: user.clone(),
            client_id: client_id.into(),
            window,
            produced: allowance(QuotaKind::ProducerByteRate),
            fetched: allowance(QuotaKind::ConsumerByteRate),
            time: allowance(QuotaKind::RequestPercentage),
            mutations: allowance(QuotaKind::ControllerMutationRate),
            paused_until_ns: last.map(|plan| plan.paused_until_ns.clone()).unwrap_or_default(),
        })
    }

    pub fn is_for(&self, quotas: &Arc<Quotas>, user: &Principal, client_id: &str) -> bool {
        Arc::ptr_eq(&self.quotas, quotas) && *self.client_id == *client_id && self.user == *user
    }

    pub fn has_quota(&self) -> bool {
        self.produced.is_some() || self.fetched.is_some() || self.time.is_some() || self.mutations.is_some()
    }

    pub fn pause_until(&self, end: Duration) {
        self.paused_until_ns.fetch_max(nanos(end), Relaxed);
    }

    pub fn take_pause(&self, now: Duration) -> Option<Duration> {
        Duration::from_nanos(self.paused_until_ns.swap(0, Relaxed)).checked_sub(now).filter(|left| !left.is_zero())
    }
}

fn rate(kind: QuotaKind, limit: f64, settings: &BrokerSettings) -> Rate {
    let Window { burst, .. } = Window::of(settings);
    match kind {
        QuotaKind::ControllerMutationRate => Rate::new(limit, Window::of_mutations(settings).burst),
        // Each throttle for time is short, so a client may go on owing more. Kafka forgets that after a window.
        QuotaKind::RequestPercentage => Rate { per_second: limit / 100.0, burst, max_debt: burst },
        _ => Rate::new(limit, burst),
    }
}

/// A quota's rate, and the bucket of all who share it.
pub(super) struct Allowance {
    bucket: Arc<Bucket>,
    rate: Rate,
}

impl Allowance {
    /// Gives the debt after it.
    pub fn fill(&self, amount: f64, now: Duration) -> Duration {
        self.bucket.fill(self.rate, amount, now)
    }

    pub fn debt(&self, now: Duration) -> Duration {
        self.bucket.debt(self.rate, now)
    }

    /// How much may be used now, so that the debt is paid within `time`.
    pub fn room_within(&self, time: Duration, now: Duration) -> f64 {
        self.bucket.room(self.rate, now) + time.as_secs_f64() * self.rate.per_second
    }
}
