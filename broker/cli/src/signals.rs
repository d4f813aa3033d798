//! SIGTERM and SIGINT. The first asks for a clean stop; a second ends the process at once, which loses nothing that
//! was acknowledged.

use std::sync::mpsc::{self, Receiver};
use std::{io, process, thread};

use nix::sys::signal::{SigSet, Signal};

/// Shells report death by a signal as this plus its number.
const SIGNAL_EXIT_BASE: i32 = 128;

pub struct StopSignal(Receiver<()>);

impl StopSignal {
    /// Call it before any other thread starts: they inherit the mask, so no signal ever interrupts a shard.
    pub fn watch() -> io::Result<StopSignal> {
        let signals = Signal::SIGTERM | Signal::SIGINT;
        signals.thread_block()?;
        let (sender, receiver) = mpsc::channel();
        thread::Builder::new().name("signals".to_owned()).spawn(move || {
            let signal = next(&signals);
            tracing::info!("stopping on {signal}; send it again to exit at once");
            // Nobody listens if the start has failed meanwhile.
            let _ = sender.send(());
            process::exit(SIGNAL_EXIT_BASE + next(&signals) as i32);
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
