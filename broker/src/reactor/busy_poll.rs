//! Decides where an idle shard spins before it sleeps: in user space, or in the kernel on its NIC's receive queues.
//!
//! The kernel polls those queues (NAPI) only inside an `io_uring_enter` that waits, and only if the ring has sockets that
//! came through one. With none, such a call sleeps at once. So a shard that hears from a NIC does its spinning in that
//! call, and any other watches its ring's memory.

use std::cell::Cell;
use std::sync::Once;
use std::time::Duration;

use super::ring::Ring;

/// The longest that the kernel polls in one wait.
const MAX_KERNEL_SPIN: Duration = Duration::from_millis(10);

/// The kernel forgets a queue when no receive has waited on it for a minute.
const NIC_MEMORY: Duration = Duration::from_secs(30);

/// What a shard with nothing to run does in its turn.
#[derive(Debug, PartialEq)]
pub(super) enum Idling {
    /// Looks at the ring and comes back.
    Spin,
    /// Waits in the kernel, for no longer than this if it is given.
    Wait(Option<Duration>),
}

pub(super) struct BusyPoll {
    spin: Duration,
    polls_napi: bool,
    nic_heard: Cell<bool>,
    nic_forgotten_at: Cell<Duration>,
}

impl BusyPoll {
    pub fn new(spin: Duration, ring: &Ring) -> BusyPoll {
        let polls_napi = !spin.is_zero() && register(ring, spin.min(MAX_KERNEL_SPIN));
        BusyPoll { spin, polls_napi, nic_heard: Cell::default(), nic_forgotten_at: Cell::default() }
    }

    pub fn polls_napi(&self) -> bool {
        self.polls_napi
    }

    /// Call when a receive starts on a socket that has a NAPI id.
    pub fn hear_nic(&self) {
        self.nic_heard.set(true);
    }

    pub fn idling(&self, worked_at: Duration, now: Duration) -> Idling {
        if self.nic_heard.take() {
            self.nic_forgotten_at.set(now + NIC_MEMORY);
        }
        let spin_until = worked_at.saturating_add(self.spin);
        if now >= spin_until {
            Idling::Wait(None)
        } else if now >= self.nic_forgotten_at.get() {
            Idling::Spin
        } else {
            // A longer spin takes several waits, each ended when the kernel would stop polling.
            Idling::Wait((spin_until > now + MAX_KERNEL_SPIN).then_some(MAX_KERNEL_SPIN))
        }
    }
}

fn register(ring: &Ring, spin: Duration) -> bool {
    static TOLD: Once = Once::new();
    let outcome = ring.register_napi(spin);
    TOLD.call_once(|| match &outcome {
        Ok(()) => tracing::info!("busy.poll.us: NAPI busy polling is on, for connections whose NIC has it"),
        Err(error) => tracing::info!(
            "busy.poll.us: NAPI busy polling is off ({error}), so shards spin without polling the NIC. It needs \
             Linux 6.9 or later, built with CONFIG_NET_RX_BUSY_POLL"
        ),
    });
    outcome.is_ok()
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn the_spin_is_in_the_kernel_only_while_a_nic_is_heard() {
        let ms = Duration::from_millis;
        let (nic_heard, nic_forgotten_at) = Default::default();
        let poll = BusyPoll { spin: ms(25), polls_napi: true, nic_heard, nic_forgotten_at };
        assert_eq!([24, 25].map(|now| poll.idling(ms(0), ms(now))), [Idling::Spin, Idling::Wait(None)]);
        poll.hear_nic();
        let waits = [Some(MAX_KERNEL_SPIN), Some(MAX_KERNEL_SPIN), None].map(Idling::Wait);
        assert_eq!([100, 110, 120].map(|now| poll.idling(ms(100), ms(now))), waits);
        assert_eq!(poll.idling(NIC_MEMORY * 2, NIC_MEMORY * 2), Idling::Spin);
    }
}
