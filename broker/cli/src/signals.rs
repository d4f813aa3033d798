//! SIGTERM and SIGINT. The first asks for a clean stop; a second ends the process at once, which loses nothing that
//! was acknowledged.

use std::sync::mpsc::{self, Receiver};
use std::time::{Duration, Instant};
use std::{io, process, thread};

use nix::sys::signal::{SigSet, Signal};

/// Shells report death by a signal as this plus its number.
const SIGNAL_EXIT_BASE: i32 = 128;

/// `timeout` and other wrappers signal both the process and its group. So soon after the first, it is the same request.
const ECHO_WINDOW: Duration = Duration::from_millis(250);

pub struct StopSignal(Receiver<()>);

impl StopSignal {
    /// Call it before any other thread starts: they inherit the mask, so no signal ever interrupts a shard.
    pub fn watch() -> io::Result<StopSignal> {
        let signals = Signal::SIGTERM | Signal::SIGINT;
        signals.thread_block()?;
        let (sender, receiver) = mpsc::channel();
        thread::Builder::new().name("signals".to_owned()).spawn(move || {
            let (signal, first_at) = (next(&signals), Instant::now());
            tracing::info!("stopping on {signal}; send it again to exit at once");
            // Nobody listens if the start has failed meanwhile.
            let _ = sender.send(());
            loop {
                let again = next(&signals);
                if first_at.elapsed() > ECHO_WINDOW {
                    process::exit(SIGNAL_EXIT_BASE + again as i32);
                }
            }
        })?;
        Ok(StopSignal(receiver))
    }

    /// Returns at once if the signal came while the broker was starting.
    pub fn wait(self) {
        self.0.recv().expect("the signal thread never ends");
    }
}

fn next(signals: &SigSet) -> Signal {
    signals.wait().expect("sigwait fails only for an invalid set")
}
