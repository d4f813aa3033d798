mod disk;
mod scheduling;
mod sockets;

use std::pin::Pin;
use std::sync::mpsc;
use std::thread;
use std::time::Duration;

use super::{Options, Reactor, spawn};

/// Only a hang takes this long, however busy the machine.
const PATIENCE: Duration = Duration::from_secs(60);

fn on_shard<T: Send + 'static>(test: impl AsyncFnOnce(Reactor) -> T + Send + 'static) -> T {
    on_shard_with(Options::default(), test)
}

fn on_shard_with<T: Send + 'static>(options: Options, test: impl AsyncFnOnce(Reactor) -> T + Send + 'static) -> T {
    let shard = spawn(options, |reactor| test(reactor)).unwrap();
    let (report, outcome) = mpsc::channel();
    thread::spawn(move || report.send(shard.join()));
    outcome.recv_timeout(PATIENCE).expect("the shard hangs").expect("the shard panicked")
}

/// Polls `future` once, and expects it to wait.
async fn start<F: Future + ?Sized>(mut future: Pin<&mut F>) {
    assert!(std::future::poll_fn(|cx| future.as_mut().poll(cx).is_pending().into()).await);
}
