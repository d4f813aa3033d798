//! A connection's requests between being read and being answered, oldest first.

use std::cell::{Cell, RefCell};
use std::collections::VecDeque;
use std::future::poll_fn;
use std::rc::Rc;
use std::task::{Context, Poll};

use bobbin_protocol::Writer;
use bobbin_shard::Credit;
use bobbin_storage::env::Signal;
use bytes::Bytes;

use super::Network;
use super::connection::Closed;
use super::stopwatch::{Start, Stopwatch};
use crate::api::{Client, Started};

/// Idempotent clients keep five requests in flight. Others send as many as they can, and this many fill a journal write.
const MAX_IN_FLIGHT: usize = 256;
/// Replies that are ready together go out in one send, up to about this much.
const GATHER_BYTES: usize = 64 << 10;

#[derive(Default)]
pub(super) struct Pipeline {
    pub replies: Rc<RefCell<Writer>>,
    pub stopwatch: Stopwatch,
    in_flight: RefCell<VecDeque<InFlight>>,
    /// Why no more requests will come, once that is so.
    end: Cell<Option<Closed>>,
    /// Some request will get no answer, so no later one may.
    abandoned: Cell<bool>,
    shrunk: Signal,
}

struct InFlight {
    request: Started,
    start: Start,
    _credit: Option<Credit>,
}

impl Pipeline {
    /// Waits until another request may start. With the shard's memory spent, each connection has one at a time.
    pub async fn room(&self, network: &Network) {
        let has_room = || {
            let in_flight = self.in_flight.borrow();
            let overlaps = in_flight.len() < MAX_IN_FLIGHT && !network.requests.is_spent();
            let may_follow = in_flight.back().is_none_or(|last| overlaps && !last.request.is_barrier());
            (may_follow && !self.abandoned.get()).then_some(())
        };
        self.shrunk.until(has_room).await;
    }

    pub fn push(&self, request: Started, start: Start, credit: Option<Credit>) {
        if !self.abandoned.get() {
            self.in_flight.borrow_mut().push_back(InFlight { request, start, _credit: credit });
        }
    }

    /// Drops the requests in flight, and takes no more.
    pub fn abandon(&self) {
        self.abandoned.set(true);
        self.in_flight.borrow_mut().clear();
    }

    /// Closes the connection once the requests in flight are answered. A refusal among them takes the place of `reason`.
    pub fn end(&self, reason: Closed) {
        self.end.set(self.end.take().or(Some(reason)));
    }

    /// Whether the oldest request is one that may park for as long as its client likes.
    pub fn is_at_barrier(&self) -> bool {
        self.in_flight.borrow().front().is_some_and(|first| first.request.is_barrier())
    }

    /// Waits for at least one reply, and moves all that are ready to `parts`.
    ///
    /// [`Pipeline::push`] and [`Pipeline::end`] wake nobody: the task that calls them must poll this afterwards.
    pub async fn next_replies(&self, network: &Network, client: &Client, parts: &mut Vec<Bytes>) -> Result<(), Closed> {
        poll_fn(|cx| {
            self.answer_ready(network, client, cx);
            if !self.replies.borrow().is_empty() {
                self.replies.borrow_mut().drain_into(parts);
                return Poll::Ready(Ok(()));
            }
            self.stopwatch.needed_no_reply(network, client);
            if self.in_flight.borrow().is_empty()
                && let Some(reason) = self.end.take()
            {
                return Poll::Ready(Err(reason));
            }
            Poll::Pending
        })
        .await
    }

    fn answer_ready(&self, network: &Network, client: &Client, cx: &mut Context<'_>) {
        let mut in_flight = self.in_flight.borrow_mut();
        let mut now = None;
        while self.replies.borrow().len() < GATHER_BYTES
            && let Some(first) = in_flight.front_mut()
            && let Poll::Ready(outcome) = first.request.answering.as_mut().poll(cx)
        {
            // Produces have done their work by now, and can share a reading of the clock.
            now.take_if(|_| first.request.is_barrier());
            let now = *now.get_or_insert_with(|| network.now());
            let timing = self.stopwatch.answered(&first.request, first.start, now, client.waits.take());
            network.counters.requests.answered(&timing, &self.replies.borrow_mut().take_errors());
            in_flight.pop_front();
            self.shrunk.notify();
            if let Err(refusal) = outcome {
                drop(in_flight);
                self.abandon();
                return self.end.set(Some(refusal.into()));
            }
        }
    }
}
