//! The generator's time, and its way to wait for a socket or a moment.

use std::io::{self, ErrorKind};
use std::os::fd::{AsFd, AsRawFd};
use std::time::{Duration, Instant, SystemTime};

use mio::unix::SourceFd;
use mio::{Events, Interest, Poll, Registry, Token};
use nix::sys::timerfd::{ClockId, Expiration, TimerFd, TimerFlags, TimerSetTimeFlags};

/// Nanoseconds since 1970, so that one host can read another's stamps.
pub type Nanos = u64;

pub const MILLISECOND: Nanos = 1_000_000;
pub const SECOND: Nanos = 1_000 * MILLISECOND;
/// Waking from sleep can take this long, so the end of each wait is spent polling.
const SPIN: Nanos = 100_000;
pub const TIMER: Token = Token(usize::MAX);

/// Reads the calendar once, so a step of the system's clock does not disturb a run.
#[derive(Clone, Copy)]
pub struct Clock {
    origin: Instant,
    origin_nanos: Nanos,
}

impl Clock {
    pub fn start() -> Clock {
        Clock { origin: Instant::now(), origin_nanos: since_1970(SystemTime::now()) }
    }

    #[inline]
    pub fn now(&self) -> Nanos {
        self.origin_nanos + nanos(self.origin.elapsed())
    }
}

#[inline]
pub fn nanos(duration: Duration) -> Nanos {
    duration.as_nanos().min(u128::from(Nanos::MAX / 4)) as Nanos
}

pub fn seconds(nanos: Nanos) -> f64 {
    nanos as f64 / SECOND as f64
}

pub fn since_1970(time: SystemTime) -> Nanos {
    nanos(time.duration_since(SystemTime::UNIX_EPOCH).unwrap_or_default())
}

/// `epoll` with a timer, since its own timeout counts whole milliseconds.
pub struct Poller {
    poll: Poll,
    timer: TimerFd,
    armed_for: Nanos,
    spin: Nanos,
}

impl Poller {
    pub fn new(spins: bool) -> io::Result<Poller> {
        let poll = Poll::new()?;
        let timer = TimerFd::new(ClockId::CLOCK_MONOTONIC, TimerFlags::TFD_NONBLOCK | TimerFlags::TFD_CLOEXEC)?;
        poll.registry().register(&mut SourceFd(&timer.as_fd().as_raw_fd()), TIMER, Interest::READABLE)?;
        Ok(Poller { poll, timer, armed_for: 0, spin: if spins { SPIN } else { 0 } })
    }

    pub fn registry(&self) -> &Registry {
        self.poll.registry()
    }

    /// Returns at the first event, and somewhat before `until` at the latest. Says whether it was willing to sleep.
    pub fn wait(&mut self, events: &mut Events, now: Nanos, until: Nanos) -> io::Result<bool> {
        let wake_at = until.saturating_sub(self.spin);
        let sleeps = wake_at > now;
        if sleeps && self.armed_for != wake_at {
            let after = Expiration::OneShot(Duration::from_nanos(wake_at - now).into());
            self.timer.set(after, TimerSetTimeFlags::empty())?;
            self.armed_for = wake_at;
        }
        match self.poll.poll(events, (!sleeps).then_some(Duration::ZERO)) {
            Err(error) if error.kind() != ErrorKind::Interrupted => return Err(error),
            _ if events.iter().any(|event| event.token() == TIMER) => self.armed_for = 0,
            _ => {}
        }
        Ok(sleeps)
    }
}
