//! Setting a timer among many others, then cancelling it or letting it fire.

use std::cell::Cell;
use std::pin::Pin;
use std::rc::Rc;
use std::task::{Context, Waker};
use std::time::Duration;

use bobbin_storage::env::Timers;

use crate::{Case, REPEATS};

/// As many as a shard with this many parked fetches has.
const OTHER_TIMERS: u64 = 1000;
const OTHERS_FROM_MS: u64 = 60_000;

fn is_ready(sleep: &mut (impl Future + Unpin)) -> bool {
    Pin::new(sleep).poll(&mut Context::from_waker(Waker::noop())).is_ready()
}

/// Repeats `operation`, which is given a number that rises from 0.
fn among_others(operation: impl Fn(&Rc<Timers>, u64) + 'static) -> Case {
    let timers = Rc::new(Timers::default());
    let sleep = |n| timers.sleep_until(Duration::from_millis(OTHERS_FROM_MS + n), || Duration::ZERO);
    let mut others: Vec<_> = (0..OTHER_TIMERS).map(sleep).collect();
    assert!(!others.iter_mut().any(is_ready));
    Box::new(move || {
        let _still_waiting = &others;
        (0..REPEATS as u64).for_each(|n| operation(&timers, n));
        assert_eq!(timers.next_deadline(), Some(Duration::from_millis(OTHERS_FROM_MS)));
    })
}

/// What a fetch does whose records come before its time is up.
pub fn cancel() -> Case {
    among_others(|timers, n| {
        let mut sleep = timers.sleep_until(Duration::from_millis(OTHERS_FROM_MS - 500 + n), || Duration::ZERO);
        assert!(!is_ready(&mut sleep));
    })
}

pub fn fire() -> Case {
    among_others(|timers, n| {
        let (now, deadline) = (Cell::new(Duration::from_millis(n)), Duration::from_millis(n + 1));
        let mut sleep = timers.sleep_until(deadline, || now.get());
        assert!(!is_ready(&mut sleep));
        now.set(deadline);
        timers.fire(deadline);
        assert!(timers.next_deadline() > Some(deadline) && is_ready(&mut sleep));
    })
}
