//! Runs work on other shards.
//!
//! Work travels as a closure and its result comes back as another, so no waker or lock is ever shared between cores.
//! The links need no bound of their own: every job stands for a request that holds a [`crate::Credit`].

use std::any::Any;
use std::cell::{Cell, RefCell};
use std::pin::Pin;
use std::rc::{Rc, Weak};
use std::task::{Context, Poll, Waker};

use bobbin_protocol::ShardId;
use bobbin_storage::env::Priority;
use futures_util::future::{Either, join_all};
use slab::Slab;

use crate::Shard;

/// Work for another shard, which runs it as soon as it arrives.
pub type Job = Box<dyn FnOnce(&Rc<Shard>) + Send>;

/// Carries jobs between a node's shards. Jobs from one shard to another arrive in the order sent.
pub trait Links {
    fn count(&self) -> u16;
    fn send(&self, to: ShardId, job: Job);
}

/// One shard's way to the others.
pub struct Peers {
    here: ShardId,
    links: Box<dyn Links>,
    shard: Weak<Shard>,
    calls: Rc<RefCell<Slab<Call>>>,
    crossed_bytes: Cell<u64>,
}

enum Call {
    Waiting(Option<Waker>),
    Answered(Box<dyn Any>),
    Abandoned,
}

impl Peers {
    pub(crate) fn new(here: ShardId, links: Box<dyn Links>, shard: Weak<Shard>) -> Peers {
        Peers { here, links, shard, calls: Rc::default(), crossed_bytes: Cell::new(0) }
    }

    pub fn count(&self) -> u16 {
        self.links.count()
    }

    /// Record bytes that this shard's clients have produced to, or fetched from, other shards.
    pub fn crossed_bytes(&self) -> u64 {
        self.crossed_bytes.get()
    }

    /// Notes record bytes on their way between a client of this shard and a partition of `owner`.
    pub(crate) fn note_records(&self, owner: ShardId, bytes: usize) {
        if owner != self.here {
            self.crossed_bytes.update(|crossed| crossed + bytes as u64);
        }
    }

    /// Has shard `to` run `job`, with no answer.
    pub(crate) fn tell(&self, to: ShardId, job: impl FnOnce(&Rc<Shard>) + Send + 'static) {
        self.links.send(to, Box::new(job));
    }

    /// Has shard `to` call `work` and await what it returns.
    ///
    /// `work` itself is called whether or not the answer is awaited, and in the order of these calls. Its future runs
    /// to the end on another shard; on this one it is the future returned, so dropping that ends it.
    pub fn call<W, F, R>(&self, to: ShardId, work: W) -> impl Future<Output = R> + use<W, F, R>
    where
        W: FnOnce(Rc<Shard>) -> F + Send + 'static,
        F: Future<Output = R> + 'static,
        R: Send + 'static,
    {
        if to == self.here {
            return Either::Left(work(self.shard.upgrade().expect("a shard outlives its services")));
        }
        let (from, key) = (self.here, self.calls.borrow_mut().insert(Call::Waiting(None)));
        self.tell(to, move |shard| serve(shard, from, key, work(shard.clone())));
        let answer = Answer { calls: self.calls.clone(), key: Some(key) };
        Either::Right(async move { *answer.await.downcast().expect("an answer has its call's type") })
    }

    /// Runs `work` on every shard at once, and gives the results in shard order.
    pub async fn everywhere<W, F, R>(&self, work: W) -> Vec<R>
    where
        W: FnOnce(Rc<Shard>) -> F + Clone + Send + 'static,
        F: Future<Output = R> + 'static,
        R: Send + 'static,
    {
        join_all((0..self.count()).map(|to| self.call(ShardId(to), work.clone()))).await
    }

