//! One connection: a loop that reads and starts requests, and a loop that answers them in order.

use std::io;
use std::net::SocketAddr;
use std::pin::pin;
use std::rc::Rc;
use std::time::Duration;

use bobbin_protocol::ShardId;
use bobbin_security::Principal;
use bobbin_shard::Credit;
use futures_util::future::{Either, select};

use super::crowd::Place;
use super::entry::{self, Newcomer};
use super::frames::{Frame, Frames};
use super::link::Link;
use super::migration::{Cargo, Luggage};
use super::peers::Caller;
use super::pipeline::Pipeline;
use super::stopwatch::Start;
use super::traffic::Traffic;
use super::watchdog::{self, Activity};
use super::{Login, Network, login};
use crate::api::{Client, Entrance, Refusal, Sessions, Started};
use crate::metrics::Dropped;
use crate::quota::Account;

/// A connection has one barrier at a time, and one as small as this counts as part of the connection.
const SMALL_BARRIER_BYTES: usize = 32 << 10;

/// Why a connection ended, on this shard at least.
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
        "it declared a request of {declared} bytes, and {setting} is {max_bytes}; \
         TLS or HTTP sent to this listener looks like that too"
    )]
    BadSize { declared: i32, max_bytes: usize, setting: &'static str },
    #[error("it did not finish TLS and its login within connections.max.login.ms")]
    SlowLogin,
    #[error("the listener has max.connections, and takes only other nodes")]
    ListenerFull,
    #[error("this shard's connections take all of their share of memory.bytes")]
    NoMemory,
    #[error("its large request was slow to arrive or to end, while others waited for memory")]
    Hoarding,
    #[error("it read none of its reply for {0:?}")]
    NotReading(Duration),
    #[error("nearly all of its records belong to shard {0}")]
    Moving(ShardId),
    #[error("it comes from another node")]
    Switching(Box<Caller>),
    #[error("it began as a node's hello does, but that was malformed")]
    BadHello,
}

impl Closed {
    /// `None` unless the broker has ended it.
    fn as_dropped(&self) -> Option<Dropped> {
        match self {
            Closed::Io(error) if error.kind() == io::ErrorKind::PermissionDenied => Some(Dropped::Login),
            Closed::ByClient | Closed::Io(_) | Closed::Moving(_) | Closed::Switching(_) => None,
            Closed::Idle => Some(Dropped::Idle),
            Closed::SlowLogin | Closed::Refused(Refusal::Login(_) | Refusal::TooEarly(_)) => Some(Dropped::Login),
            Closed::Refused(Refusal::UnansweredFailure) => Some(Dropped::FailedProduce),
            Closed::Refused(_) | Closed::BadSize { .. } | Closed::BadHello => Some(Dropped::BadRequest),
            Closed::ListenerFull | Closed::NoMemory => Some(Dropped::NoRoom),
            Closed::Hoarding | Closed::NotReading(_) => Some(Dropped::Stalled),
        }
    }
}

/// How a connection has come to this shard.
pub(super) enum Arrival {
    New(Newcomer),
    Moved(Box<Luggage>),
}

/// Serves a connection until it ends, or until it is ready to move to the shard returned.
pub(super) async fn serve(
    network: &Network,
    link: &Link,
    listener: Entrance,
    address: SocketAddr,
    arrival: Arrival,
) -> Option<(ShardId, Cargo)> {
    let (mut client, activity) = (stranger(network, listener, address), Activity::default());
    let mut frames = Frames::new(network, link, &activity);
    let newcomer = match arrival {
        Arrival::New(newcomer) => Some(newcomer),
        Arrival::Moved(luggage) => {
            luggage.unpack(&mut client, &mut frames);
            None
        }
    };
    let client = Rc::new(client);
    let reason = converse(network, link, &mut frames, &client, &activity, newcomer).await;
    reason.as_dropped().into_iter().for_each(|why| network.counters.dropped(why));
    match reason {
        Closed::Moving(to) => {
            tracing::debug!("moving the connection from {address}: {reason}");
            return Some((to, Cargo::Client(Luggage::pack(&client, frames))));
        }
        Closed::Switching(caller) => {
            let to = Some(caller.hello.shard()).filter(|to| to.0 < network.shard.peers.count());
            return Some((to.unwrap_or(network.shard.id), Cargo::Node(caller)));
        }
        Closed::NoMemory => network.report_crowding(),
        // The audit log has the failed logins. The rest of these are ordinary, or come by the thousand.
        Closed::ByClient
        | Closed::Idle
        | Closed::Io(_)
        | Closed::SlowLogin
        | Closed::ListenerFull
        | Closed::Refused(Refusal::Login(_)) => tracing::debug!("connection from {address} ended: {reason}"),
        _ => tracing::info!("closed the connection from {address}: {reason}"),
    }
    None
}

