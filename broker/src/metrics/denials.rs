//! Failed logins and denied rights. They are rare, and the console's thread counts too, so these are atomics.

use std::sync::atomic::{AtomicU64, Ordering};

/// The last stands for any other, and for a failure before a mechanism was agreed.
const MECHANISMS: [&str; 6] = ["TLS", "PLAIN", "SCRAM-SHA-256", "SCRAM-SHA-512", "OAUTHBEARER", "none"];

static FAILED_LOGINS: [AtomicU64; MECHANISMS.len()] = [const { AtomicU64::new(0) }; MECHANISMS.len()];
static DENIALS: AtomicU64 = AtomicU64::new(0);

pub fn count_failed_login(mechanism: &str) {
    let index = MECHANISMS.iter().position(|known| *known == mechanism).unwrap_or(MECHANISMS.len() - 1);
    FAILED_LOGINS[index].fetch_add(1, Ordering::Relaxed);
}

pub fn count_denial() {
    DENIALS.fetch_add(1, Ordering::Relaxed);
}

pub(super) fn failed_logins() -> impl Iterator<Item = (&'static str, u64)> {
    MECHANISMS.into_iter().zip(FAILED_LOGINS.iter().map(|count| count.load(Ordering::Relaxed)))
}

pub(super) fn denials() -> u64 {
    DENIALS.load(Ordering::Relaxed)
}
