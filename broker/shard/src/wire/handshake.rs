//! Both ends of opening a channel.

use std::io;
use std::rc::Rc;
use std::time::Duration;

use bobbin_protocol::NodeId;
use bobbin_protocol::frame::SIZE_PREFIX_BYTES;
use bobbin_storage::env::Priority;
use bytes::{Buf, Bytes, BytesMut};

use super::hello::{Answer, VERSIONS};
use super::{Address, Channel, Hello, Identity, Purpose, Stream};
use crate::waiting::within;
use crate::{Shard, controller, groups, quorum, replication, transactions};

/// Long enough for one lost SYN. Callers try again, and a short wait finds a network soon after it has healed.
const TIMEOUT: Duration = Duration::from_secs(2);
/// For TLS and the login. When a node starts, all of its shards do those with all of another's at once.
const ENTRY_TIMEOUT: Duration = Duration::from_secs(10);

#[derive(Debug, thiserror::Error)]
#[error("cannot connect to {to}: {failure}")]
pub struct ConnectError {
    to: Address,
    failure: Failure,
}

#[derive(Debug, thiserror::Error)]
enum Failure {
    #[error(transparent)]
    Unreachable(io::Error),
    #[error("it did not answer within {TIMEOUT:?}")]
    TimedOut,
    #[error("TLS or the login failed: {0}")]
    Barred(io::Error),
    #[error("it did not answer as a Bobbin node does ({0})")]
    Unanswered(io::Error),
    #[error("{reason}")]
    Declined { is_fatal: bool, reason: String },
}

impl Failure {
    /// With TLS 1.3, a client hears only after its handshake that its certificate was refused.
    fn of_hello(error: io::Error) -> Failure {
        match error.kind() {
            io::ErrorKind::PermissionDenied => Failure::Barred(error),
            _ => Failure::Unanswered(error),
        }
    }
}

impl ConnectError {
    /// A node is there, and one of the two does not accept the other. New certificates, users or ACLs may change that.
    pub fn is_turned_away(&self) -> bool {
        matches!(self.failure, Failure::Barred(_) | Failure::Declined { .. })
    }

    /// No process listens there.
    pub fn is_refused(&self) -> bool {
        matches!(&self.failure, Failure::Unreachable(error) if error.kind() == io::ErrorKind::ConnectionRefused)
    }

    /// Only an operator can help: it is the wrong cluster or listener, or a release that this one cannot talk to.
    pub fn is_fatal(&self) -> bool {
        matches!(self.failure, Failure::Declined { is_fatal: true, .. })
    }
}

/// Opens a channel to the node at `to`, which may be this one. Safe to drop midway.
pub async fn connect(
    shard: &Rc<Shard>,
    to: &Address,
    expected: Option<NodeId>,
    purpose: Purpose,
) -> Result<Channel, ConnectError> {
    let hello = Hello { versions: VERSIONS, from: shard.identity.clone(), expected, purpose };
    open(shard, to, hello).await.map_err(|failure| ConnectError { to: to.clone(), failure })
}

/// True only if the host says that nothing listens at `at`. Silence proves nothing.
pub async fn is_dead(shard: &Rc<Shard>, at: &Address) -> bool {
    let outcome = within(&shard.env, TIMEOUT, shard.transport.connect(at)).await;
    matches!(outcome, Some(Err(error)) if error.kind() == io::ErrorKind::ConnectionRefused)
}

/// Reads the first request of a connection that is known to come from a node.
pub async fn read_hello(stream: &dyn Stream) -> io::Result<Hello> {
    let (request, _) = read_frame(stream).await?;
    Hello::parse(&request).ok_or_else(|| io::ErrorKind::InvalidData.into())
}

/// Answers `hello`, and gives the channel to the service that it asks for. Call it on [`Hello::shard`], if that exists.
pub fn accept(shard: &Rc<Shard>, stream: Rc<dyn Stream>, hello: Hello) {
    let version = match judge(&shard.identity, &hello) {
        Ok(version) => version,
        Err(answer) => return turn_away(shard, stream, &hello, answer),
    };
    if hello.shard() != shard.id {
        let reason = format!("node {} has no shard {}", shard.node, hello.shard());
        return turn_away(shard, stream, &hello, Answer::Declined { is_fatal: false, reason });
    }
    let welcome = Answer::Welcome { version, from: shard.identity.clone() }.frame();
    let channel = Channel::open(&shard.env.runtime, stream, hello.from, welcome, BytesMut::new());
    match hello.purpose {
        Purpose::Quorum => quorum::accept(shard, channel),
        Purpose::Session => controller::accept(shard, channel),
        Purpose::Replication { from, .. } => replication::accept(shard, channel, from),
        Purpose::Transactions { from, .. } => transactions::accept(shard, channel, from),
        Purpose::Lag { .. } => groups::lag::accept(shard, channel),
    }
}

