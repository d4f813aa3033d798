//! The storage engine on a simulated disk.
//!
//! Seeded tests print the seed that failed. `BOBBIN_SEEDS=n` runs n seeds of each, and `BOBBIN_SEED=s` runs one.

mod compaction;
mod copies;
mod crashes;
mod damage;
mod faults;
mod folders;
mod leaving;
mod limits;
mod logs;
mod model;
mod moves;
mod pacing;
mod repair;
mod restarts;
mod retention;
mod rig;
mod seeks;
mod space;
mod transactions;
mod truncation;
mod versions;
mod watermark;
