//! The only module that names glommio. It pins the thread and runs the tasks; it does no I/O and never parks.

use std::time::Duration;

use bobbin_storage::env::Priority;
use glommio::{
    GlommioError, Latency, LocalExecutor, LocalExecutorBuilder, Placement, PoolPlacement, Shares, TaskQueueHandle,
};

use super::ReactorError;

/// The least that glommio takes. Its rings and buffers count as locked memory, and we use neither.
const IO_MEMORY_BYTES: usize = 64 * 1024;
const RING_DEPTH: usize = 8;

/// The driver ends every slice itself. Each tick of glommio's timer would only cost system calls, and wake an idle shard.
const PREEMPT_AFTER: Duration = Duration::from_secs(24 * 3600);

/// Against the 1,000 of the default queue, which is the foreground.
const BACKGROUND_SHARES: usize = 1000 / super::driver::FOREGROUND_WEIGHT as usize;

pub(super) struct Executor(LocalExecutor);

impl Executor {
    /// Makes an executor for this thread, and pins the thread to `cpu`.
    pub fn new(cpu: Option<usize>) -> Result<Executor, ReactorError> {
        let builder = LocalExecutorBuilder::new(cpu.map_or(Placement::Unbound, Placement::Fixed))
            .io_memory(IO_MEMORY_BYTES)
            .ring_depth(RING_DEPTH)
            .preempt_timer(PREEMPT_AFTER)
            .blocking_thread_pool_placement(PoolPlacement::Unbound(1));
        builder.make().map(Executor).map_err(|error| match (error, cpu) {
            (GlommioError::IoError(error), _) if error.raw_os_error().is_some_and(|code| code != libc::EINVAL) => {
                ReactorError::from_setup(error)
            }
            (error, Some(cpu)) => ReactorError::Cpu { cpu, reason: error.to_string() },
            (error, None) => ReactorError::Executor(error.to_string()),
        })
    }

    pub fn run<F: Future>(self, main: impl FnOnce(Queues) -> F) -> F::Output {
        self.0.run(async {
            let executor = glommio::executor();
            let shares = Shares::Static(BACKGROUND_SHARES);
            let background = executor.create_task_queue(shares, Latency::NotImportant, "background");
            main(Queues { foreground: executor.current_task_queue(), background }).await
        })
    }
}

/// The running executor's task queues.
pub(super) struct Queues {
    foreground: TaskQueueHandle,
    background: TaskQueueHandle,
}

impl Queues {
    /// Queues `task` for its first poll. It has to run to its end, because glommio leaks a suspended task.
    pub fn spawn(&self, priority: Priority, task: impl Future<Output = ()> + 'static) {
        let queue = match priority {
            Priority::Foreground => self.foreground,
            Priority::Background => self.background,
        };
        glommio::spawn_local_into(task, queue).expect("task queues are never removed").detach();
    }
}
