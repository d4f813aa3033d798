//! Which threads do a step of a handshake or a login. Each lane has its own, so none waits behind another's work.

use std::io;
use std::net::IpAddr;
use std::thread::available_parallelism;

use nix::sched::CpuSet;

use super::workers::Workers;

/// Two, so that one slow login holds up no other. Few, so that a flood of logins leaves the shards most of the machine.
const MIN_THREADS: usize = 2;
const MAX_THREADS: usize = 8;
const CPUS_PER_THREAD: usize = 4;

/// Whose work it is. Within a lane, addresses take turns.
#[derive(Clone, Copy)]
pub(crate) enum Lane {
    ControllerListener(IpAddr),
    InterBrokerListener(IpAddr),
    OtherListener(IpAddr),
    /// This node's handshakes with others.
    OwnHandshake,
    /// Its logins there, which may wait for an OAuth provider.
    OwnLogin,
}

pub(super) struct Lanes {
    controller: Workers,
    inter_broker: Workers,
    others: Workers,
    own_handshakes: Workers,
    own_logins: Workers,
}

impl Lanes {
    pub fn new(cpus: CpuSet) -> Lanes {
        let for_clients = available_parallelism().map_or(1, usize::from) / CPUS_PER_THREAD;
        let for_clients = for_clients.clamp(MIN_THREADS, MAX_THREADS);
        Lanes {
            controller: Workers::new("bobbin-quorum", MIN_THREADS, cpus),
            // It is often the clients' listener too.
            inter_broker: Workers::new("bobbin-brokers", for_clients, cpus),
            others: Workers::new("bobbin-logins", for_clients, cpus),
            own_handshakes: Workers::new("bobbin-dials", MIN_THREADS, cpus),
            own_logins: Workers::new("bobbin-tokens", MIN_THREADS, cpus),
        }
    }

    pub async fn run<T: Send + 'static>(&self, lane: Lane, job: impl FnOnce() -> T + Send + 'static) -> io::Result<T> {
        let (workers, source) = match lane {
            Lane::ControllerListener(address) => (&self.controller, Some(address)),
            Lane::InterBrokerListener(address) => (&self.inter_broker, Some(address)),
            Lane::OtherListener(address) => (&self.others, Some(address)),
            Lane::OwnHandshake => (&self.own_handshakes, None),
            Lane::OwnLogin => (&self.own_logins, None),
        };
        workers.run_for(source, job).await
    }
}

#[cfg(test)]
mod tests {
    use std::sync::{Arc, RwLock, mpsc};
    use std::time::Duration;

    use futures_util::FutureExt;

    use super::*;
    use crate::security::workers::spare_cpus;

    #[test]
    fn a_lane_is_served_while_the_lanes_before_it_are_stuck() {
        let (lanes, from) = (Lanes::new(spare_cpus(&[]).unwrap()), IpAddr::from([127, 0, 0, 1]));
        let listeners = [Lane::OtherListener(from), Lane::InterBrokerListener(from), Lane::ControllerListener(from)];
        let (barrier, mut waiting) = (Arc::new(RwLock::new(())), Vec::new());
        let _closed = barrier.write().unwrap();
        for lane in listeners.into_iter().chain([Lane::OwnLogin, Lane::OwnHandshake]) {
            let (report, reports) = mpsc::channel();
            for _ in 0..=MAX_THREADS {
                let (report, barrier) = (report.clone(), barrier.clone());
                let mut job = Box::pin(lanes.run(lane, move || (report.send(()), barrier.read().is_ok())));
                assert!(job.as_mut().now_or_never().is_none());
                waiting.push(job);
            }
            reports.recv_timeout(Duration::from_secs(60)).unwrap();
        }
    }
}
