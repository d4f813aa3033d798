//! One life of one partition's coordinator: loading, serving, gone.
//!
//! It lasts for one leader epoch, as its [`Partition`] does. So once another node may have written to the log, this
//! coordinator can neither append nor see anything more committed.

use std::cell::{Cell, RefCell};
use std::rc::{Rc, Weak};
use std::time::Duration;

use bobbin_coordinator::{Held, Now, Ticket};
use bobbin_protocol::{ErrorCode, Offset};
use bobbin_settings::BrokerSettings;
use bobbin_storage::env::{Priority, Runtime, Signal};
use futures_channel::oneshot;
use futures_util::FutureExt;
use rustc_hash::FxHashMap;

use super::Hosted;
use super::load::{self, LoadError};
use super::writer::{Writer, max_record_bytes};
use crate::waiting::either;
use crate::{Partition, PartitionError, Route, Shard};

/// Before the reload that follows a failed write. It keeps a full disk from turning each request into a replay of the log.
const RELOAD_PAUSE: Duration = Duration::from_secs(1);
/// A log that could not be read is unlikely to mend soon, and each attempt logs an error.
const FAILED_LOAD_PAUSE: Duration = Duration::from_secs(30);

pub(crate) struct Host<M: Hosted> {
    shard: Weak<Shard>,
    runtime: Rc<dyn Runtime>,
    patience: Duration,
    route: Route,
    partition: Rc<Partition>,
    state: RefCell<State<M>>,
    /// The state or the coordinator's deadline has changed.
    changed: Signal,
    /// Apart from `changed`, which would wake every marker in flight with each request.
    ended: Signal,
    keeping_time: Cell<bool>,
}

enum State<M: Hosted> {
    Loading,
    Serving(Box<Serving<M>>),
    Gone { replace_at: Duration },
}

struct Serving<M: Hosted> {
    coordinator: M,
    writer: Writer,
    /// Requests that wait for other events. Dropping a sender tells its request that the coordinator is gone.
    parked: FxHashMap<Ticket, oneshot::Sender<Uncommitted<M::Answer>>>,
    tickets_issued: u64,
}

/// A reply that may be sent once everything below `end` is committed.
pub(crate) struct Uncommitted<T> {
    reply: T,
    end: Offset,
}

impl<M: Hosted> Serving<M> {
    fn locate<T>(writer: &Writer, held: Held<T>) -> Uncommitted<T> {
        Uncommitted { reply: held.reply, end: writer.end_of(held.after) }
    }

    fn deliver_answers(&mut self) {
        for (ticket, held) in self.coordinator.outbox().drain_answers() {
            if let Some(waiter) = self.parked.remove(&ticket) {
                // Its connection may have closed.
                let _ = waiter.send(Self::locate(&self.writer, held));
            }
        }
        if self.parked.is_empty() {
            self.parked.shrink_to_fit();
        }
    }
}

impl<M: Hosted> Host<M> {
    /// Starts to load in the background.
    pub(super) fn load(shard: &Rc<Shard>, route: Route, partition: Rc<Partition>) -> Rc<Host<M>> {
        let host = Rc::new(Host {
            shard: Rc::downgrade(shard),
            runtime: shard.env.runtime.clone(),
            patience: M::patience(&shard.settings.current()),
            route,
            partition,
            state: RefCell::new(State::Loading),
            changed: Signal::default(),
            ended: Signal::default(),
            keeping_time: Cell::new(false),
        });
        host.runtime.spawn(Priority::Background, Box::pin(host.clone().finish_loading(shard.clone())));
        host
    }

    async fn finish_loading(self: Rc<Self>, shard: Rc<Shard>) {
        match load::replay(&*self.runtime, &self.partition, || self.is_loading()).await {
            _ if !self.is_loading() => {}
            Ok((replay, end)) => {
                let settings = shard.settings.current();
                let coordinator = M::restore(replay, self.config(&settings), self.now());
                let writer = Writer::new(M::compression(&settings), end);
                let parked = FxHashMap::default();
                self.enter(State::Serving(Box::new(Serving { coordinator, writer, parked, tickets_issued: 0 })));
                // This step also starts the timer for what was restored. If it fails, it unloads.
                let image = shard.metadata.image();
                let _ = self.apply(|coordinator, now| coordinator.resume(now, &image));
            }
            Err(LoadError::Partition(PartitionError::NotLeader)) => self.unload(),
            Err(error) => {
                tracing::error!("the coordinator of {} is offline until that can be read: {error}", self.partition);
                self.fail(FAILED_LOAD_PAUSE);
            }
        }
    }

