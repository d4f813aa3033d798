//! Lets one parked fetch wait for any of its partitions.

use std::cell::Cell;
use std::rc::Rc;

use bobbin_storage::env::Signal;
use slab::Slab;

use super::Partition;

/// Each change to a partition walks past the empty places among its alarms too, so those of a crowd that has left must go.
const KEPT_PLACES: usize = 64;

/// Rings once, and stays rung.
#[derive(Default)]
pub(crate) struct Alarm {
    rung: Cell<bool>,
    signal: Signal,
}

impl Alarm {
    pub fn ring(&self) {
        if !self.rung.replace(true) {
            self.signal.notify();
        }
    }

    pub async fn rung(&self) {
        self.signal.until(|| self.rung.get().then_some(())).await;
    }
}

/// While this lives, any change to the partition rings the alarm.
pub(crate) struct Watch {
    partition: Rc<Partition>,
    key: usize,
}

impl Watch {
    pub fn new(partition: Rc<Partition>, alarm: Rc<Alarm>) -> Watch {
        let key = partition.alarms.borrow_mut().insert(alarm);
        Watch { partition, key }
    }
}

impl Drop for Watch {
    fn drop(&mut self) {
        let mut alarms = self.partition.alarms.borrow_mut();
        alarms.remove(self.key);
        if alarms.is_empty() && alarms.capacity() > KEPT_PLACES {
            *alarms = Slab::new();
        }
    }
}
