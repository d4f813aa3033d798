//! A shard's io_uring, and the rule that makes it safe: an operation owns its memory until the kernel is done with it.

#![allow(unsafe_code)]

use std::any::Any;
use std::cell::{Cell, RefCell};
use std::collections::VecDeque;
use std::future::poll_fn;
use std::io;
use std::mem;
use std::os::fd::{FromRawFd, IntoRawFd, OwnedFd, RawFd};
use std::task::{Poll, Waker};
use std::time::Duration;

use io_uring::squeue::{Entry, Flags};
use io_uring::types::{Fd, Napi, SubmitArgs, Timespec};
use io_uring::{EnterFlags, IoUring, Probe, cqueue, opcode};
use slab::Slab;

use super::loans::{Loan, Loans};
use super::{ReactorError, setup};

/// Marks completions of the watch on the eventfd.
const DOOR: u64 = u64::MAX;

/// Marks completions of cancellations, which tell us nothing.
const CANCELLATION: u64 = u64::MAX - 1;

/// What the ring has to know about an operation.
#[derive(Clone, Copy)]
pub(super) struct Kind {
    /// It may wait for ever, so it is cancelled when nobody wants its result.
    waits_for_peer: bool,
    /// Its result is a file descriptor, which is closed when nobody wants it.
    opens: bool,
    /// It has a [`Loan`] under its tag.
    lends: bool,
}

impl Kind {
    pub const FILE: Kind = Kind { waits_for_peer: false, opens: false, lends: false };
    pub const OPEN: Kind = Kind { opens: true, ..Kind::FILE };
    pub const SOCKET: Kind = Kind { waits_for_peer: true, ..Kind::FILE };
    pub const ACCEPT: Kind = Kind { opens: true, ..Kind::SOCKET };
    const LENDING: Kind = Kind { lends: true, ..Kind::SOCKET };
}

/// An operation's result, and what it owned.
type Outcome<T> = (io::Result<usize>, T);

enum State {
    Awaited(Option<Waker>),
    Finished(i32),
    Abandoned { _owned: Box<dyn Any> },
}

struct Slot {
    /// The slot's key under a serial number, so that a late cancellation cannot hit its next operation.
    tag: u64,
    kind: Kind,
    state: State,
}

pub(super) struct Ring {
    pub loans: Loans,
    uring: RefCell<IoUring>,
    /// Operations that the next turn submits. Queueing one never enters the kernel.
    queued: RefCell<VecDeque<Entry>>,
    slots: RefCell<Slab<Slot>>,
    door: RawFd,
    probe: Probe,
    sleep_flags: EnterFlags,
    stopped: Cell<bool>,
    enters: Cell<u64>,
    operations: Cell<u64>,
}

impl Ring {
    /// A ring for this thread. A write to the eventfd `door` ends its sleep.
    pub fn new(door: RawFd) -> Result<Ring, ReactorError> {
        let uring = setup::ring()?;
        let ring = Ring {
            loans: Loans::default(),
            probe: setup::supported_operations(&uring)?,
            // Otherwise a shard that only waits for clients shows up as a CPU stuck in I/O wait.
            sleep_flags: if uring.params().is_feature_no_iowait() {
                EnterFlags::NO_IOWAIT
            } else {
                EnterFlags::empty()
            },
            uring: RefCell::new(uring),
            queued: RefCell::default(),
            slots: RefCell::default(),
            door,
            stopped: Cell::default(),
            enters: Cell::default(),
            operations: Cell::default(),
        };
        ring.watch_door();
        Ok(ring)
    }

    pub fn supports(&self, opcode: u8) -> bool {
        self.probe.is_supported(opcode)
    }

    pub fn enters(&self) -> u64 {
        self.enters.get()
    }

    /// Has each wait begin by polling, for up to `spin`, the NIC queues that this ring's sockets receive from.
    pub fn register_napi(&self, spin: Duration) -> io::Result<()> {
        let mut napi = Napi::new().set_busy_poll_timeout(spin.as_micros() as u32).set_prefer_busy_poll(true);
        self.uring.borrow().submitter().register_napi(&mut napi)
    }