/// Tells the sender of `hello` why it will never get a channel on this listener.
pub fn decline(shard: &Rc<Shard>, stream: Rc<dyn Stream>, hello: &Hello, reason: String) {
    turn_away(shard, stream, hello, Answer::Declined { is_fatal: true, reason });
}

/// Tells the sender of `hello` that it lacks the right to a channel, which it may yet be given.
pub fn deny(shard: &Rc<Shard>, stream: Rc<dyn Stream>, hello: &Hello, reason: String) {
    turn_away(shard, stream, hello, Answer::Declined { is_fatal: false, reason });
}

/// The version to speak, or the refusal. It is worded for the log of the node that gets it.
pub(super) fn judge(own: &Identity, hello: &Hello) -> Result<u16, Answer> {
    let (node, version) = (own.node, *VERSIONS.end().min(hello.versions.end()));
    let (is_fatal, reason) = if hello.from.cluster_id != own.cluster_id {
        let (here, there) = (&own.cluster_id, &hello.from.cluster_id);
        let fix = "Check the address and cluster.id. A new node keeps a wrong id until its data folders are emptied";
        (true, format!("node {node} there is of cluster {here:?}, not {there:?}. {fix}"))
    } else if !VERSIONS.contains(&version) || !hello.versions.contains(&version) {
        let (asked, fix) = (&hello.versions, "Upgrade the older node");
        (true, format!("node {node} there speaks versions {VERSIONS:?} of the protocol, not {asked:?}. {fix}"))
    } else if let Some(expected) = hello.expected.filter(|expected| *expected != node) {
        (false, format!("it is node {node}, not node {expected}. Check controller.quorum.voters and the listeners"))
    } else {
        return Ok(version);
    };
    Err(Answer::Declined { is_fatal, reason })
}

/// The other node reports it. Here it would fill the log, since that node tries again and again.
fn turn_away(shard: &Rc<Shard>, stream: Rc<dyn Stream>, hello: &Hello, answer: Answer) {
    tracing::debug!("turned node {} away: {answer:?}", hello.from.node);
    let env = shard.env.clone();
    let answering = async move {
        within(&env, TIMEOUT, write(&*stream, answer.frame())).await;
        stream.shutdown();
    };
    shard.env.runtime.spawn(Priority::Foreground, Box::pin(answering));
}

async fn open(shard: &Shard, to: &Address, hello: Hello) -> Result<Channel, Failure> {
    let (env, began_at) = (&shard.env, shard.env.runtime.now());
    let connected = within(env, TIMEOUT, shard.transport.connect_for(to, hello.purpose)).await;
    let entering = connected.ok_or(Failure::TimedOut)?.map_err(Failure::Unreachable)?;
    let time_left = TIMEOUT.saturating_sub(env.runtime.now() - began_at);
    let entered = within(env, ENTRY_TIMEOUT, entering).await;
    let stream = entered.unwrap_or_else(|| Err(io::ErrorKind::TimedOut.into())).map_err(Failure::Barred)?;
    within(env, time_left, greet(shard, stream, hello)).await.unwrap_or(Err(Failure::TimedOut))
}

async fn greet(shard: &Shard, stream: Rc<dyn Stream>, hello: Hello) -> Result<Channel, Failure> {
    write(&*stream, hello.frame()).await.map_err(Failure::of_hello)?;
    let (answer, unread) = read_frame(&*stream).await.map_err(Failure::of_hello)?;
    match Answer::parse(&answer) {
        Some(Answer::Welcome { version, from }) if VERSIONS.contains(&version) => {
            Ok(Channel::open(&shard.env.runtime, stream, from, Bytes::new(), unread))
        }
        Some(Answer::Declined { is_fatal, reason }) => Err(Failure::Declined { is_fatal, reason }),
        _ => Err(Failure::Unanswered(io::ErrorKind::InvalidData.into())),
    }
}

async fn write(stream: &dyn Stream, frame: Bytes) -> io::Result<()> {
    let mut parts = vec![frame];
    while !parts.is_empty() {
        let sent;
        (sent, parts) = stream.send(parts).await;
        sent?;
    }
    Ok(())
}

/// A hello or its answer, without the size, and what has arrived behind it.
async fn read_frame(stream: &dyn Stream) -> io::Result<(BytesMut, BytesMut)> {
    let mut buffer = BytesMut::with_capacity(SIZE_PREFIX_BYTES + Hello::MAX_BYTES);
    loop {
        match buffer.first_chunk().map(|size| u32::from_be_bytes(*size) as usize) {
            Some(size_bytes) if size_bytes > Hello::MAX_BYTES => return Err(io::ErrorKind::InvalidData.into()),
            Some(size_bytes) if buffer.len() >= SIZE_PREFIX_BYTES + size_bytes => {
                buffer.advance(SIZE_PREFIX_BYTES);
                return Ok((buffer.split_to(size_bytes), buffer));
            }
            _ => {}
        }
        let received;
        (received, buffer) = stream.recv(buffer).await;
        if received? == 0 {
            return Err(io::ErrorKind::UnexpectedEof.into());
        }
    }
}
