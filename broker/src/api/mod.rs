//! The requests that we serve: one table of them, and one handler file each.
//!
//! A handler is `async fn handle(Call, XRequest) -> XResponse`. It first runs when every earlier request on its
//! connection is answered, and no later one starts until it ends. Produce alone overlaps with its neighbours.

mod api_versions;
mod cluster;
mod configs;
mod controller;
mod groups;
mod log_dirs;
mod quorum;
mod records;
#[cfg(test)]
mod reference;
mod replicas;
mod transactions;
mod view;

use std::cell::RefCell;
use std::net::SocketAddr;
use std::ops::RangeInclusive;
use std::rc::Rc;
use std::time::Duration;

use bobbin_cluster::{Brokers, Image, Place};
use bobbin_protocol::frame::{self, RequestHeader};
use bobbin_protocol::{ApiKey, DecodeError, Message, Reader, Request, Str, Writer};
use bobbin_shard::Shard;
use bobbin_storage::env::LocalFuture;
use bytes::Bytes;

pub(crate) use records::{SessionSlots, Sessions};

const FAMILIES: &[&[Api]] = &[
    records::APIS,
    groups::APIS,
    transactions::APIS,
    cluster::APIS,
    replicas::APIS,
    quorum::APIS,
    configs::APIS,
    log_dirs::APIS,
    &[api_versions::API],
];

/// All that a controller's listener offers (KIP-919). None of it needs a partition or a group on this node.
const ON_CONTROLLERS: &[ApiKey] = &[
    ApiKey::API_VERSIONS,
    ApiKey::CREATE_TOPICS,
    ApiKey::DELETE_TOPICS,
    ApiKey::DESCRIBE_CONFIGS,
    ApiKey::ALTER_CONFIGS,
    ApiKey::CREATE_PARTITIONS,
    ApiKey::ELECT_LEADERS,
    ApiKey::INCREMENTAL_ALTER_CONFIGS,
    ApiKey::ALTER_PARTITION_REASSIGNMENTS,
    ApiKey::LIST_PARTITION_REASSIGNMENTS,
    ApiKey::DESCRIBE_QUORUM,
    ApiKey::DESCRIBE_CLUSTER,
    ApiKey::UNREGISTER_BROKER,
    ApiKey::ADD_RAFT_VOTER,
    ApiKey::REMOVE_RAFT_VOTER,
];

/// Topics, partitions, groups and the like that one request may name. It can name every partition of a large node.
const MAX_ELEMENTS: usize = 250_000;
/// About what each of those costs while it is decoded, worked on and answered.
const ELEMENT_BYTES: usize = 256;

/// What a handler knows about its request, besides the body.
pub(crate) struct Call {
    pub shard: Rc<Shard>,
    pub version: i16,
    pub client_id: Str,
    pub client: Rc<Client>,
}

impl Call {
    /// The only way between broker ids and nodes or shards, since what an id means depends on the listener.
    fn brokers<'a>(&'a self, image: &'a Image) -> Brokers<'a> {
        Brokers::new(image, &self.client.listener.name)
    }

    /// The id of the broker that the client is talking to.
    fn broker_id(&self) -> i32 {
        self.brokers(&self.shard.metadata.image()).id(self.shard.node, self.shard.id)
    }

    /// What a broker id from this client stands for.
    fn place(&self, id: i32) -> Place {
        self.brokers(&self.shard.metadata.image()).place(id)
    }
}

/// What handlers know about a connection.
pub(crate) struct Client {
    pub listener: Entrance,
    pub address: SocketAddr,
    pub fetch_sessions: Sessions,
    pub traffic: crate::net::Traffic,
}

/// The listener that a connection came in by.
#[derive(Clone)]
pub(crate) struct Entrance {
    pub name: String,
    /// If so, the client takes the connection's shard for a broker, and the connection must stay on that shard.
    pub is_shard_aware: bool,
    /// Whether it is among `controller.listener.names`.
    pub is_controller: bool,
}

impl Entrance {
    fn offers(&self, key: ApiKey) -> bool {
        !self.is_controller || ON_CONTROLLERS.contains(&key)
    }
}