    /// Performs `entry`, and gives back `owned` with the result. If the future is dropped, the ring keeps `owned`
    /// until the kernel is done.
    ///
    /// # Safety
    ///
    /// `owned` must keep every address and descriptor in `entry` valid, wherever it is moved. `kind` must be true.
    pub unsafe fn perform<T: 'static>(&self, kind: Kind, entry: Entry, owned: T) -> impl Future<Output = Outcome<T>> {
        self.claim(self.enqueue(kind, entry, State::Awaited(None)), owned)
    }

    /// Performs a zero-copy send. It resolves with the send's result, and the ring keeps `loan` until its notification.
    ///
    /// # Safety
    ///
    /// As for [`Ring::perform`], except that the bytes to send must be those of `loan`.
    pub unsafe fn lend<T: 'static>(&self, entry: Entry, owned: T, loan: Loan) -> impl Future<Output = Outcome<T>> {
        let key = self.enqueue(Kind::LENDING, entry, State::Awaited(None));
        self.loans.open(self.slots.borrow()[key].tag, loan);
        self.claim(key, owned)
    }

    fn claim<T: 'static>(&self, key: usize, owned: T) -> impl Future<Output = Outcome<T>> {
        let mut claim = Claim { ring: self, key, owned: Some(owned) };
        poll_fn(move |cx| claim.poll(cx.waker()))
    }

    /// Closes a file on a kernel worker: the last close of a deleted file frees its blocks, which can take long.
    pub fn close(&self, file: OwnedFd) {
        if !self.stopped.get() {
            let entry = opcode::Close::new(Fd(file.into_raw_fd())).build().flags(Flags::ASYNC);
            self.enqueue(Kind::FILE, entry, State::Abandoned { _owned: Box::new(()) });
        }
    }

    /// Starts what is queued and lets finished operations post their results. Makes no system call if there are neither.
    pub fn submit(&self) {
        self.fill_submission_queue();
        let mut uring = self.uring.borrow_mut();
        let queue = uring.submission();
        let needed = !queue.is_empty() || queue.taskrun() || queue.cq_overflow();
        drop(queue);
        drop(uring);
        if needed {
            self.enter();
        }
    }

    /// Starts what is queued, and sleeps until a completion, a knock at the door or the timeout.
    pub fn submit_and_sleep(&self, timeout: Option<Duration>) {
        self.fill_submission_queue();
        let timeout = timeout.map(Timespec::from);
        let args = timeout.as_ref().map_or(SubmitArgs::new(), |timeout| SubmitArgs::new().timespec(timeout));
        let wanted = usize::from(self.queued.borrow().is_empty());
        self.entered(self.uring.borrow().submitter().submit_with_args_and_flags(wanted, &args, self.sleep_flags));
    }

    /// Wakes the owner of each finished operation.
    pub fn reap(&self) {
        for completion in self.uring.borrow_mut().completion() {
            match completion.user_data() {
                DOOR if !cqueue::more(completion.flags()) => self.watch_door(),
                DOOR | CANCELLATION => {}
                // Its result has one bit, `IORING_NOTIF_USAGE_ZC_COPIED`.
                tag if cqueue::notif(completion.flags()) => self.loans.repay(tag, completion.result() < 0),
                tag => self.finish(tag, completion.result(), completion.flags()),
            }
        }
    }

    /// Cancels socket operations and waits for all the rest, but not for loans. Nothing reaches the kernel afterwards.
    pub fn stop(&self) {
        if self.stopped.replace(true) {
            return;
        }
        self.slots.borrow().iter().for_each(|(_, slot)| self.cancel(slot));
        while self.slots.borrow().iter().any(|(_, slot)| !matches!(slot.state, State::Finished(_))) {
            self.submit_and_sleep(None);
            self.reap();
        }
    }

    /// The eventfd is never read: each write to it ends in one more completion.
    fn watch_door(&self) {
        let watch = opcode::PollAdd::new(Fd(self.door), libc::POLLIN as u32).multi(true);
        if !self.stopped.get() {
            self.queued.borrow_mut().push_back(watch.build().user_data(DOOR));
        }
    }

    fn enqueue(&self, kind: Kind, entry: Entry, state: State) -> usize {
        self.operations.update(|count| count + 1);
        let mut slots = self.slots.borrow_mut();
        let tag = (self.operations.get() << 32) | slots.vacant_key() as u64;
        self.queued.borrow_mut().push_back(entry.user_data(tag));
        slots.insert(Slot { tag, kind, state })
    }

    fn cancel(&self, slot: &Slot) {
        if slot.kind.waits_for_peer {
            self.queued.borrow_mut().push_back(opcode::AsyncCancel::new(slot.tag).build().user_data(CANCELLATION));
        }
    }

    fn poll_slot(&self, key: usize, waker: &Waker) -> Poll<i32> {
        let mut slots = self.slots.borrow_mut();
        match &mut slots[key].state {
            &mut State::Finished(code) => {
                slots.remove(key);
                return Poll::Ready(code);
            }
            State::Awaited(Some(known)) => known.clone_from(waker),
            state => *state = State::Awaited(Some(waker.clone())),
        }
        Poll::Pending
    }

    fn finish(&self, tag: u64, code: i32, flags: u32) {
        let (key, mut slots) = (tag as u32 as usize, self.slots.borrow_mut());
        let slot = &mut slots[key];
        let (lends, before) = (slot.kind.lends, mem::replace(&mut slot.state, State::Finished(code)));
        drop(slots);
        if lends {
            self.loans.sent(tag, code, cqueue::more(flags));
        }
        match before {
            State::Awaited(waker) => waker.into_iter().for_each(Waker::wake),
            _ => self.discard(key, code),
        }
    }

    /// Frees the slot of a finished operation that nobody waits for.
    fn discard(&self, key: usize, code: i32) {
        if self.slots.borrow_mut().remove(key).kind.opens && code >= 0 {
            // SAFETY: the kernel has just made this descriptor, and nobody else has seen it.
            drop(unsafe { OwnedFd::from_raw_fd(code) });
        }
    }

    /// Moves queued operations to the kernel's queue, submitting whenever it is full and the kernel takes more.
    fn fill_submission_queue(&self) {
        loop {
            let (mut uring, mut queued) = (self.uring.borrow_mut(), self.queued.borrow_mut());
            let mut queue = uring.submission();
            // SAFETY: each entry's slot, or the claim on it, owns what the entry refers to until it completes.
            while queued.front().is_some_and(|entry| unsafe { queue.push(entry) }.is_ok()) {
                queued.pop_front();
            }
            drop(queue);
            drop(uring);
            if queued.is_empty() || self.enter() == 0 {
                return;
            }
        }
    }

    /// Enters the kernel without sleeping. Returns how many operations it took.
    fn enter(&self) -> usize {
        let mut uring = self.uring.borrow_mut();
        let count = uring.submission().len() as u32;
        // SAFETY: there is no argument, and the entries are valid as in `fill_submission_queue`.
        self.entered(unsafe { uring.submitter().enter::<libc::sigset_t>(count, 0, EnterFlags::GETEVENTS.bits(), None) })
    }

    fn entered(&self, result: io::Result<usize>) -> usize {
        self.enters.update(|count| count + 1);
        result.unwrap_or_else(|error| match error.raw_os_error() {
            // What was not submitted stays in the queue for the next turn.
            Some(libc::ETIME | libc::EINTR | libc::EAGAIN | libc::EBUSY | libc::ENOMEM) => 0,
            _ => panic!("io_uring_enter failed: {error}"),
        })
    }
}

impl Drop for Ring {
    /// After a panic, the kernel may still be using memory that the slots own.
    fn drop(&mut self) {
        self.stop();
    }
}

/// A future's hold on its slot.
struct Claim<'a, T: 'static> {
    ring: &'a Ring,
    key: usize,
    /// Taken when the result is.
    owned: Option<T>,
}

impl<T> Claim<'_, T> {
    fn poll(&mut self, waker: &Waker) -> Poll<Outcome<T>> {
        self.ring.poll_slot(self.key, waker).map(|code| {
            let result = usize::try_from(code).map_err(|_| io::Error::from_raw_os_error(-code));
            (result, self.owned.take().expect("polled after its end"))
        })
    }
}

impl<T: 'static> Drop for Claim<'_, T> {
    fn drop(&mut self) {
        let Some(owned) = self.owned.take() else { return };
        let mut slots = self.ring.slots.borrow_mut();
        let slot = &mut slots[self.key];
        if let State::Finished(code) = slot.state {
            drop(slots);
            self.ring.discard(self.key, code);
        } else {
            slot.state = State::Abandoned { _owned: Box::new(owned) };
            self.ring.cancel(slot);
        }
    }
}
