//! Which data folder a log is in, and which it is on its way to.

use std::cell::{Cell, OnceCell, RefCell};
use std::ops::Deref;
use std::rc::Rc;

use bobbin_protocol::Offset;

use crate::dir::Dir;
use crate::env::Signal;

/// Dereferences to the data folder that the log is in now. That changes only under the log's writer lock.
pub(crate) struct Place {
    first: Rc<Dir>,
    /// Every data folder, from the first move on. None is ever let go, so a reference stays good across a move.
    all: OnceCell<Vec<Rc<Dir>>>,
    index: Cell<usize>,
    moves: Cell<u64>,
    pub(super) transit: RefCell<Option<Rc<Transit>>>,
    /// While this holds, the log's files may be under neither the old name nor the new.
    pub(super) renaming: Cell<bool>,
    /// Tells of a change to either of the two fields above, and of a cancellation.
    pub(super) changed: Signal,
}

/// A move that has not ended.
pub(crate) struct Transit {
    pub target: Rc<Dir>,
    pub copied_bytes: Cell<u64>,
    /// The copy has at least the records below this.
    pub copied_offset: Cell<Offset>,
    pub(super) cancelled: Cell<bool>,
}

impl Place {
    pub fn new(first: Rc<Dir>) -> Place {
        let (all, index, moves, transit, renaming, changed) = Default::default();
        Place { first, all, index, moves, transit, renaming, changed }
    }

    pub fn transit(&self) -> Option<Rc<Transit>> {
        self.transit.borrow().clone()
    }

    pub fn current(&self) -> &Rc<Dir> {
        self.all.get().map_or(&self.first, |all| &all[self.index.get()])
    }

    pub fn is(&self, dir: &Dir) -> bool {
        std::ptr::eq(&**self, dir)
    }

    pub fn moves(&self) -> u64 {
        self.moves.get()
    }

    /// Whether a path that was made at an earlier count of [`Place::moves`] is out of date.
    pub async fn has_moved_since(&self, moves: u64) -> bool {
        self.changed.until(|| (!self.renaming.get()).then(|| self.moves() != moves)).await
    }

    pub(super) fn switch(&self, to: &Rc<Dir>, all: impl Iterator<Item = Rc<Dir>>) {
        let all = self.all.get_or_init(|| all.collect());
        self.moves.update(|moves| moves + 1);
        self.index.set(all.iter().position(|dir| Rc::ptr_eq(dir, to)).expect("a log stays within its store"));
    }
}

impl Deref for Place {
    type Target = Dir;

    fn deref(&self) -> &Dir {
        self.current()
    }
}