    pub fn route(&self) -> Route {
        self.route
    }

    pub fn partition(&self) -> &Rc<Partition> {
        &self.partition
    }

    /// Whether requests for `partition` still belong here, rather than with a newly loaded coordinator.
    pub(super) fn stands_for(&self, partition: &Rc<Partition>) -> bool {
        Rc::ptr_eq(&self.partition, partition)
            && !matches!(*self.state.borrow(), State::Gone { replace_at } if replace_at <= self.runtime.now())
    }

    /// Whether a record that is written now can be committed without waiting for a replica to return.
    pub fn has_enough_replicas(&self) -> bool {
        self.partition.has_min_in_sync()
    }

    /// Waits for room in storage. Fails without enough replicas, since a write that cannot complete would also hold up
    /// every read behind it.
    pub async fn ready_to_write(&self) -> Result<(), ErrorCode> {
        if !self.has_enough_replicas() {
            return Err(ErrorCode::COORDINATOR_NOT_AVAILABLE);
        }
        if let Some(store) = self.shard().partitions.store().filter(|store| !store.has_room()) {
            self.within_timeout(store.room()).await.ok_or(ErrorCode::COORDINATOR_NOT_AVAILABLE)?;
        }
        Ok(())
    }

    /// Takes up the node's and the partition's settings anew.
    pub(super) fn reconfigure(&self, settings: &BrokerSettings) {
        if let State::Serving(serving) = &mut *self.state.borrow_mut() {
            serving.coordinator.reconfigure(self.config(settings));
        }
    }

    /// Forgets everything. The log holds all that any client has been told.
    pub(super) fn unload(&self) {
        self.enter(State::Gone { replace_at: self.runtime.now() + RELOAD_PAUSE });
    }

    /// Has a new coordinator load after `pause`. No request may come to do that, and timeouts and markers are still due.
    fn fail(&self, pause: Duration) {
        let (shard, route, replace_at) = (self.shard(), self.route, self.runtime.now() + pause);
        self.enter(State::Gone { replace_at });
        if self.partition.health().is_ok() {
            let reload = async move {
                shard.env.runtime.sleep_until(replace_at).await;
                // The leadership may have moved on.
                let _ = M::hosts(&shard).at(&shard, route);
            };
            self.runtime.spawn(Priority::Foreground, Box::pin(reload));
        }
    }

