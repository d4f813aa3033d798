//! One of `log.dirs`, as one shard sees it. Its logs share a journal, and fail together.

use std::cell::{Cell, OnceCell, RefCell};
use std::collections::VecDeque;
use std::path::PathBuf;
use std::rc::Rc;

use crate::env::Signal;
use crate::error::LogError;
use crate::log::Replica;
use crate::pacer::Pacer;
use crate::shared::Shared;
use crate::space::Room;

pub(crate) struct Dir {
    pub shared: Rc<Shared>,
    pub root: PathBuf,
    pub room: Rc<Room>,
    pub pacer: Pacer,
    pub log_count: Cell<usize>,
    /// Logs that have something for the next journal write.
    pub touched: RefCell<VecDeque<Rc<Replica>>>,
    pub commit_wanted: Signal,
    /// Wakes the journal's other tasks, and whoever waits for them.
    pub changed: Signal,
    failure: OnceCell<LogError>,
}

impl Dir {
    pub fn new(shared: Rc<Shared>, root: PathBuf) -> Rc<Dir> {
        Rc::new(Dir {
            room: shared.patient_disk.room_of(&root).clone(),
            shared,
            root,
            pacer: Pacer::default(),
            log_count: Cell::new(0),
            touched: RefCell::default(),
            commit_wanted: Signal::default(),
            changed: Signal::default(),
            failure: OnceCell::new(),
        })
    }

    pub fn failure(&self) -> Option<&LogError> {
        self.failure.get()
    }

    pub fn check(&self) -> Result<(), LogError> {
        self.failure().cloned().map_or(Ok(()), Err)
    }

    /// Whether the journal's tasks should end.
    pub fn is_stopping(&self) -> bool {
        self.shared.closing.get() || self.failure().is_some()
    }

    /// Takes every log here offline. After a failed write or sync nobody knows what the disk holds, and only recovery
    /// can find out.
    pub fn fail(&self, error: &LogError) {
        if self.failure.set(error.clone()).is_ok() {
            let (root, shard) = (&self.root, self.shared.config.shard);
            match error {
                LogError::Offline { .. } if shard.0 > 0 => {}
                LogError::Offline { .. } => tracing::error!("{error}"),
                _ => {
                    tracing::error!("the data folder {root:?} is offline on shard {shard}: {error}");
                    self.room.stop_waiting();
                }
            }
            self.shared.logs.borrow().values().filter(|log| std::ptr::eq(&*log.dir, self)).for_each(Replica::report);
            self.wake_all();
        }
    }

    pub fn wake_all(&self) {
        self.commit_wanted.notify();
        self.changed.notify();
        self.room.wake();
    }
}
