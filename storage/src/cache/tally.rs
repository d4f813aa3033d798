//! Counts bytes for as long as their holder lives, on whichever thread it ends.

use std::sync::Arc;
use std::sync::atomic::{AtomicUsize, Ordering::Relaxed};

use bytes::Bytes;

#[derive(Default)]
pub(super) struct Tally(Arc<AtomicUsize>);

impl Tally {
    pub fn bytes(&self) -> usize {
        self.0.load(Relaxed)
    }

    pub fn count(&self, bytes: usize) -> Counted {
        self.0.fetch_add(bytes, Relaxed);
        Counted { total: self.0.clone(), bytes }
    }

    /// Counts `bytes` until their last reference goes.
    pub fn share(&self, bytes: Vec<u8>) -> Bytes {
        Bytes::from_owner(CountedVec { _counted: self.count(bytes.capacity()), bytes })
    }
}

pub(super) struct Counted {
    total: Arc<AtomicUsize>,
    bytes: usize,
}

impl Counted {
    pub fn set(&mut self, bytes: usize) {
        if bytes != self.bytes {
            self.total.fetch_add(bytes, Relaxed);
            self.total.fetch_sub(std::mem::replace(&mut self.bytes, bytes), Relaxed);
        }
    }
}

impl Drop for Counted {
    fn drop(&mut self) {
        self.total.fetch_sub(self.bytes, Relaxed);
    }
}

struct CountedVec {
    bytes: Vec<u8>,
    _counted: Counted,
}

impl AsRef<[u8]> for CountedVec {
    fn as_ref(&self) -> &[u8] {
        &self.bytes
    }
}
