//! A thread beside the shard, for the few file operations that io_uring lacks.

use std::cell::RefCell;
use std::io;
use std::sync::mpsc;
use std::thread::{self, JoinHandle};

use futures_channel::oneshot;
use nix::sched::{CpuSet, sched_getaffinity, sched_setaffinity};
use nix::unistd::Pid;

type Job = Box<dyn FnOnce() + Send>;

/// Where the threads that work for this shard run: the process's CPUs less the shard's, if that leaves any.
///
/// Leaving the shard's in would not do. Linux narrows an io_uring worker's CPUs to its parent's if the two overlap.
pub(super) fn side_cpus() -> io::Result<CpuSet> {
    // The process's first thread is never pinned.
    let (process, shard) = (sched_getaffinity(Pid::this())?, sched_getaffinity(Pid::from_raw(0))?);
    let mut others = CpuSet::new();
    for cpu in 0..CpuSet::count() {
        if process.is_set(cpu)? && !shard.is_set(cpu)? {
            others.set(cpu)?;
        }
    }
    Ok(if others == CpuSet::new() { process } else { others })
}

/// Starts with its first job, and does them in order.
#[derive(Default)]
pub(super) struct SideThread {
    running: RefCell<Option<(mpsc::Sender<Job>, JoinHandle<()>)>>,
}

impl SideThread {
    pub async fn run<T: Send + 'static>(&self, job: impl FnOnce() -> io::Result<T> + Send + 'static) -> io::Result<T> {
        let (reply, result) = oneshot::channel();
        self.post(Box::new(move || drop(reply.send(job()))))?;
        result.await.map_err(|_| io::Error::other("the shard's side thread has panicked"))?
    }

    /// Waits for the jobs that are left.
    pub fn stop(&self) {
        if let Some((jobs, thread)) = self.running.take() {
            drop(jobs);
            thread.join().ok();
        }
    }

    fn post(&self, job: Job) -> io::Result<()> {
        let mut running = self.running.borrow_mut();
        let (jobs, _) = match &mut *running {
            Some(running) => running,
            none => none.insert(start()?),
        };
        // A job that cannot be sent drops its reply, and that tells the caller.
        jobs.send(job).ok();
        Ok(())
    }
}

fn start() -> io::Result<(mpsc::Sender<Job>, JoinHandle<()>)> {
    let (jobs, queue) = mpsc::channel::<Job>();
    let cpus = side_cpus()?;
    let thread = thread::Builder::new().name("bobbin-files".into()).spawn(move || {
        // It inherits the shard's pinning, and would take turns with it. That is slower but still correct.
        sched_setaffinity(Pid::from_raw(0), &cpus).ok();
        queue.into_iter().for_each(|job| job());
    })?;
    Ok((jobs, thread))
}
