//! Why a shard cannot start, and what the operator can do about it.

use std::io;

use nix::sys::resource::{Resource, getrlimit};

/// The executor refuses to start with less.
const MIN_LOCKED_BYTES: u64 = 512 * 1024;

#[derive(Debug, thiserror::Error)]
pub enum ReactorError {
    #[error(
        "io_uring is blocked ({0}). In a container, use a seccomp profile that allows io_uring_setup, io_uring_enter \
         and io_uring_register, or `--security-opt seccomp=unconfined`. On a host, set the sysctl \
         kernel.io_uring_disabled to 0"
    )]
    Blocked(io::Error),
    #[error("this kernel's io_uring is too old. Use Linux 5.15 or later")]
    TooOld,
    #[error(
        "too little memory may be locked for io_uring: the limit is {} KiB for all of this user's processes, and a \
         shard may need {} KiB. Raise it with `ulimit -l`, systemd's LimitMEMLOCK or Docker's `--ulimit memlock=-1`, \
         or lower num.shards",
        .limit_bytes / 1024, MIN_LOCKED_BYTES / 1024
    )]
    LockedMemory { limit_bytes: u64 },
    #[error("cannot pin a shard to CPU {cpu} ({reason}). Give shard.cpus only CPUs that this process may use")]
    Cpu { cpu: usize, reason: String },
    #[error("cannot start a shard ({0}). Check the limits on open files and threads, or lower num.shards")]
    Resources(io::Error),
    #[error("cannot start a shard's executor: {0}")]
    Executor(String),
}

impl ReactorError {
    /// Explains a failure to set up a ring.
    pub(super) fn from_setup(error: io::Error) -> ReactorError {
        match error.raw_os_error() {
            Some(libc::EPERM | libc::EACCES | libc::ENOSYS) => ReactorError::Blocked(error),
            Some(libc::EINVAL) => ReactorError::TooOld,
            Some(libc::ENOMEM) if locked_limit_bytes() != libc::RLIM_INFINITY => {
                ReactorError::LockedMemory { limit_bytes: locked_limit_bytes() }
            }
            _ => ReactorError::Resources(error),
        }
    }
}

pub(super) fn check_locked_memory() -> Result<(), ReactorError> {
    match locked_limit_bytes() {
        limit_bytes @ ..MIN_LOCKED_BYTES => Err(ReactorError::LockedMemory { limit_bytes }),
        _ => Ok(()),
    }
}

fn locked_limit_bytes() -> u64 {
    getrlimit(Resource::RLIMIT_MEMLOCK).map_or(libc::RLIM_INFINITY, |(soft, _)| soft)
}
