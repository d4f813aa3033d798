//! Starts any build of Bobbin the way a comparison does, for the gate and for `scale`.

use std::path::Path;
use std::rc::Rc;

use anyhow::Result;
use bobbin_tuning::disk;

pub use super::broker::Broker;
use super::launch::{Program, owned};
pub use super::measure::measure;
use super::placement::Placement;
use super::programs::Bobbin;
use super::scratch::Scratch;
use super::subject::Subject;
pub use super::wait::{PATIENCE, RECOVERY_PATIENCE, wait_until};
use crate::host::cpu;

const RUN_LIMIT_BYTES: u64 = 3 << 30;

/// A folder and CPUs for brokers. It must outlive them.
pub struct Site {
    placement: Placement,
    scratch: Scratch,
}

impl Site {
    /// Pins the calling thread to the load's CPU.
    pub fn new(work_dir: &Path) -> Result<Self> {
        let scratch = Scratch::create(work_dir)?;
        let placement = Placement::choose(cpu::allowed()?, &disk::interrupt_cpus(scratch.path()), &[])?;
        cpu::pin_this_thread(&[placement.load])?;
        Ok(Self { placement, scratch })
    }

    /// One shard with the default settings, on an empty folder.
    pub fn start(&self, program: &Path) -> Result<Broker> {
        self.start_node(Some(program), &[])
    }

    /// The same with `settings`. By default, the program is the one beside this one.
    pub fn start_node(&self, program: Option<&Path>, settings: &[(&str, &str)]) -> Result<Broker> {
        self.start_as(Subject::Bobbin, program, settings)
    }

    /// Three such nodes on one CPU.
    pub fn start_cluster(&self, program: Option<&Path>, settings: &[(&str, &str)]) -> Result<Broker> {
        self.start_as(Subject::BobbinCluster, program, settings)
    }

    fn start_as(&self, subject: Subject, program: Option<&Path>, settings: &[(&str, &str)]) -> Result<Broker> {
        let program = Program::Bobbin(Rc::new(Bobbin::find(program)?));
        let mut broker = Broker::prepare(&program, subject, &owned(settings), self.scratch.path(), &self.placement)?;
        broker.run_limit_bytes = RUN_LIMIT_BYTES;
        broker.start()?;
        Ok(broker)
    }
}
