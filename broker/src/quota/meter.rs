//! Counts what one request uses, and tells its client how long to hold back.

use std::cell::Cell;
use std::future::poll_fn;
use std::rc::Rc;
use std::sync::Arc;
use std::time::Duration;

use bobbin_protocol::{ApiKey, Message, Writer};
use bobbin_shard::Shard;
use bobbin_storage::env::{LocalFuture, Runtime};

use super::plan::Plan;

/// Does nothing for a request to which no quota applies.
#[derive(Clone, Default)]
pub(crate) struct Meter(pub(super) Option<Rc<Tab>>);

pub(super) struct Tab {
    pub plan: Arc<Plan>,
    pub runtime: Rc<dyn Runtime>,
    key: ApiKey,
    /// What the shard has spent on the request, before `running_since` and not yet charged.
    busy: Cell<Duration>,
    running_since: Cell<Duration>,
    throttled_until: Cell<Option<Duration>>,
    /// Whether a fetch has had its verdict before it read.
    is_judged: Cell<bool>,
}

impl Meter {
    /// A produce is charged here, before the next is read, so that a client gains nothing by sending many at once.
    pub(super) fn start(plan: &Arc<Plan>, shard: &Shard, key: ApiKey, size_bytes: usize) -> Meter {
        if !plan.has_quota() {
            return Meter::default();
        }
        let (plan, runtime) = (plan.clone(), shard.env.runtime.clone());
        let now = runtime.now();
        let (busy, throttled_until, is_judged) = Default::default();
        let tab = Tab { plan, runtime, key, busy, running_since: now.into(), throttled_until, is_judged };
        if let (ApiKey::PRODUCE, Some(produced)) = (key, &tab.plan.produced) {
            tab.throttle(produced.fill(size_bytes as f64, now), now);
        }
        Meter(Some(Rc::new(tab)))
    }

    /// Counts the time until now, and each poll of `work`. Waiting, for data or for the disk, costs nothing.
    #[inline]
    pub fn timed<T: 'static>(&self, work: LocalFuture<T>) -> LocalFuture<T> {
        match &self.0 {
            Some(tab) if tab.plan.time.is_some() => timed(tab.clone(), work),
            _ => work,
        }
    }

    /// The most bytes that this fetch should return, or `None` if it is throttled and must return no topics.
    #[inline]
    pub fn fetch_allowance(&self) -> Option<usize> {
        self.0.as_deref().map_or(Some(usize::MAX), Tab::fetch_allowance)
    }

    /// Puts the throttle time into `response`, has `write` encode it, and charges what is left to charge.
    #[inline]
    pub fn reply<M: Message>(&self, writer: &mut Writer, response: &mut M, write: impl FnOnce(&mut Writer, &M)) {
        // A response that has no field to tell of a throttle is followed by the pause all the same.
        if let Some(time_ms) = self.0.as_deref().map(Tab::throttle_time_ms)
            && let Some(field) = response.throttle_time_ms()
        {
            *field = time_ms;
        }
        let before_bytes = self.0.as_ref().map_or(0, |_| writer.len());
        write(writer, response);
        if let Some(tab) = &self.0 {
            tab.close(writer.len() - before_bytes);
        }
    }
}

fn timed<T: 'static>(tab: Rc<Tab>, mut work: LocalFuture<T>) -> LocalFuture<T> {
    tab.stop_clock(tab.runtime.now());
    Box::pin(poll_fn(move |cx| {
        tab.running_since.set(tab.runtime.now());
        let poll = work.as_mut().poll(cx);
        tab.stop_clock(tab.runtime.now());
        poll
    }))
}

impl Tab {
    pub fn throttle(&self, debt: Duration, now: Duration) {
        if !debt.is_zero() {
            self.throttled_until.update(|until| until.max(Some(now + debt)));
            self.plan.pause_until(now + debt);
        }
    }

    fn stop_clock(&self, now: Duration) {
        self.busy.update(|busy| busy + now.saturating_sub(self.running_since.replace(now)));
    }

    /// Gives the debt.
    fn charge_time(&self, now: Duration) -> Duration {
        self.stop_clock(now);
        self.plan.time.as_ref().map_or(Duration::ZERO, |time| time.fill(self.busy.take().as_secs_f64(), now))
    }

    /// As in Kafka, a debt of time is asked for a window at most at once.
    fn throttle_for_time(&self, now: Duration) {
        self.throttle(self.charge_time(now).min(self.plan.window.step), now);
    }

    fn fetch_allowance(&self) -> Option<usize> {
        let (now, fetched) = (self.runtime.now(), self.plan.fetched.as_ref());
        self.is_judged.set(true);
        self.throttle_for_time(now);
        self.throttle(fetched.map_or(Duration::ZERO, |fetched| fetched.debt(now)), now);
        // With one window's worth on top, a consumer at its limit gets few full replies instead of many tiny ones.
        let allowed = fetched.map_or(usize::MAX, |fetched| fetched.room_within(self.plan.window.step, now) as usize);
        self.throttled_until.get().is_none().then_some(allowed)
    }

    fn throttle_time_ms(&self) -> i32 {
        let now = self.runtime.now();
        // A fetch that has records must not be told of a throttle as well.
        if !self.is_judged.get() {
            self.throttle_for_time(now);
        }
        let Some(until) = self.throttled_until.get() else { return 0 };
        // Never zero, which would make an empty fetch or a refused mutation look like a fault.
        until.saturating_sub(now).as_micros().div_ceil(1000).clamp(1, i32::MAX as u128) as i32
    }

    fn close(&self, reply_bytes: usize) {
        let now = self.runtime.now();
        self.charge_time(now);
        // Charging the empty reply of a throttled fetch would keep a consumer with a tiny quota in debt for ever.
        if let (ApiKey::FETCH, Some(fetched), None) = (self.key, &self.plan.fetched, self.throttled_until.get()) {
            fetched.fill(reply_bytes as f64, now);
        }
    }
}
