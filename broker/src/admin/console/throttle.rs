//! Slows down the guessing of passwords.

use std::hash::{BuildHasher, RandomState};
use std::net::IpAddr;
use std::sync::Mutex;
use std::time::{Duration, Instant};

/// Wrong passwords that an address may try at once.
const BURST: u32 = 10;
/// After that it gets a try this often.
pub(super) const INTERVAL: Duration = Duration::from_secs(6);
/// Addresses share this many allowances, so that memory does not grow with their number.
const ALLOWANCES: usize = 1024;

pub(super) struct Throttle {
    /// Keyed at random, so that nobody can choose whose allowance to spend.
    hasher: RandomState,
    /// When each is whole again.
    whole_at: Mutex<Vec<Instant>>,
}

impl Throttle {
    pub fn new(now: Instant) -> Throttle {
        Throttle { hasher: RandomState::new(), whole_at: Mutex::new(vec![now; ALLOWANCES]) }
    }

    /// A try is paid for before it is judged, or many could be under way at once.
    pub fn spend(&self, from: IpAddr, now: Instant) -> bool {
        self.with(from, |whole_at| {
            let later = now.max(*whole_at) + INTERVAL;
            let is_allowed = later - now <= INTERVAL * BURST;
            if is_allowed {
                *whole_at = later;
            }
            is_allowed
        })
    }

    /// Gives back one try that was no wrong guess. It forgives no others, or one good password would buy any number.
    pub fn refund(&self, from: IpAddr) {
        self.with(from, |whole_at| *whole_at -= INTERVAL);
    }

    fn with<T>(&self, from: IpAddr, change: impl FnOnce(&mut Instant) -> T) -> T {
        let source = match from {
            IpAddr::V4(address) => u128::from(address.to_bits()),
            // One machine often has a whole /64.
            IpAddr::V6(address) => address.to_bits() | u128::from(u64::MAX),
        };
        let slot = self.hasher.hash_one(source) as usize % ALLOWANCES;
        change(&mut self.whole_at.lock().expect("nothing panics with this lock")[slot])
    }
}

#[cfg(test)]
mod tests {
    use std::net::Ipv6Addr;

    use super::*;

    #[test]
    fn one_network_gets_a_burst_and_then_a_trickle() {
        let now = Instant::now();
        let (throttle, host) = (Throttle::new(now), |last| Ipv6Addr::new(0x2001, 0xdb8, 0, 0, 0, 0, 0, last).into());
        assert_eq!((0..50).filter(|last| throttle.spend(host(*last), now)).count(), BURST as usize);
        throttle.refund(host(0));
        assert_eq!((0..50).filter(|last| throttle.spend(host(*last), now)).count(), 1);
        assert_eq!((0..50).filter(|last| throttle.spend(host(*last), now + INTERVAL * 2)).count(), 2);
    }
}
