//! Threads for work that would stall a shard: signatures, password hashes, files and OAuth providers.

use std::io;
use std::sync::mpsc::{self, Receiver, Sender};
use std::sync::{Arc, Mutex, Weak};
use std::thread;

use futures_channel::oneshot;
use nix::sched::{CpuSet, sched_getaffinity, sched_setaffinity};
use nix::unistd::Pid;

/// Whoever waits for a job owns it, and the queue only points to it. So a job goes when its connection does, and there
/// are never more of them than connections, which have their own limits.
type Job = Mutex<Option<Box<dyn FnOnce() + Send>>>;

/// They start with the first job, take jobs in order, and end when this is dropped.
pub(super) struct Workers {
    name: &'static str,
    count: usize,
    cpus: CpuSet,
    queue: Mutex<Option<Sender<Weak<Job>>>>,
}

impl Workers {
    pub fn new(name: &'static str, count: usize, cpus: CpuSet) -> Workers {
        Workers { name, count, cpus, queue: Mutex::default() }
    }

    /// Fails only if no thread can be started.
    pub async fn run<T: Send + 'static>(&self, work: impl FnOnce() -> T + Send + 'static) -> io::Result<T> {
        let (reply, result) = oneshot::channel();
        let job: Arc<Job> = Arc::new(Mutex::new(Some(Box::new(move || drop(reply.send(work()))))));
        self.post(Arc::downgrade(&job))?;
        result.await.map_err(|_| io::Error::other("a worker thread has panicked"))
    }

    fn post(&self, job: Weak<Job>) -> io::Result<()> {
        let mut queue = self.queue.lock().expect("nothing panics with this lock");
        let queue = match &mut *queue {
            Some(queue) => queue,
            none => none.insert(self.start()?),
        };
        queue.send(job).map_err(|_| io::Error::other("the worker threads have ended"))
    }

    fn start(&self) -> io::Result<Sender<Weak<Job>>> {
        let (queue, jobs) = mpsc::channel();
        let jobs = Arc::new(Mutex::new(jobs));
        for _ in 0..self.count {
            let (jobs, cpus) = (jobs.clone(), self.cpus);
            thread::Builder::new().name(self.name.into()).spawn(move || {
                // It inherits a shard's pinning, and would take turns with it. That is slower but still correct.
                sched_setaffinity(Pid::from_raw(0), &cpus).ok();
                work(&jobs);
            })?;
        }
        Ok(queue)
    }
}

fn work(jobs: &Mutex<Receiver<Weak<Job>>>) {
    let next = || jobs.lock().ok()?.recv().ok();
    while let Some(job) = next() {
        if let Some(job) = job.upgrade().and_then(|job| job.lock().ok()?.take()) {
            job();
        }
    }
}

/// The process's CPUs that no shard is pinned to, or all of them if that leaves none.
pub(super) fn spare_cpus(shard_cpus: &[Option<usize>]) -> io::Result<CpuSet> {
    let all = sched_getaffinity(Pid::this())?;
    let mut spare = all;
    shard_cpus.iter().flatten().try_for_each(|cpu| spare.unset(*cpu))?;
    Ok(if spare == CpuSet::new() { all } else { spare })
}

#[cfg(test)]
mod tests {
    use std::pin::pin;

    use futures_util::FutureExt;

    use super::*;

    #[test]
    fn a_job_whose_caller_has_gone_is_freed_at_once_and_never_runs() {
        let workers = Workers::new("test", 1, spare_cpus(&[]).unwrap());
        let ((release, held), (report, reports)) = (mpsc::channel::<()>(), mpsc::channel());
        let mut first = pin!(workers.run(move || held.recv()));
        assert!(first.as_mut().now_or_never().is_none());

        let payload = Arc::new("abandoned");
        let (captured, abandoned_report) = (payload.clone(), report.clone());
        assert!(workers.run(move || abandoned_report.send(*captured)).now_or_never().is_none());
        assert_eq!(Arc::strong_count(&payload), 1);

        let mut last = pin!(workers.run(move || report.send("awaited")));
        assert!(last.as_mut().now_or_never().is_none());
        drop(release);
        assert_eq!(reports.iter().collect::<Vec<_>>(), ["awaited"]);
    }
}
