//! Threads for work that would stall a shard: signatures, password hashes, files and OAuth providers.

use std::io;
use std::net::IpAddr;
use std::sync::{Arc, Condvar, Mutex, MutexGuard, Weak};
use std::thread;

use futures_channel::oneshot;
use nix::sched::{CpuSet, sched_getaffinity, sched_setaffinity};
use nix::unistd::Pid;

use super::turns::Turns;

/// Whoever waits for a job owns it, and the queue only points to it. So a job goes when its connection does, and there
/// are never more of them than connections, which have their own limits.
type Job = Mutex<Option<Box<dyn FnOnce() + Send>>>;

/// They start with the first job, and end when this is dropped. Sources take turns, and each one's jobs begin in order.
pub(super) struct Workers {
    name: &'static str,
    count: usize,
    cpus: CpuSet,
    queue: Arc<Queue>,
}

#[derive(Default)]
struct Queue {
    state: Mutex<State>,
    changed: Condvar,
}

#[derive(Default)]
struct State {
    jobs: Turns<Option<IpAddr>, Weak<Job>>,
    threads: usize,
    is_closed: bool,
}

impl Workers {
    pub fn new(name: &'static str, count: usize, cpus: CpuSet) -> Workers {
        Workers { name, count, cpus, queue: Arc::default() }
    }

    /// For the node's own work.
    pub async fn run<T: Send + 'static>(&self, work: impl FnOnce() -> T + Send + 'static) -> io::Result<T> {
        self.run_for(None, work).await
    }

    /// Fails only if the threads cannot be started.
    pub async fn run_for<T: Send + 'static>(
        &self,
        source: Option<IpAddr>,
        work: impl FnOnce() -> T + Send + 'static,
    ) -> io::Result<T> {
        let (reply, result) = oneshot::channel();
        let job: Arc<Job> = Arc::new(Mutex::new(Some(Box::new(move || drop(reply.send(work()))))));
        self.post(source, Arc::downgrade(&job))?;
        result.await.map_err(|_| io::Error::other("a worker thread has panicked"))
    }

    fn post(&self, source: Option<IpAddr>, job: Weak<Job>) -> io::Result<()> {
        let mut state = self.queue.lock();
        while state.threads < self.count {
            self.start_thread()?;
            state.threads += 1;
        }
        state.jobs.push(source, job);
        self.queue.changed.notify_one();
        Ok(())
    }

    fn start_thread(&self) -> io::Result<()> {
        let (queue, cpus) = (self.queue.clone(), self.cpus);
        let work = move || {
            // It inherits a shard's pinning, and would take turns with it. That is slower but still correct.
            sched_setaffinity(Pid::from_raw(0), &cpus).ok();
            while let Some(job) = queue.next() {
                if let Some(job) = job.upgrade().and_then(|job| job.lock().ok()?.take()) {
                    job();
                }
            }
        };
        thread::Builder::new().name(self.name.into()).spawn(work).map(drop)
    }
}

impl Drop for Workers {
    fn drop(&mut self) {
        self.queue.lock().is_closed = true;
        self.queue.changed.notify_all();
    }
}

impl Queue {
    fn lock(&self) -> MutexGuard<'_, State> {
        self.state.lock().expect("nothing panics with this lock")
    }

    /// Blocks. `None` once closed.
    fn next(&self) -> Option<Weak<Job>> {
        let mut state = self.lock();
        while !state.is_closed {
            if let Some(job) = state.jobs.pop() {
                return Some(job);
            }
            state = self.changed.wait(state).expect("nothing panics with this lock");
        }
        None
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
    use std::sync::mpsc;

    use futures_util::FutureExt;

    use super::*;

    #[test]
    fn addresses_take_turns() {
        let workers = Workers::new("test", 1, spare_cpus(&[]).unwrap());
        let ((release, held), (report, reports)) = (mpsc::channel::<()>(), mpsc::channel());
        let mut first = pin!(workers.run(move || held.recv()));
        assert!(first.as_mut().now_or_never().is_none());

        let _waiting = [(1, 'a'), (1, 'b'), (1, 'c'), (1, 'd'), (2, 'X'), (2, 'Y'), (3, '!')].map(|(host, name)| {
            let report = report.clone();
            let mut job = Box::pin(workers.run_for(Some([127, 0, 0, host].into()), move || report.send(name)));
            assert!(job.as_mut().now_or_never().is_none());
            job
        });
        drop((release, report));
        assert_eq!(reports.iter().collect::<String>(), "aX!bYcd");
    }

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
