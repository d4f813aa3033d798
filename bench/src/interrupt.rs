//! Turns Ctrl-C into a flag, so that a run can clean up after itself.

use std::sync::atomic::{AtomicBool, Ordering};

use anyhow::{Context, Result};
use nix::sys::signal::{SaFlags, SigAction, SigHandler, SigSet, Signal, sigaction};

static STOP: AtomicBool = AtomicBool::new(false);

/// The flag that SIGINT and SIGTERM set from now on. The same signal a second time ends the process at once.
#[allow(unsafe_code)]
pub fn flag() -> Result<&'static AtomicBool> {
    extern "C" fn raise_flag(_: i32) {
        STOP.store(true, Ordering::Relaxed);
    }
    let flags = SaFlags::SA_RESETHAND | SaFlags::SA_RESTART;
    let action = SigAction::new(SigHandler::Handler(raise_flag), flags, SigSet::empty());
    for signal in [Signal::SIGINT, Signal::SIGTERM] {
        // SAFETY: the handler only stores to an atomic, which is safe at any point of any thread.
        unsafe { sigaction(signal, &action) }.with_context(|| format!("cannot handle {signal}"))?;
    }
    Ok(&STOP)
}

/// For waits that have no flag at hand.
pub fn requested() -> bool {
    STOP.load(Ordering::Relaxed)
}
