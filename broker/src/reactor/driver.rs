//! A shard's main loop: foreground tasks, a turn of the ring, perhaps a slice of background work, and again.

use std::cell::{Cell, RefCell};
use std::future::poll_fn;
use std::rc::Rc;
use std::sync::Arc;
use std::task::{Poll, Waker};
use std::time::{Duration, SystemTime, UNIX_EPOCH};

use bobbin_storage::env::{LocalFuture, Priority, Runtime};
use fastrand::Rng;

use super::bell::Door;
use super::blocking::SideThread;
use super::busy_poll::{BusyPoll, Idling};
use super::executor::Queues;
use super::ring::Ring;
use super::tasks::Tasks;
use super::timers::{Timers, now};
use super::usage::{Timesheet, Turn};
use super::{ReactorError, Stats};

/// How long tasks that keep waking each other may hold back the operations that they have queued.
const FOREGROUND_SLICE: Duration = Duration::from_micros(200);

/// The clock is read between rounds, so a round is kept short enough for the slice to mean something.
const ROUND_TASKS: usize = 64;

/// No background task starts a poll later than this into a slice. That and one poll is what a request may wait.
const BACKGROUND_SLICE: Duration = Duration::from_micros(50);

/// While both have work, the foreground gets this many times the background's time.
pub(super) const FOREGROUND_WEIGHT: u32 = 7;

/// A slice looks long when the kernel preempts us in it. That must not shut background work out for long.
const MAX_BACKGROUND_PAUSE: Duration = Duration::from_millis(10);

/// Keeps a deadline of "never" within what the kernel's timers take.
const MAX_SLEEP: Duration = Duration::from_secs(24 * 3600);

/// Tasks that wait for the ring's next turn.
#[derive(Default)]
struct Turns {
    count: Cell<u64>,
    waiting: RefCell<Vec<Waker>>,
}

pub(super) struct Driver {
    pub ring: Rc<Ring>,
    pub side_thread: SideThread,
    pub busy_poll: Rc<BusyPoll>,
    pub timesheet: Timesheet,
    pub started_ms: i64,
    door: Arc<Door>,
    tasks: Rc<Tasks>,
    timers: Rc<Timers>,
    turns: Rc<Turns>,
    rng: RefCell<Rng>,
}

impl Driver {
    pub fn new(busy_poll: Duration) -> Result<Driver, ReactorError> {
        let door = Door::install().map_err(ReactorError::Resources)?;
        // Ids come from this, so two nodes that start at the same moment must differ.
        let seed =
            getrandom::u64().map_err(|error| ReactorError::Resources(std::io::Error::other(error.to_string())))?;
        let ring = Rc::new(Ring::new(door.eventfd())?);
        Ok(Driver {
            busy_poll: Rc::new(BusyPoll::new(busy_poll, &ring)),
            ring,
            side_thread: SideThread::default(),
            tasks: Rc::new(Tasks::new(door.clone())),
            door,
            timers: Rc::default(),
            turns: Rc::default(),
            rng: RefCell::new(Rng::with_seed(seed)),
            timesheet: Timesheet::new(now()),
            started_ms: wall_clock_ms(),
        })
    }

    pub fn stats(&self) -> Stats {
        Stats { enters: self.ring.enters(), usage: self.timesheet.usage(), zero_copy: self.ring.loans.stats() }
    }

