//! A client's connection, without the bytes: requests start in order, in the node's process, and die with it.
//!
//! Clients reach every node whatever links are cut, so a leader that has lost its peers still gets writes.

use std::rc::Rc;
use std::time::Duration;

use bobbin_protocol::{ErrorCode, NodeId};
use bobbin_shard::Shard;
use bobbin_storage::env::{Priority, Runtime};
use futures_channel::{mpsc, oneshot};
use futures_util::StreamExt;

use crate::world::World;

/// How long a client waits for a reply before it tries elsewhere.
const TIMEOUT: Duration = Duration::from_millis(1200);

/// The most that a client waits before it tries again.
pub const BACKOFF: Duration = Duration::from_millis(150);

const USUAL_DELAY: Duration = Duration::from_micros(300);

/// One in so many requests is held up until its client may have sent it again.
const REQUESTS_FOR_A_LATE_ONE: u32 = 300;

type Request = Box<dyn FnOnce(&Rc<Shard>)>;

/// Requests that were sent are still served after it is dropped.
pub struct Connection {
    requests: mpsc::UnboundedSender<Request>,
}

impl Connection {
    /// To any of the node's shards.
    pub fn open(world: &Rc<World>, node: NodeId) -> Result<Connection, ErrorCode> {
        let run = world.cluster.machine(node).serving().ok_or(ErrorCode::NETWORK_EXCEPTION)?;
        let shard = world.pick(&run.shards).expect("a node has a shard").clone();
        let (world, (requests, mut arrivals)) = (world.clone(), mpsc::unbounded::<Request>());
        let serve = async move {
            while let Some(request) = arrivals.next().await {
                world.sleep_up_to(if world.one_in(REQUESTS_FOR_A_LATE_ONE) { 2 * TIMEOUT } else { USUAL_DELAY }).await;
                if world.cluster.machine(node).serving().is_none() {
                    return;
                }
                request(&shard);
            }
        };
        run.process.spawn(Priority::Foreground, Box::pin(serve));
        Ok(Connection { requests })
    }

    pub fn to_any_broker(world: &Rc<World>) -> Result<Connection, ErrorCode> {
        let serving = world.brokers().filter(|id| world.cluster.machine(*id).serving().is_some());
        Connection::open(world, world.pick(serving).ok_or(ErrorCode::NETWORK_EXCEPTION)?)
    }

    /// Sends a request at once. The node calls `handler` when it arrives, and does not wait for its future.
    pub fn send<T: 'static, F>(&self, handler: impl FnOnce(Rc<Shard>) -> F + 'static) -> Reply<T>
    where
        F: Future<Output = Result<T, ErrorCode>> + 'static,
    {
        let (sender, receiver) = oneshot::channel();
        let request = move |shard: &Rc<Shard>| {
            let handling = handler(shard.clone());
            shard.env.runtime.spawn(Priority::Foreground, Box::pin(async move { drop(sender.send(handling.await)) }));
        };
        // If the node is gone, the request is dropped here, and the reply says so.
        self.requests.unbounded_send(Box::new(request)).ok();
        Reply(receiver)
    }
}

pub struct Reply<T>(oneshot::Receiver<Result<T, ErrorCode>>);

impl<T> Reply<T> {
    pub async fn in_time(self, world: &World) -> Result<T, ErrorCode> {
        world.within(TIMEOUT, self.however_late()).await.unwrap_or(Err(ErrorCode::REQUEST_TIMED_OUT))
    }

    /// Resolves only once the request can have no further effect.
    pub async fn however_late(self) -> Result<T, ErrorCode> {
        self.0.await.unwrap_or(Err(ErrorCode::NETWORK_EXCEPTION))
    }
}
