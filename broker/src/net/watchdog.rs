//! Ends connections that hold memory or a place and do nothing with it.

use std::cell::Cell;
use std::pin::pin;
use std::time::Duration;

use futures_util::future::select;

use super::Network;
use super::connection::Closed;
use super::pipeline::Pipeline;
use crate::reactor::Socket;

/// A reply pins cached records until it is copied or acknowledged. Clients give up on a request after this long themselves.
const STALL: Duration = Duration::from_secs(30);
/// A client that closes only its sending side still gets its answers, unless one stays parked for this long.
const AFTER_HANGUP: Duration = Duration::from_secs(2);

/// What the watchdog sees of a connection. Marking progress reads no clock.
#[derive(Default)]
pub(super) struct Activity {
    moved: Cell<bool>,
    pub sending: Cell<bool>,
}

impl Activity {
    pub fn moved_bytes(&self) {
        self.moved.set(true);
    }
}

/// Resolves when the connection should close.
pub(super) async fn watch(network: &Network, socket: &Socket, pipeline: &Pipeline, activity: &Activity) -> Closed {
    let runtime = &network.shard.env.runtime;
    let stalled = async {
        let period = network.max_idle.map_or(STALL, |idle| (idle / 4).clamp(Duration::from_millis(10), STALL));
        let mut quiet = Duration::ZERO;
        loop {
            runtime.sleep(period).await;
            quiet = if activity.moved.take() { Duration::ZERO } else { quiet + period };
            if (activity.sending.get() || socket.lent_bytes() > 0) && quiet >= STALL {
                return Closed::NotReading(quiet);
            }
            if network.max_idle.is_some_and(|limit| quiet >= limit) {
                return Closed::Idle;
            }
        }
    };
    let abandoned = async {
        socket.hangup().await;
        loop {
            let parked_before = pipeline.is_at_barrier();
            activity.moved.set(false);
            runtime.sleep(AFTER_HANGUP).await;
            if parked_before && pipeline.is_at_barrier() && !activity.moved.get() {
                return Closed::ByClient;
            }
        }
    };
    select(pin!(stalled), pin!(abandoned)).await.factor_first().0
}
