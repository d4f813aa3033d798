//! Asks the kernel for a ring, with as many of its newer features as it has.

#![allow(unsafe_code)]

use std::{io, mem};

use io_uring::{IoUring, Probe, opcode};
use nix::sched::CpuSet;

use super::ReactorError;
use super::blocking::side_cpus;

/// Operations for one system call. More than this take another; the rings count as locked memory.
const SUBMISSION_ENTRIES: u32 = 256;

/// The kernel keeps completions that do not fit, at some cost.
const COMPLETION_ENTRIES: u32 = 1024;

/// The most kernel threads for file operations that block, and for others, of which we have none. A checkpoint's syncs
/// must leave one free for the journal.
const MAX_WORKERS: [u32; 2] = [32, 2];

/// One for this thread.
pub(super) fn ring() -> Result<IoUring, ReactorError> {
    let uring = set_up().map_err(ReactorError::from_setup)?;
    if let Err(error) = configure_workers(&uring) {
        tracing::debug!(%error, "io_uring's workers keep the kernel's defaults");
    }
    Ok(uring)
}

/// Finds out whether a ring can be had that does all we need.
pub(super) fn probe() -> Result<(), ReactorError> {
    supported_operations(&IoUring::new(1).map_err(ReactorError::from_setup)?).map(drop)
}

pub(super) fn supported_operations(uring: &IoUring) -> Result<Probe, ReactorError> {
    let mut probe = Probe::new();
    uring.submitter().register_probe(&mut probe).map_err(ReactorError::from_setup)?;
    // The newest feature that we cannot do without.
    if probe.is_supported(opcode::MkDirAt::CODE) { Ok(probe) } else { Err(ReactorError::TooOld) }
}

/// Asks, as far as the kernel knows how, that completions wait for our next turn instead of interrupting a task.
fn set_up() -> io::Result<IoUring> {
    let unknown = |result: &io::Result<_>| matches!(result, Err(error) if error.raw_os_error() == Some(libc::EINVAL));
    let mut plain = IoUring::builder();
    plain.setup_cqsize(COMPLETION_ENTRIES);
    let mut cooperative = plain.clone();
    cooperative.setup_submit_all().setup_coop_taskrun().setup_taskrun_flag();
    let mut deferred = cooperative.clone();
    deferred.setup_single_issuer().setup_defer_taskrun();
    let mut attempts = [deferred, cooperative].into_iter().map(|builder| builder.build(SUBMISSION_ENTRIES));
    attempts.find(|result| !unknown(result)).unwrap_or_else(|| plain.build(SUBMISSION_ENTRIES))
}

/// Bounds the kernel's workers, and keeps them from taking turns with the shard.
fn configure_workers(uring: &IoUring) -> io::Result<()> {
    uring.submitter().register_iowq_max_workers(&mut MAX_WORKERS.clone())?;
    // SAFETY: `CpuSet` is a transparent wrapper of `cpu_set_t`.
    let cpus = unsafe { mem::transmute::<CpuSet, libc::cpu_set_t>(side_cpus()?) };
    uring.submitter().register_iowq_aff(&cpus)
}