    pub async fn run<T: 'static>(&self, queues: Queues, main: impl Future<Output = T> + 'static) -> T {
        let output = Rc::new(Cell::new(None));
        let slot = output.clone();
        self.tasks.spawn(Priority::Foreground, Box::pin(async move { slot.set(Some(main.await)) }));
        let (mut background_due, mut worked_at) = (now(), now());
        loop {
            if self.tasks.any_woken(Priority::Foreground) {
                worked_at = self.run_foreground(&queues).await;
            }
            if let Some(output) = output.take() {
                self.stop(&queues).await;
                return output;
            }
            let turned_at = self.turn(worked_at);
            if self.tasks.any_woken(Priority::Background)
                && (turned_at >= background_due || !self.tasks.any_woken(Priority::Foreground))
            {
                let ended_at = self.run_background(&queues, turned_at).await;
                background_due = ended_at + ((ended_at - turned_at) * FOREGROUND_WEIGHT).min(MAX_BACKGROUND_PAUSE);
            }
        }
    }

    /// Returns the time at which it stopped.
    async fn run_foreground(&self, queues: &Queues) -> Duration {
        let deadline = now() + FOREGROUND_SLICE;
        loop {
            self.tasks.run_round(queues, Priority::Foreground, ROUND_TASKS).await;
            let now = now();
            if now >= deadline || !self.tasks.any_woken(Priority::Foreground) {
                return now;
            }
        }
    }

    /// Returns the time at which it stopped.
    async fn run_background(&self, queues: &Queues, started_at: Duration) -> Duration {
        loop {
            self.tasks.run_round(queues, Priority::Background, 1).await;
            let now = now();
            if now >= started_at + BACKGROUND_SLICE || !self.tasks.any_woken(Priority::Background) {
                return now;
            }
        }
    }

    /// Submits and reaps, waiting in the kernel if nothing can run. Returns the time afterwards.
    fn turn(&self, worked_at: Duration) -> Duration {
        let before = now();
        let is_idle = self.tasks.none_woken() && self.turns.waiting.borrow().is_empty();
        let slept = is_idle && self.wait(worked_at, before);
        if !slept {
            self.ring.submit();
        }
        let after = now();
        let turn = match (slept, is_idle && worked_at <= self.timesheet.turned_at()) {
            (true, _) => Turn::Slept,
            (false, true) => Turn::Spun,
            (false, false) => Turn::Submitted,
        };
        self.timesheet.note(turn, before, after);
        self.ring.reap();
        self.timers.fire(after);
        self.turns.count.update(|count| count + 1);
        self.turns.waiting.borrow_mut().drain(..).for_each(Waker::wake);
        after
    }

    /// False if the shard is to spin instead, or another thread has just woken a task.
    fn wait(&self, worked_at: Duration, now: Duration) -> bool {
        let Idling::Wait(limit) = self.busy_poll.idling(worked_at, now) else { return false };
        let until_timer = self.timers.next_deadline().map(|deadline| deadline.saturating_sub(now).min(MAX_SLEEP));
        let timeout = until_timer.into_iter().chain(limit).min();
        self.door.sleep_unless_woken(|| self.ring.submit_and_sleep(timeout))
    }

    async fn stop(&self, queues: &Queues) {
        self.tasks.stop(queues).await;
        self.side_thread.stop();
        self.ring.stop();
        Door::uninstall();
    }
}

fn wall_clock_ms() -> i64 {
    SystemTime::now().duration_since(UNIX_EPOCH).map_or(0, |since| since.as_millis() as i64)
}

impl Runtime for Driver {
    fn now(&self) -> Duration {
        now()
    }

    fn wall_clock_ms(&self) -> i64 {
        wall_clock_ms()
    }

    fn sleep_until(&self, deadline: Duration) -> LocalFuture<()> {
        Box::pin(self.timers.sleep_until(deadline, now))
    }

    fn spawn(&self, priority: Priority, task: LocalFuture<()>) {
        self.tasks.spawn(priority, task);
    }

    fn yield_now(&self) -> LocalFuture<()> {
        let (turns, mut first_turn) = (self.turns.clone(), None);
        Box::pin(poll_fn(move |cx| {
            if *first_turn.get_or_insert(turns.count.get()) < turns.count.get() {
                return Poll::Ready(());
            }
            turns.waiting.borrow_mut().push(cx.waker().clone());
            Poll::Pending
        }))
    }

    fn random(&self) -> u64 {
        self.rng.borrow_mut().u64(..)
    }
}
