//! Takes a request from its bytes to its handler, and the handler's response to the connection's replies.

use std::cell::RefCell;
use std::rc::Rc;

use bobbin_protocol::frame::{self, RequestHeader};
use bobbin_protocol::{ApiKey, DecodeError, Message, Reader, Request, Writer};
use bobbin_shard::Shard;
use bobbin_storage::env::LocalFuture;
use bytes::Bytes;

use super::{Call, Client, api_versions, served};
use crate::quota::Meter;

/// Topics, partitions, groups and the like that one request may name. It can name every partition of a large node.
const MAX_ELEMENTS: usize = 250_000;
/// About what each of those costs while it is decoded, worked on and answered.
const ELEMENT_BYTES: usize = 256;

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
    let sees_shards = client.id.borrow_mut().update(&client_id);
    let meter = client.quota.meter(shard, &client.principal.borrow(), &client_id, key, size_bytes);
    let reply_to = ReplyTo { replies: replies.clone(), correlation_id, version, meter: meter.clone() };
    tracing::trace!("{} ({:?}) sent {key:?} version {version}", client.address, &*client_id);
    let api = served().find(|api| api.key == key && api.versions.contains(&version));
    let answering = match api.filter(|_| client.listener.offers(key)) {
        Some(api) => {
            let call = Call {
                shard: shard.clone(),
                version,
                client_id,
                sees_shards,
                client: client.clone(),
                meter: meter.clone(),
                api,
            };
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

pub(super) fn start_in_turn<R, F>(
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

pub(super) struct ReplyTo {
    pub replies: Rc<RefCell<Writer>>,
    pub correlation_id: i32,
    pub version: i16,
    pub meter: Meter,
}

impl ReplyTo {
    pub fn write<R: Request>(&self, response: &mut R::Response) {
        self.meter.reply(&mut self.replies.borrow_mut(), response, |writer, response| {
            frame::write_response::<R>(writer, self.correlation_id, self.version, response);
        });
    }
}
