//! Takes requests for changes one after another, and commits those that arrive together as one entry.
//!
//! The queue needs no bound of its own: a connection has at most one such request under way.

use std::cell::{Cell, RefCell};
use std::collections::VecDeque;
use std::sync::Arc;

use bobbin_cluster::{Controller, Image, Refusal};
use bobbin_protocol::ErrorCode;
use bobbin_storage::env::Signal;
use futures_channel::oneshot;

use super::driver::Driver;
use super::error::Fault;

/// An entry takes no more requests once it is this large, so that a flood of them does not hold up the shard.
const FULL_ENTRY_BYTES: usize = 1 << 20;

type Request = Box<dyn FnOnce(&mut Controller) -> Answer>;
/// Called once the decision is published. Dropped if it never will be.
type Answer = Box<dyn FnOnce()>;

#[derive(Default)]
enum State {
    #[default]
    Closed,
    Open,
    /// Holds the message for clients.
    Failed(String),
}

#[derive(Default)]
pub(super) struct Queue {
    state: RefCell<State>,
    requests: RefCell<VecDeque<Request>>,
    serving: Cell<bool>,
    changed: Signal,
}

impl Queue {
    /// Takes requests from now on. [`Queue::serve`] must follow.
    pub fn open(&self) {
        self.state.replace(State::Open);
        self.serving.set(true);
    }

    /// Refuses what has not been decided, and waits for what has.
    pub async fn close(&self) {
        self.state.replace(State::Closed);
        self.changed.notify();
        self.changed.until(|| (!self.serving.get()).then_some(())).await;
    }

    /// Gives the result of `decision` once its records are committed and published.
    pub async fn submit<R: 'static>(
        &self,
        decision: impl FnOnce(&mut Controller) -> R + 'static,
    ) -> Result<R, Refusal> {
        if !self.is_open() {
            return Err(self.refusal());
        }
        let (sender, receiver) = oneshot::channel();
        self.requests.borrow_mut().push_back(Box::new(|controller| {
            let result = decision(controller);
            Box::new(|| drop(sender.send(result)))
        }));
        self.changed.notify();
        receiver.await.map_err(|_| self.refusal())
    }

    fn is_open(&self) -> bool {
        matches!(*self.state.borrow(), State::Open)
    }

    fn refusal(&self) -> Refusal {
        match &*self.state.borrow() {
            State::Failed(message) => Refusal::new(ErrorCode::KAFKA_STORAGE_ERROR, message),
            _ => Refusal::new(ErrorCode::NOT_CONTROLLER, "The broker is starting or stopping."),
        }
    }

    /// Runs until the queue is closed or the log fails.
    pub async fn serve(&self, mut driver: Driver, publish: impl AsyncFn(Arc<Image>)) {
        while self.changed.until(|| self.has_work()).await {
            if let Err(fault) = self.serve_batch(&mut driver, &publish).await {
                tracing::error!("metadata log {:?}: {fault}. Until then no metadata can change", driver.path());
                let message = format!("Metadata cannot change, because the broker's metadata log failed: {fault}.");
                self.state.replace(State::Failed(message));
            }
        }
        drop((driver, self.requests.take()));
        self.serving.set(false);
        self.changed.notify();
    }

    /// `None` while there may be some later.
    fn has_work(&self) -> Option<bool> {
        match self.is_open() {
            true => (!self.requests.borrow().is_empty()).then_some(true),
            false => Some(false),
        }
    }

    async fn serve_batch(&self, driver: &mut Driver, publish: &impl AsyncFn(Arc<Image>)) -> Result<(), Fault> {
        let mut answers = Vec::new();
        while driver.controller.pending_bytes() < FULL_ENTRY_BYTES {
            let Some(request) = self.requests.borrow_mut().pop_front() else { break };
            answers.push(request(&mut driver.controller));
        }
        if driver.commit().await? {
            publish(driver.image()).await;
        }
        answers.into_iter().for_each(|answer| answer());
        driver.snapshot_if_due().await
    }
}
