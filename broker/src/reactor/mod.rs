//! One core's executor, sockets and disk.
//!
//! A shard is a thread with one io_uring, which carries its sockets and its files alike. Tasks only queue operations.
//! Between rounds of tasks the driver hands them all to the kernel and collects what has finished, in one system call,
//! and that call is also where the shard sleeps. Read `driver.rs` first, then `ring.rs`.

mod bell;
mod blocking;
mod busy_poll;
mod disk;
mod driver;
mod error;
mod executor;
mod loans;
mod mailbox;
mod names;
mod ring;
mod setup;
mod socket;
mod syscalls;
mod tasks;
#[cfg(test)]
mod tests;
mod timers;
mod usage;

use std::io;
use std::net::{SocketAddr, TcpListener, TcpStream};
use std::rc::Rc;
use std::sync::mpsc;
use std::thread;
use std::time::Duration;

use bobbin_storage::env::Env;

use disk::RingDisk;
use driver::Driver;
pub use error::ReactorError;
use executor::Executor;
use loans::ZeroCopyStats;
pub use mailbox::{Inbox, Mailbox, Sender, mailbox};
pub use names::Names;
pub use socket::{Listener, Socket};
pub(crate) use syscalls::consume;
use usage::Usage;

/// How to run a shard.
#[derive(Clone, Debug, Default)]
pub struct Options {
    /// The thread's name.
    pub name: String,
    /// The CPU to pin it to.
    pub cpu: Option<usize>,
    /// How long to look for work before sleeping.
    pub busy_poll: Duration,
}

/// What a shard has done since it started.
#[derive(Clone, Copy, Debug, Default)]
pub struct Stats {
    /// Calls of `io_uring_enter`.
    pub enters: u64,
    pub usage: Usage,
    pub zero_copy: ZeroCopyStats,
}

/// A shard's handle on its own reactor.
#[derive(Clone)]
pub struct Reactor {
    driver: Rc<Driver>,
}

impl Reactor {
    pub fn env(&self) -> Env {
        Env { disk: Rc::new(RingDisk::new(self.driver.clone())), runtime: self.driver.clone() }
    }

    pub fn listener(&self, listener: TcpListener) -> Listener {
        Listener::new(self.driver.ring.clone(), listener)
    }

    /// A new connection, which any shard may take over. Dropping the future gives the attempt up.
    pub async fn connect(&self, to: SocketAddr) -> io::Result<TcpStream> {
        socket::connect(&self.driver.ring, to).await
    }

    /// Takes over a connection, and turns off Nagle's algorithm on it.
    pub fn socket(&self, stream: TcpStream) -> Socket {
        Socket::new(self.driver.ring.clone(), &self.driver.busy_poll, stream)
    }

    pub fn inbox<T>(&self, mailbox: Mailbox<T>) -> Inbox<T> {
        Inbox::new(mailbox)
    }

    pub fn stats(&self) -> Stats {
        self.driver.stats()
    }

    /// When the shard last took finished I/O from the kernel. It reads no clock.
    pub fn turned_at(&self) -> Duration {
        self.driver.timesheet.turned_at()
    }

    /// By the wall clock.
    pub fn started_ms(&self) -> i64 {
        self.driver.started_ms
    }
}

/// A running shard.
pub struct JoinHandle<T>(thread::JoinHandle<Option<T>>);

impl<T> JoinHandle<T> {
    /// Waits for the shard to end. An error holds its panic.
    pub fn join(self) -> thread::Result<T> {
        self.0.join().map(|output| output.expect("only a shard that started has a handle"))
    }
}

/// Finds out whether this host lets a shard run.
pub fn check() -> Result<(), ReactorError> {
    error::check_locked_memory()?;
    setup::probe()
}

/// Starts a shard. When `main` ends, the other tasks are dropped, disk operations in flight finish, and the thread ends.
pub fn spawn<T, F>(
    options: Options,
    main: impl FnOnce(Reactor) -> F + Send + 'static,
) -> Result<JoinHandle<T>, ReactorError>
where
    T: Send + 'static,
    F: Future<Output = T> + 'static,
{
    let (report, outcome) = mpsc::channel();
    let builder = thread::Builder::new().name(options.name.clone());
    let body = move || match prepare(&options) {
        Ok((executor, driver)) => {
            report.send(Ok(())).ok();
            let reactor = Reactor { driver: driver.clone() };
            Some(executor.run(|queues| driver.run(queues, main(reactor))))
        }
        Err(error) => report.send(Err(error)).ok().and(None),
    };
    let thread = builder.spawn(body).map_err(ReactorError::Resources)?;
    match outcome.recv() {
        Ok(outcome) => outcome.map(|()| JoinHandle(thread)),
        Err(_) => Err(ReactorError::Executor("its thread panicked".into())),
    }
}

fn prepare(options: &Options) -> Result<(Executor, Rc<Driver>), ReactorError> {
    check()?;
    // The executor pins the thread, so the ring's memory then comes from that CPU's NUMA node.
    let executor = Executor::new(options.cpu)?;
    Ok((executor, Rc::new(Driver::new(options.busy_poll)?)))
}