fn stranger(network: &Network, listener: Entrance, address: SocketAddr) -> Client {
    Client {
        traffic: Traffic::among(if listener.is_shard_aware { 1 } else { network.shard.peers.count() }),
        listener,
        address,
        principal: Principal::anonymous().into(),
        login: Login::default(),
        security: network.security.clone(),
        quota: Account::new(network.ledger.clone()),
        fetch_sessions: Sessions::new(network.session_slots.clone()),
        id: Default::default(),
        waits: Default::default(),
    }
}

async fn converse(
    network: &Network,
    link: &Link,
    frames: &mut Frames<'_>,
    client: &Rc<Client>,
    activity: &Activity,
    newcomer: Option<Newcomer>,
) -> Closed {
    let pipeline = Pipeline::default();
    let read = async {
        let entered = match newcomer {
            Some(newcomer) => Box::pin(entry::enter(network, link, frames, client, newcomer)).await,
            None => Ok(()),
        };
        let place = entered.map(|()| entry::settle(network, link));
        let (Err(reason), _place) = match place {
            Ok(place) => (read_requests(network, frames, client, &pipeline, &place).await, Some(place)),
            Err(reason) => (Err(reason), None),
        };
        pipeline.end(reason);
        std::future::pending().await
    };
    let answer = async {
        let Err(reason) = send_replies(network, link, client, &pipeline, activity).await;
        // Dropping a socket with bytes on loan resets it, and the end of the last reply would be lost.
        link.socket.all_repaid().await;
        reason
    };
    let (read, answer) = (pin!(read), pin!(answer));
    // In this order, so that a request is looked at in the same poll that reads it.
    let work = async { select(read, answer).await.factor_first().0 };
    let watchdog = watchdog::watch(network, &link.socket, &pipeline, activity);
    select(pin!(work), pin!(watchdog)).await.factor_first().0
}

type Never = std::convert::Infallible;

async fn read_requests(
    network: &Network,
    frames: &mut Frames<'_>,
    client: &Rc<Client>,
    pipeline: &Pipeline,
    place: &Place<'_>,
) -> Result<Never, Closed> {
    let shard = &network.shard;
    frames.allow_widening();
    loop {
        if client.quota.is_metered() {
            sit_out_throttling(network, client, pipeline).await;
        }
        if let Some(better) = client.traffic.better_shard(shard.id) {
            return Err(Closed::Moving(better));
        }
        let Frame { request, mut credit } = frames.next().await?.ok_or(Closed::ByClient)?;
        pipeline.room(network).await;
        if shard.metadata.may_be_behind() {
            shard.metadata.catch_up().await;
        }
        let read_at = network.now();
        let start = pipeline.stopwatch.start(frames.received_at(), read_at);
        place.note_request(read_at);
        let frame_bytes = request.len();
        let started = login::start(shard, client, request, &pipeline.replies, read_at)?;
        let size_bytes = frame_bytes + started.working_bytes;
        if !started.is_barrier() {
            credit.charge(started.working_bytes);
            pipeline.push(started, start, Some(credit));
        } else if size_bytes <= SMALL_BARRIER_BYTES {
            pipeline.push(started, start, None);
        } else {
            Box::pin(run_large_barrier(network, pipeline, started, start, credit, size_bytes)).await?;
        }
    }
}

/// A client over its quota is answered at once, and then not read for a while (KIP-219).
async fn sit_out_throttling(network: &Network, client: &Client, pipeline: &Pipeline) {
    pipeline.room(network).await;
    if let Some(pause) = client.quota.take_pause(network.now()) {
        network.counters.throttled(pause);
        network.shard.env.runtime.sleep(pause).await;
        pipeline.stopwatch.excuse_until(network.now());
    }
}

/// Moves the request from one budget to the other, and waits for it to be answered.
async fn run_large_barrier(
    network: &Network,
    pipeline: &Pipeline,
    started: Started,
    start: Start,
    mut reading: Credit,
    size_bytes: usize,
) -> Result<(), Closed> {
    let mut running = network.barriers.charge(0);
    reading.charge(started.working_bytes);
    running.grow(size_bytes).await;
    drop(reading);
    pipeline.push(started, Start { read_at: network.now(), ..start }, Some(running));
    let impatience = pin!(network.impatience(&network.barriers));
    if let Either::Right(_) = select(pin!(pipeline.room(network)), impatience).await {
        pipeline.abandon();
        return Err(Closed::Hoarding);
    }
    Ok(())
}

async fn send_replies(
    network: &Network,
    link: &Link,
    client: &Client,
    pipeline: &Pipeline,
    activity: &Activity,
) -> Result<Never, Closed> {
    let mut parts = Vec::new();
    loop {
        pipeline.next_replies(network, client, &mut parts).await?;
        activity.moved_bytes();
        activity.sending.set(true);
        while !parts.is_empty() {
            let sent;
            (sent, parts) = link.send(parts).await;
            network.counters.sent_bytes.add(sent? as u64);
            activity.moved_bytes();
        }
        activity.sending.set(false);
        pipeline.stopwatch.sent(network, client);
    }
}
