//! The requests that we serve: one table of them, and one handler file each.
//!
//! A handler is `async fn handle(Call, XRequest) -> XResponse`. It first runs when every earlier request on its
//! connection is answered, and no later one starts until it ends. Produce alone overlaps with its neighbours.
//! Its line in the table declares the [`rights`] that it may ask about.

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
mod rights;
mod security;
mod transactions;
mod view;

use std::cell::{Cell, RefCell};
use std::net::SocketAddr;
use std::ops::RangeInclusive;
use std::rc::Rc;
use std::sync::Arc;
use std::time::Duration;

use bobbin_cluster::{Brokers, Image, Place};
use bobbin_protocol::frame::{self, RequestHeader};
use bobbin_protocol::{ApiKey, DecodeError, Message, Reader, Request, Str, Writer};
use bobbin_security::Principal;
use bobbin_settings::SHARD_VIEW_CLIENT_ID;
use bobbin_shard::Shard;
use bobbin_storage::env::LocalFuture;
use bytes::Bytes;

pub(crate) use records::{SessionSlots, Sessions};

use crate::metrics::Waits;
use crate::quota::{Account, Meter};
use crate::security::Security;
use crate::security::access::Authorizer;

const FAMILIES: &[&[Api]] = &[
    records::APIS,
    groups::APIS,
    transactions::APIS,
    cluster::APIS,
    replicas::APIS,
    quorum::APIS,
    configs::APIS,
    log_dirs::APIS,
    security::APIS,
    &[api_versions::API],
];

/// All that a controller's listener offers (KIP-919). None of it needs a partition or a group on this node.
const ON_CONTROLLERS: &[ApiKey] = &[
    ApiKey::SASL_HANDSHAKE,
    ApiKey::API_VERSIONS,
    ApiKey::CREATE_TOPICS,
    ApiKey::DELETE_TOPICS,
    ApiKey::DESCRIBE_ACLS,
    ApiKey::CREATE_ACLS,
    ApiKey::DELETE_ACLS,
    ApiKey::DESCRIBE_CONFIGS,
    ApiKey::ALTER_CONFIGS,
    ApiKey::SASL_AUTHENTICATE,
    ApiKey::CREATE_PARTITIONS,
    ApiKey::ELECT_LEADERS,
    ApiKey::INCREMENTAL_ALTER_CONFIGS,
    ApiKey::ALTER_PARTITION_REASSIGNMENTS,
    ApiKey::LIST_PARTITION_REASSIGNMENTS,
    ApiKey::ALTER_CLIENT_QUOTAS,
    ApiKey::DESCRIBE_USER_SCRAM_CREDENTIALS,
    ApiKey::ALTER_USER_SCRAM_CREDENTIALS,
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
    meter: Meter,
    api: &'static Api,
}

impl Call {
    /// The only way between broker ids and nodes or shards, since what an id means depends on the listener.
    fn brokers<'a>(&'a self, image: &'a Image) -> Brokers<'a> {
        let brokers = Brokers::new(image, &self.client.listener.name);
        if self.client_id == SHARD_VIEW_CLIENT_ID { brokers.with_shards() } else { brokers }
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
    /// Anonymous until a certificate or a login says otherwise.
    pub principal: RefCell<Principal>,
    pub login: crate::net::Login,
    pub security: Arc<Security>,
    pub quota: Account,
    pub fetch_sessions: Sessions,
    pub traffic: crate::net::Traffic,
    /// The start of the client id in its latest request, for the log.
    pub id: RefCell<String>,
    /// Of the request that has just been answered.
    pub waits: Cell<Waits>,
}

impl Client {
    const MAX_ID_BYTES: usize = 200;

