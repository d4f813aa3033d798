//! A queue in which sources take turns, so that one with a long backlog delays each other by one item.

use std::collections::{HashMap, VecDeque};
use std::hash::Hash;

pub(super) struct Turns<S, T> {
    /// Each source that has a backlog, once.
    order: VecDeque<S>,
    /// None is empty.
    backlogs: HashMap<S, VecDeque<T>>,
}

impl<S, T> Default for Turns<S, T> {
    fn default() -> Self {
        Turns { order: VecDeque::new(), backlogs: HashMap::new() }
    }
}

impl<S: Copy + Eq + Hash, T> Turns<S, T> {
    pub fn push(&mut self, source: S, item: T) {
        let backlog = self.backlogs.entry(source).or_default();
        if backlog.is_empty() {
            self.order.push_back(source);
        }
        backlog.push_back(item);
    }

    /// The oldest item of the source whose turn it is.
    pub fn pop(&mut self) -> Option<T> {
        let source = self.order.pop_front()?;
        let backlog = self.backlogs.get_mut(&source)?;
        let item = backlog.pop_front();
        if backlog.is_empty() {
            self.backlogs.remove(&source);
        } else {
            self.order.push_back(source);
        }
        item
    }
}
