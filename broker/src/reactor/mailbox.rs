//! Messages from any thread to a shard. A send takes no lock, and makes a system call only if the shard is asleep.
//!
//! A mailbox has no bound of its own. Senders wait for their replies, and that bounds it.

use std::cell::Cell;
use std::future::poll_fn;
use std::io;
use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering, fence};
use std::task::{Context, Poll};

use crossbeam_queue::SegQueue;
use futures_util::task::AtomicWaker;

/// After this many messages without a wait the receiver yields, so that busy senders cannot stop the shard's I/O.
const MAX_RUN: u32 = 64;

struct Shared<T> {
    queue: SegQueue<T>,
    receiver: AtomicWaker,
    closed: AtomicBool,
}

impl<T> Shared<T> {
    fn discard_if_closed(&self) {
        // Between a push or a closing and this check, so that one side or the other sees both.
        fence(Ordering::SeqCst);
        if self.closed.load(Ordering::Relaxed) {
            std::iter::from_fn(|| self.queue.pop()).for_each(drop);
        }
    }
}

/// Makes a mailbox. Messages sent before a shard takes it wait there.
pub fn mailbox<T: Send>() -> io::Result<(Sender<T>, Mailbox<T>)> {
    let shared = Shared { queue: SegQueue::new(), receiver: AtomicWaker::new(), closed: AtomicBool::new(false) };
    let shared = Arc::new(shared);
    Ok((Sender(shared.clone()), Mailbox(shared)))
}

pub struct Sender<T>(Arc<Shared<T>>);

impl<T> Clone for Sender<T> {
    fn clone(&self) -> Sender<T> {
        Sender(self.0.clone())
    }
}

impl<T> Sender<T> {
    /// One thread's messages arrive in order. If the receiver is gone, the message is dropped.
    pub fn send(&self, message: T) {
        self.0.queue.push(message);
        self.0.receiver.wake();
        self.0.discard_if_closed();
    }
}

/// The receiving end, on its way to its shard.
pub struct Mailbox<T>(Arc<Shared<T>>);

impl<T> Drop for Mailbox<T> {
    fn drop(&mut self) {
        self.0.closed.store(true, Ordering::Relaxed);
        self.0.discard_if_closed();
    }
}

/// The receiving end, for one task.
pub struct Inbox<T> {
    mailbox: Mailbox<T>,
    run: Cell<u32>,
}

impl<T> Inbox<T> {
    pub(super) fn new(mailbox: Mailbox<T>) -> Inbox<T> {
        Inbox { mailbox, run: Cell::new(0) }
    }

    /// Waits for a message, for ever if there are no senders. Dropping the future loses none.
    pub async fn next(&self) -> T {
        poll_fn(|cx| {
            let message = self.poll_next(cx);
            self.run.update(|run| if message.is_some() { run + 1 } else { 0 });
            message.map_or(Poll::Pending, Poll::Ready)
        })
        .await
    }

    fn poll_next(&self, cx: &Context<'_>) -> Option<T> {
        let shared = &self.mailbox.0;
        if self.run.get() == MAX_RUN {
            cx.waker().wake_by_ref();
            return None;
        }
        shared.queue.pop().or_else(|| {
            shared.receiver.register(cx.waker());
            shared.queue.pop()
        })
    }
}