    fn note_id(&self, id: &str) {
        let (id, mut known) = (&id[..id.floor_char_boundary(Client::MAX_ID_BYTES)], self.id.borrow_mut());
        if *known != id {
            id.clone_into(&mut known);
        }
    }
}

/// The listener that a connection came in by.
#[derive(Clone)]
pub(crate) struct Entrance {
    pub name: String,
    /// If so, the client takes the connection's shard for a broker, and the connection must stay on that shard.
    pub is_shard_aware: bool,
    /// Whether it is among `controller.listener.names`.
    pub is_controller: bool,
    /// With none, every client may do everything.
    pub authorizer: Option<Arc<Authorizer>>,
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
    /// Every right that the handler asks about. It is denied any other.
    needs: &'static [rights::Need],
    start: fn(Call, &mut Reader, ReplyTo) -> Result<Answering, DecodeError>,
}

/// The table's line for a request type, its handler and the rights that it needs, at every version that Kafka serves.
macro_rules! api {
    ($request:ty, $handle:path, needs: $needs:tt) => {
        $crate::api::Api {
            key: <$request as bobbin_protocol::Request>::KEY,
            versions: <$request as bobbin_protocol::Request>::VERSIONS,
            needs: $crate::api::needs!$needs,
            start: |call, body, reply_to| $crate::api::start_in_turn::<$request, _>(call, body, reply_to, $handle),
        }
    };
}
use api;

/// A list of rights, written as `[Read on Group, Describe on Topic]`.
macro_rules! needs {
    ($($operation:ident on $kind:ident),* $(,)?) => {
        &[$((bobbin_cluster::Operation::$operation, bobbin_cluster::ResourceType::$kind)),*]
    };
}
use needs;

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
    #[error("it sent {0:?} before this node had learnt the cluster's ACLs, and it is not among super.users")]
    TooEarly(ApiKey),
    #[error(transparent)]
    Login(#[from] crate::net::LoginError),
}

/// Decodes one request, without its size prefix, and starts it. Its reply will go to `replies`.
pub(crate) fn start(
    shard: &Rc<Shard>,
    client: &Rc<Client>,
    request: Bytes,
    replies: &Rc<RefCell<Writer>>,
) -> Result<Started, Refusal> {
    let size_bytes = request.len();
    let mut reader = Reader::new(request).with_max_elements(MAX_ELEMENTS);
    let RequestHeader { api_key: key, version, correlation_id, client_id } =
        RequestHeader::decode(&mut reader).map_err(Refusal::Header)?;
    let client_id = client_id.unwrap_or_default();
    client.note_id(&client_id);
    let meter = client.quota.meter(shard, &client.principal.borrow(), &client_id, key, size_bytes);
    let reply_to = ReplyTo { replies: replies.clone(), correlation_id, version, meter: meter.clone() };
    tracing::trace!("{} ({:?}) sent {key:?} version {version}", client.address, &*client_id);
    let api = served().find(|api| api.key == key && api.versions.contains(&version));
    let answering = match api.filter(|_| client.listener.offers(key)) {
        Some(api) => {
            let call =
                Call { shard: shard.clone(), version, client_id, client: client.clone(), meter: meter.clone(), api };
            // No other listener opens before the node has metadata. Clients retry after a close, but not after a denial.
            if client.listener.is_controller && call.is_too_early() {
                return Err(Refusal::TooEarly(key));
            }
            (api.start)(call, &mut reader, reply_to).map_err(|error| Refusal::Body(key, version, error))?
        }
        None if key == ApiKey::API_VERSIONS => api_versions::refuse_version(reply_to),
        None => return Err(Refusal::Unsupported(key, version)),
    };
    Ok(Started { key, answering: meter.timed(answering), working_bytes: reader.elements() * ELEMENT_BYTES })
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
        reply_to.write::<R>(&mut handle(call, request).await);
        Ok(())
    }))
}

struct ReplyTo {
    replies: Rc<RefCell<Writer>>,
    correlation_id: i32,
    version: i16,
    meter: Meter,
}

impl ReplyTo {
    fn write<R: Request>(&self, response: &mut R::Response) {
        self.meter.reply(&mut self.replies.borrow_mut(), response, |writer, response| {
            frame::write_response::<R>(writer, self.correlation_id, self.version, response);
        });
    }
}