/// A request's timeout. A negative one has run out.
fn timeout(milliseconds: i32) -> Duration {
    Duration::from_millis(milliseconds.try_into().unwrap_or(0))
}

/// One line of the table.
struct Api {
    key: ApiKey,
    versions: RangeInclusive<i16>,
    start: fn(Call, &mut Reader, ReplyTo) -> Result<Answering, DecodeError>,
}

/// The table's line for a request type and its handler, at every version that Kafka serves.
macro_rules! api {
    ($request:ty, $handle:path) => {
        $crate::api::Api {
            key: <$request as bobbin_protocol::Request>::KEY,
            versions: <$request as bobbin_protocol::Request>::VERSIONS,
            start: |call, body, reply_to| $crate::api::start_in_turn::<$request, _>(call, body, reply_to, $handle),
        }
    };
}
use api;

fn served() -> impl Iterator<Item = &'static Api> {
    FAMILIES.iter().copied().flatten()
}

/// Writes the reply, if there is one. It is polled only when every earlier reply on its connection is written.
pub(crate) type Answering = LocalFuture<Result<(), Refusal>>;

/// A request that has been read.
pub(crate) struct Started {
    pub key: ApiKey,
    pub answering: Answering,
    /// An estimate of the memory that it takes beyond its frame.
    pub working_bytes: usize,
}

impl Started {
    /// Whether later requests must wait for this one.
    pub fn is_barrier(&self) -> bool {
        self.key != ApiKey::PRODUCE
    }
}

/// Why a request costs its client the connection, as it would with Kafka.
#[derive(Debug, thiserror::Error)]
pub(crate) enum Refusal {
    #[error("its request header is malformed: {0}")]
    Header(DecodeError),
    #[error("it sent {0:?} version {1}, which this listener does not serve")]
    Unsupported(ApiKey, i16),
    #[error("its {0:?} request of version {1} is malformed: {2}")]
    Body(ApiKey, i16, DecodeError),
    #[error("a produce with acks=0 failed, and closing is the only way to tell it")]
    UnansweredFailure,
}

/// Decodes one request, without its size prefix, and starts it. Its reply will go to `replies`.
pub(crate) fn start(
    shard: &Rc<Shard>,
    client: &Rc<Client>,
    request: Bytes,
    replies: &Rc<RefCell<Writer>>,
) -> Result<Started, Refusal> {
    let mut reader = Reader::new(request).with_max_elements(MAX_ELEMENTS);
    let RequestHeader { api_key: key, version, correlation_id, client_id } =
        RequestHeader::decode(&mut reader).map_err(Refusal::Header)?;
    let reply_to = ReplyTo { replies: replies.clone(), correlation_id, version };
    let call = Call { shard: shard.clone(), version, client_id: client_id.unwrap_or_default(), client: client.clone() };
    tracing::trace!("{} ({:?}) sent {key:?} version {version}", client.address, &*call.client_id);
    let api = served().find(|api| api.key == key && api.versions.contains(&version));
    let answering = match api.filter(|_| client.listener.offers(key)) {
        Some(api) => (api.start)(call, &mut reader, reply_to).map_err(|error| Refusal::Body(key, version, error))?,
        None if key == ApiKey::API_VERSIONS => api_versions::refuse_version(reply_to),
        None => return Err(Refusal::Unsupported(key, version)),
    };
    Ok(Started { key, answering, working_bytes: reader.elements() * ELEMENT_BYTES })
}

fn start_in_turn<R, F>(
    call: Call,
    body: &mut Reader,
    reply_to: ReplyTo,
    handle: fn(Call, R) -> F,
) -> Result<Answering, DecodeError>
where
    R: Request + 'static,
    F: Future<Output = R::Response> + 'static,
{
    let request = <R as Message>::decode(body, call.version)?;
    Ok(Box::pin(async move {
        reply_to.write::<R>(&handle(call, request).await);
        Ok(())
    }))
}

struct ReplyTo {
    replies: Rc<RefCell<Writer>>,
    correlation_id: i32,
    version: i16,
}

impl ReplyTo {
    fn write<R: Request>(&self, response: &R::Response) {
        frame::write_response::<R>(&mut self.replies.borrow_mut(), self.correlation_id, self.version, response);
    }
}
