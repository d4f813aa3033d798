//! Everything that storage and the shards need from the outside world, as traits.
//!
//! The broker implements them on io_uring and [`crate::sim`] implements them in memory, so a simulation runs the code
//! that ships.

mod aligned;
mod disk;
mod runtime;
mod signal;
mod timers;

use std::pin::Pin;
use std::rc::Rc;

pub use aligned::{AlignedBuf, BLOCK_BYTES};
pub use disk::{Caching, DirEntry, Disk, File, Open, Space, Written};
pub use runtime::{Priority, Runtime};
pub use signal::Signal;
pub use timers::Timers;

/// A future that stays on its shard.
pub type LocalFuture<T> = Pin<Box<dyn Future<Output = T>>>;

/// One shard's view of the outside world.
#[derive(Clone)]
pub struct Env {
    pub disk: Rc<dyn Disk>,
    pub runtime: Rc<dyn Runtime>,
}