    /// Runs `work` in a task of its own, which takes no further step once this coordinator is gone.
    pub fn spawn<F: Future<Output = ()> + 'static>(self: &Rc<Self>, work: impl FnOnce(Rc<Shard>, Rc<Self>) -> F) {
        let (host, work) = (self.clone(), work(self.shard(), self.clone()));
        let task = async move {
            let is_gone = || matches!(*host.state.borrow(), State::Gone { .. }).then_some(());
            either(host.ended.until(is_gone), work).await;
        };
        self.runtime.spawn(Priority::Foreground, Box::pin(task));
    }

    fn shard(&self) -> Rc<Shard> {
        self.shard.upgrade().expect("a shard outlives its services")
    }

    fn enter(&self, state: State<M>) {
        self.state.replace(state);
        self.ended.notify();
        self.changed.notify();
    }

    fn is_loading(&self) -> bool {
        matches!(*self.state.borrow(), State::Loading)
    }

    fn now(&self) -> Now {
        Now { monotonic: self.runtime.now(), wall_clock_ms: self.runtime.wall_clock_ms() }
    }

    fn config(&self, settings: &BrokerSettings) -> M::Config {
        M::config(settings, max_record_bytes(&self.partition))
    }

    /// Awaits `work` for at most [`Hosted::patience`].
    pub fn within_timeout<T>(&self, work: impl Future<Output = T>) -> impl Future<Output = Option<T>> {
        // Polled second, so that work which is already done costs no timer.
        either(work.map(Some), async { self.runtime.sleep(self.patience).map(|()| None).await })
    }

    /// Waits out the load. Most take a moment, which is less than a refused client would back off.
    pub async fn loaded(&self) -> Result<(), ErrorCode> {
        let loaded = self.changed.until(|| (!self.is_loading()).then_some(()));
        self.within_timeout(loaded).await.ok_or(ErrorCode::COORDINATOR_LOAD_IN_PROGRESS)
    }

    /// Gives the coordinator an event, and carries out what follows from it.
    pub fn apply<T>(self: &Rc<Self>, event: impl FnOnce(&mut M, Now) -> T) -> Result<T, ErrorCode> {
        let now = self.now();
        let earlier_deadline = self.deadline();
        let (output, written) = self.with_serving(|serving| {
            let output = event(&mut serving.coordinator, now);
            let written = serving.writer.flush(serving.coordinator.outbox(), &self.partition, now.wall_clock_ms);
            (output, written.map(|()| serving.deliver_answers()))
        })?;
        written.map_err(|error| self.write_failed(&error))?;
        let deadline = self.deadline();
        if deadline.is_some() && !self.keeping_time.replace(true) {
            self.runtime.spawn(Priority::Foreground, Box::pin(self.clone().keep_time()));
        } else if deadline != earlier_deadline {
            self.changed.notify();
        }
        M::follow_up(self);
        Ok(output)
    }

    /// Takes from the coordinator what it has left beside its outbox. It may not write.
    pub fn take<T>(&self, take: impl FnOnce(&mut M) -> T) -> Result<T, ErrorCode> {
        self.with_serving(|serving| take(&mut serving.coordinator))
    }

    /// Finds the records that a reply depends on.
    pub fn locate<T>(&self, held: Held<T>) -> Result<Uncommitted<T>, ErrorCode> {
        self.with_serving(|serving| Serving::<M>::locate(&serving.writer, held))
    }

    /// Runs a request that is answered at once. Pass the result to [`Host::commit`].
    pub fn ask<T>(self: &Rc<Self>, request: impl FnOnce(&mut M, Now) -> Held<T>) -> Result<Uncommitted<T>, ErrorCode> {
        self.locate(self.apply(request)?)
    }

    /// Runs a request that may have to wait for other events, and waits for its answer to be safe.
    pub async fn park(self: &Rc<Self>, request: impl FnOnce(&mut M, Now, Ticket)) -> Result<M::Answer, ErrorCode> {
        let (sender, receiver) = oneshot::channel();
        let ticket = self.with_serving(|serving| {
            serving.tickets_issued += 1;
            let ticket = Ticket(serving.tickets_issued);
            serving.parked.insert(ticket, sender);
            ticket
        })?;
        self.apply(|coordinator, now| request(coordinator, now, ticket))?;
        self.commit(receiver.await.map_err(|_| ErrorCode::NOT_COORDINATOR)?).await
    }

    /// Releases a reply once the records that it depends on are committed. Later requests do not wait for this.
    pub async fn commit<T>(&self, uncommitted: Uncommitted<T>) -> Result<T, ErrorCode> {
        // After a timeout the records are in the log and may yet be committed, so the coordinator's state stands.
        self.within_timeout(self.committed(uncommitted)).await.unwrap_or(Err(ErrorCode::COORDINATOR_NOT_AVAILABLE))
    }

    /// The same, however long it takes. An error means that this coordinator is gone.
    pub async fn committed<T>(&self, uncommitted: Uncommitted<T>) -> Result<T, ErrorCode> {
        self.partition.committed(uncommitted.end).await.map_err(|error| self.write_failed(&error))?;
        Ok(uncommitted.reply)
    }

    fn with_serving<T>(&self, work: impl FnOnce(&mut Serving<M>) -> T) -> Result<T, ErrorCode> {
        match &mut *self.state.borrow_mut() {
            State::Serving(serving) => Ok(work(serving)),
            State::Loading => Err(ErrorCode::COORDINATOR_LOAD_IN_PROGRESS),
            State::Gone { .. } => Err(ErrorCode::NOT_COORDINATOR),
        }
    }

    /// The coordinator is now ahead of its log, and only a reload can tell by how much.
    pub fn write_failed(&self, error: &PartitionError) -> ErrorCode {
        if matches!(*self.state.borrow(), State::Serving(_)) {
            if !matches!(error, PartitionError::NotLeader) {
                tracing::warn!("reloading the coordinator of {}, as a write to it failed: {error}", self.partition);
            }
            self.fail(RELOAD_PAUSE);
        }
        ErrorCode::NOT_COORDINATOR
    }

    fn deadline(&self) -> Option<Duration> {
        self.with_serving(|serving| serving.coordinator.deadline()).ok().flatten()
    }

    /// Runs for as long as the coordinator has a deadline.
    async fn keep_time(self: Rc<Self>) {
        while let Some(deadline) = self.deadline() {
            let moved = self.changed.until(|| (self.deadline() != Some(deadline)).then_some(()));
            either(self.runtime.sleep_until(deadline), moved).await;
            // A failure unloads the coordinator, which ends this loop.
            let _ = self.apply(M::expire);
        }
        self.keeping_time.set(false);
    }
}
