//! The audit log: requests that were denied, and logins that failed. Its logger is `bobbin.broker.security.audit`.
//!
//! Anyone who can connect can cause lines, so each source has an allowance. One that floods hides only its own.

use std::cell::RefCell;
use std::hash::{BuildHasher, Hash, RandomState};
use std::net::{IpAddr, SocketAddr};
use std::time::{Duration, Instant};

use bobbin_cluster::{Operation, ResourceType};
use bobbin_protocol::ApiKey;
use bobbin_security::Principal;

use crate::metrics::denials;

/// Lines that a source may cause at once: enough for an application that starts without any of its rights.
const BURST_LINES: u32 = 100;
/// After that it gets a line this often.
const LINE_INTERVAL: Duration = Duration::from_millis(200);
/// Sources share this many allowances on each shard, so that neither memory nor the log grows with their number.
const ALLOWANCES: usize = 64;

thread_local! {
    static SOURCES: RefCell<Sources> = RefCell::new(Sources::new());
}

pub(crate) fn denied(
    principal: &Principal,
    host: IpAddr,
    api: ApiKey,
    operation: Operation,
    resource: ResourceType,
    name: &str,
) {
    denials::count_denial();
    record((host, Some(principal)), |left_out| {
        let principal = principal.as_str();
        tracing::info!(principal, %host, request = ?api, ?operation, ?resource, name, left_out, "denied");
    });
}

/// `mechanism` is `TLS` for a handshake. `why` must hold no secret.
pub(crate) fn failed_login(listener: &str, from: SocketAddr, mechanism: &str, why: &str) {
    denials::count_failed_login(mechanism);
    record((from.ip(), None), |left_out| {
        tracing::info!(%listener, address = %from, mechanism, reason = why, left_out, "login failed");
    });
}

fn record(source: (IpAddr, Option<&Principal>), write: impl FnOnce(Option<u64>)) {
    if !tracing::enabled!(tracing::Level::INFO) {
        return;
    }
    match SOURCES.with_borrow_mut(|sources| sources.of(source).spend(Instant::now())) {
        Verdict::Write { left_out } => write((left_out > 0).then_some(left_out)),
        Verdict::LeaveOut => {}
    }
}

struct Sources {
    /// Keyed at random, so that nobody can choose whose allowance to share.
    hasher: RandomState,
    allowances: [Allowance; ALLOWANCES],
}

impl Sources {
    fn new() -> Sources {
        Sources { hasher: RandomState::new(), allowances: [Allowance::default(); ALLOWANCES] }
    }

    fn of(&mut self, source: impl Hash) -> &mut Allowance {
        &mut self.allowances[self.hasher.hash_one(source) as usize % ALLOWANCES]
    }
}

#[derive(Clone, Copy, Default)]
struct Allowance {
    /// Each line moves this on by [`LINE_INTERVAL`].
    whole_at: Option<Instant>,
    left_out: u64,
}

#[derive(Debug, PartialEq, Eq)]
enum Verdict {
    /// With the number of lines that were left out since the last.
    Write {
        left_out: u64,
    },
    LeaveOut,
}

impl Allowance {
    fn spend(&mut self, now: Instant) -> Verdict {
        let whole_at = self.whole_at.map_or(now, |at| at.max(now)) + LINE_INTERVAL;
        if whole_at - now > LINE_INTERVAL * BURST_LINES {
            self.left_out += 1;
            return Verdict::LeaveOut;
        }
        self.whole_at = Some(whole_at);
        Verdict::Write { left_out: std::mem::take(&mut self.left_out) }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_flood_is_cut_short_and_the_next_line_counts_what_was_left_out() {
        let (mut allowance, start) = (Allowance::default(), Instant::now());
        let written = (0..BURST_LINES + 7).filter(|_| allowance.spend(start) != Verdict::LeaveOut).count();
        assert_eq!(written, BURST_LINES as usize);
        assert_eq!(allowance.spend(start + LINE_INTERVAL), Verdict::Write { left_out: 7 });
        assert_eq!(allowance.spend(start + LINE_INTERVAL), Verdict::LeaveOut);
    }

    #[test]
    fn a_long_silence_earns_no_more_than_one_burst() {
        let (mut allowance, start) = (Allowance::default(), Instant::now());
        allowance.spend(start);
        let later = start + Duration::from_secs(3600);
        let written = (0..BURST_LINES * 2).filter(|_| allowance.spend(later) != Verdict::LeaveOut).count();
        assert_eq!(written, BURST_LINES as usize);
    }
}
