//! One connection: a loop that reads and starts requests, and a loop that answers them in order.

use std::io;
use std::net::SocketAddr;
use std::pin::pin;
use std::rc::Rc;
use std::time::Duration;

use bobbin_shard::Credit;
use futures_util::future::{Either, select};

use super::Network;
use super::frames::{Frame, Frames};
use super::pipeline::Pipeline;
use super::watchdog::{self, Activity};
use crate::api::{self, Client, Entrance, Refusal, Sessions, Started};
use crate::reactor::Socket;

/// A connection has one barrier at a time, and one as small as this counts as part of the connection.
const SMALL_BARRIER_BYTES: usize = 32 << 10;

/// Why a connection ended.
#[derive(Debug, thiserror::Error)]
pub(super) enum Closed {
    #[error("the client closed it")]
    ByClient,
    #[error("it was idle for connections.max.idle.ms")]
    Idle,
    #[error(transparent)]
    Io(#[from] io::Error),
    #[error(transparent)]
    Refused(#[from] Refusal),
    #[error(
        "it declared a request of {declared} bytes, and socket.request.max.bytes is {max_bytes}; \
         TLS or HTTP sent to this listener looks like that too"
    )]
    BadSize { declared: i32, max_bytes: usize },
    #[error("its large request was slow to arrive or to end, while others waited for memory")]
    Hoarding,
    #[error("it read none of its reply for {0:?}")]
    NotReading(Duration),
}

pub(super) async fn serve(network: &Network, socket: &Socket, listener: Entrance, address: SocketAddr) {
    let client = Rc::new(Client { listener, address, fetch_sessions: Sessions::new(network.session_slots.clone()) });
    let (pipeline, activity) = (Pipeline::default(), Activity::default());
    let read = async {
        let Err(reason) = read_requests(network, Frames::new(network, socket, &activity), &client, &pipeline).await;
        pipeline.end(reason);
        std::future::pending().await
    };
    let answer = async {
        let Err(reason) = send_replies(network, socket, &pipeline, &activity).await;
        reason
    };
    let (read, answer) = (pin!(read), pin!(answer));
    let work = async { select(read, answer).await.factor_first().0 };
    network.counters.connections_opened.add(1);
    let watchdog = watchdog::watch(network, socket, &pipeline, &activity);
    let reason = select(pin!(work), pin!(watchdog)).await.factor_first().0;
    network.counters.connections_closed.add(1);
    match reason {
        Closed::ByClient | Closed::Idle | Closed::Io(_) => tracing::debug!("connection from {address} ended: {reason}"),
        _ => tracing::info!("closed the connection from {address}: {reason}"),
    }
}

type Never = std::convert::Infallible;

async fn read_requests(
    network: &Network,
    mut frames: Frames<'_>,
    client: &Rc<Client>,
    pipeline: &Pipeline,
) -> Result<Never, Closed> {
    let shard = &network.shard;
    loop {
        let Frame { request, mut credit } = frames.next().await?.ok_or(Closed::ByClient)?;
        pipeline.room(network).await;
        if shard.metadata.may_be_behind() {
            shard.metadata.catch_up().await;
        }
        let read_at = network.now();
        let frame_bytes = request.len();
        let started = api::start(shard, client, request, &pipeline.replies)?;
        let size_bytes = frame_bytes + started.working_bytes;
        if !started.is_barrier() {
            credit.charge(started.working_bytes);
            pipeline.push(started, read_at, Some(credit));
        } else if size_bytes <= SMALL_BARRIER_BYTES {
            pipeline.push(started, read_at, None);
        } else {
            Box::pin(run_large_barrier(network, pipeline, started, credit, size_bytes)).await?;
        }
    }
}

/// Moves the request from one budget to the other, and waits for it to be answered.
async fn run_large_barrier(
    network: &Network,
    pipeline: &Pipeline,
    started: Started,
    mut reading: Credit,
    size_bytes: usize,
) -> Result<(), Closed> {
    let (read_at, mut running) = (network.now(), network.barriers.charge(0));
    reading.charge(started.working_bytes);
    running.grow(size_bytes).await;
    drop(reading);
    pipeline.push(started, read_at, Some(running));
    let impatience = pin!(network.impatience(&network.barriers));
    if let Either::Right(_) = select(pin!(pipeline.room(network)), impatience).await {
        pipeline.abandon();
        return Err(Closed::Hoarding);
    }
    Ok(())
}

async fn send_replies(
    network: &Network,
    socket: &Socket,
    pipeline: &Pipeline,
    activity: &Activity,
) -> Result<Never, Closed> {
    let mut parts = Vec::new();
    loop {
        pipeline.next_replies(network, &mut parts).await?;
        activity.moved_bytes();
        activity.sending.set(true);
        while !parts.is_empty() {
            let sent;
            (sent, parts) = socket.send(parts).await;
            network.counters.sent_bytes.add(sent? as u64);
            activity.moved_bytes();
        }
        activity.sending.set(false);
    }
}
