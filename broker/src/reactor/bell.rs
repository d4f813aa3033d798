//! The wakers that tasks see. A wake only notes the task's key, which is how the driver knows when it may sleep.

use std::cell::{Cell, RefCell};
use std::fs::File;
use std::io::{self, Write};
use std::os::fd::{AsRawFd, RawFd};
use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering, fence};
use std::task::Wake;

use crossbeam_queue::SegQueue;

use super::syscalls;

thread_local! {
    /// The address of the door of the shard that this thread runs, if it runs one.
    static OWN_DOOR: Cell<usize> = const { Cell::new(0) };
    static WOKEN_HERE: RefCell<Vec<usize>> = const { RefCell::new(Vec::new()) };
}

/// Where wakes reach a shard.
pub(super) struct Door {
    woken_from_afar: SegQueue<usize>,
    asleep: AtomicBool,
    /// The shard's ring watches it.
    eventfd: File,
}

impl Door {
    /// Makes this thread's door.
    pub fn install() -> io::Result<Arc<Door>> {
        let eventfd = syscalls::eventfd()?.into();
        let door = Arc::new(Door { woken_from_afar: SegQueue::new(), asleep: AtomicBool::new(false), eventfd });
        OWN_DOOR.set(Arc::as_ptr(&door).addr());
        Ok(door)
    }

    /// Makes later wakes on this thread, such as those from thread-local destructors, count as from afar.
    pub fn uninstall() {
        OWN_DOOR.set(0);
    }

    pub fn eventfd(&self) -> RawFd {
        self.eventfd.as_raw_fd()
    }

    /// Hands over the keys of the tasks woken since the last call. `each` must not wake any.
    pub fn collect(&self, mut each: impl FnMut(usize)) {
        WOKEN_HERE.with_borrow_mut(|keys| keys.drain(..).for_each(&mut each));
        std::iter::from_fn(|| self.woken_from_afar.pop()).for_each(each);
    }

    /// Calls `sleep` unless another thread has woken a task. One that does so meanwhile writes to the eventfd.
    pub fn sleep_unless_woken(&self, sleep: impl FnOnce()) -> bool {
        self.asleep.store(true, Ordering::Relaxed);
        // Pairs with the fence in `knock`: either we see its key or it sees our flag.
        fence(Ordering::SeqCst);
        let quiet = self.woken_from_afar.is_empty();
        if quiet {
            sleep();
        }
        self.asleep.store(false, Ordering::Relaxed);
        quiet
    }

    fn knock(&self, key: usize) {
        self.woken_from_afar.push(key);
        fence(Ordering::SeqCst);
        if self.asleep.load(Ordering::Relaxed) && self.asleep.swap(false, Ordering::Relaxed) {
            (&self.eventfd).write_all(&1u64.to_ne_bytes()).expect("an eventfd takes 2^64 - 2 writes");
        }
    }
}

/// One task's waker.
pub(super) struct Bell {
    door: Arc<Door>,
    key: usize,
    rung: AtomicBool,
}

impl Bell {
    pub fn new(door: Arc<Door>, key: usize) -> Arc<Bell> {
        Arc::new(Bell { door, key, rung: AtomicBool::new(false) })
    }

    /// Call before each poll. It is a swap so that the poll sees what every waker so far has written.
    pub fn rearm(&self) {
        self.rung.swap(false, Ordering::AcqRel);
    }

    /// Call when the task has ended.
    pub fn silence(&self) {
        self.rung.store(true, Ordering::Relaxed);
    }
}

impl Wake for Bell {
    fn wake(self: Arc<Self>) {
        self.wake_by_ref();
    }

    fn wake_by_ref(self: &Arc<Self>) {
        if self.rung.swap(true, Ordering::AcqRel) {
            return;
        }
        if OWN_DOOR.get() == Arc::as_ptr(&self.door).addr() {
            WOKEN_HERE.with_borrow_mut(|keys| keys.push(self.key));
        } else {
            self.door.knock(self.key);
        }
    }
}