    /// Answers each question on the shard named beside it, with one message for each shard, and keeps their order.
    pub async fn scatter<Q, W, F, A>(&self, questions: Vec<(ShardId, Q)>, work: W) -> Vec<A>
    where
        Q: Send + 'static,
        W: Fn(Rc<Shard>, Q) -> F + Clone + Send + 'static,
        F: Future<Output = A> + 'static,
        A: Send + 'static,
    {
        let owners: Vec<_> = questions.iter().map(|(to, _)| *to).collect();
        let calls = by_shard(questions.into_iter()).into_iter().map(|(to, questions)| {
            let work = work.clone();
            self.call(to, move |shard| async move {
                let mut answers = Vec::with_capacity(questions.len());
                for question in questions {
                    answers.push(work(shard.clone(), question).await);
                }
                (to, answers)
            })
        });
        in_order(owners.into_iter(), join_all(calls).await).collect()
    }

    fn answer(&self, key: usize, answer: Box<dyn Any>) {
        let mut calls = self.calls.borrow_mut();
        match std::mem::replace(&mut calls[key], Call::Answered(answer)) {
            Call::Waiting(waker) => waker.into_iter().for_each(Waker::wake),
            Call::Abandoned => drop(calls.remove(key)),
            Call::Answered(_) => unreachable!("a call is answered once"),
        }
    }
}

/// Sorts items by shard, keeping their order within each.
pub(crate) fn by_shard<T>(items: impl Iterator<Item = (ShardId, T)>) -> Vec<(ShardId, Vec<T>)> {
    let mut groups: Vec<(ShardId, Vec<T>)> = Vec::new();
    for (shard, item) in items {
        match groups.binary_search_by_key(&shard, |(shard, _)| *shard) {
            Ok(at) => groups[at].1.push(item),
            Err(at) => groups.insert(at, (shard, vec![item])),
        }
    }
    groups
}

/// Undoes [`by_shard`]: gives each shard's answers back in the order of `owners`, the shards that the items had.
pub(crate) fn in_order<T>(
    owners: impl Iterator<Item = ShardId>,
    answers: impl IntoIterator<Item = (ShardId, impl IntoIterator<Item = T>)>,
) -> impl Iterator<Item = T> {
    let mut answers: Vec<_> = answers.into_iter().map(|(from, answers)| (from, answers.into_iter())).collect();
    owners.map(move |owner| {
        let at = answers.binary_search_by_key(&owner, |(from, _)| *from).ok();
        at.and_then(|at| answers[at].1.next()).expect("each item gets an answer")
    })
}

/// Awaits `work` and sends its result back. Most work is done at its first poll, and then needs no task.
fn serve<R: Send + 'static>(shard: &Rc<Shard>, from: ShardId, key: usize, work: impl Future<Output = R> + 'static) {
    let here = shard.clone();
    let mut task = Box::pin(async move {
        let answer = Box::new(work.await);
        here.peers.tell(from, move |caller| caller.peers.answer(key, answer));
    });
    if task.as_mut().poll(&mut Context::from_waker(Waker::noop())).is_pending() {
        shard.env.runtime.spawn(Priority::Foreground, task);
    }
}

struct Answer {
    calls: Rc<RefCell<Slab<Call>>>,
    key: Option<usize>,
}

impl Future for Answer {
    type Output = Box<dyn Any>;

    fn poll(mut self: Pin<&mut Self>, cx: &mut Context<'_>) -> Poll<Box<dyn Any>> {
        let key = self.key.expect("polled after its end");
        let call = std::mem::replace(&mut self.calls.borrow_mut()[key], Call::Waiting(Some(cx.waker().clone())));
        let Call::Answered(answer) = call else { return Poll::Pending };
        self.calls.borrow_mut().remove(key);
        self.key = None;
        Poll::Ready(answer)
    }
}

impl Drop for Answer {
    fn drop(&mut self) {
        let Some(key) = self.key else { return };
        let mut calls = self.calls.borrow_mut();
        if let Call::Answered(_) = std::mem::replace(&mut calls[key], Call::Abandoned) {
            calls.remove(key);
        }
    }
}
