//! The storage engine on a simulated disk.
//!
//! Seeded tests print the seed that failed. `BOBBIN_SEEDS=n` runs n seeds of each, and `BOBBIN_SEED=s` runs one.

mod compaction;
mod crashes;
mod damage;
mod faults;
mod folders;
mod limits;
mod logs;
mod model;
mod moves;
mod pacing;
mod repair;
mod retention;
mod rig;
mod space;
