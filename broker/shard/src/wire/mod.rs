//! How nodes talk to each other: ordered, typed messages over byte streams.
//!
//! A node connects to a listener as a client would, and its first request is a [`Hello`]. Once that is welcomed, the
//! connection is a [`Channel`]. What travels on it is up to the quorum, the sessions, replication,
//! transactions and the survey of lag.
//!
//! Read [`Channel`] first, then `handshake.rs`.

mod channel;
mod handshake;
mod hello;
mod inbox;
mod message;
mod outbox;
#[cfg(test)]
mod tests;

use std::future::ready;
use std::io;
use std::rc::Rc;

use bobbin_protocol::{NodeId, ShardId, Uuid};
pub use bobbin_settings::Address;
use bobbin_storage::env::LocalFuture;
use bytes::{Bytes, BytesMut};

pub(crate) use channel::{Channel, ChannelError};
pub(crate) use handshake::{ConnectError, connect, is_dead, read_hello};
pub use handshake::{accept, decline, deny};
pub use hello::Hello;

/// Makes connections to other nodes.
pub trait Transport {
    /// `ConnectionRefused` means that no process listens there. Dropping the future gives the attempt up.
    fn connect(&self, to: &Address) -> LocalFuture<io::Result<Rc<dyn Stream>>>;

    /// The same for a connection that will say hello, and so must first get past the listener's TLS and login.
    fn connect_for(&self, to: &Address, _purpose: Purpose) -> LocalFuture<io::Result<Entering>> {
        let connecting = self.connect(to);
        Box::pin(async move { connecting.await.map(|stream| Box::pin(ready(Ok(stream))) as Entering) })
    }
}

/// A connection that is made, on its way in. `PermissionDenied` means that one end refused the other.
pub type Entering = LocalFuture<io::Result<Rc<dyn Stream>>>;

/// A connection, which closes when it is dropped.
///
/// One receive and one send may be in flight at a time. Dropping either may lose bytes, so it must end the connection.
pub trait Stream {
    /// Appends what has arrived to `buffer`, within its spare capacity. No bytes means the end of the stream.
    fn recv(&self, buffer: BytesMut) -> LocalFuture<(io::Result<usize>, BytesMut)>;

    /// Sends some of `parts`, and returns the rest.
    fn send(&self, parts: Vec<Bytes>) -> LocalFuture<(io::Result<usize>, Vec<Bytes>)>;

    /// Ends the connection both ways. Bytes already sent still go out.
    fn shutdown(&self);
}

/// One run of one node.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Identity {
    pub cluster_id: String,
    pub node: NodeId,
    /// The id of its metadata folder, which changes when that is lost.
    pub folder_id: Uuid,
    /// Random for each start.
    pub run_id: u64,
}

/// What a channel is for.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Purpose {
    /// Between controllers.
    Quorum,
    /// From any node to the active controller.
    Session,
    /// From a shard that leads partitions to a shard that follows them.
    Replication { from: ShardId, to: ShardId },
    /// From a shard that has markers to write, or writes to check, to a shard that can do so.
    Transactions { from: ShardId, to: ShardId },
    /// From a shard that coordinates groups, to a node that leads what they read.
    Lag { to: ShardId },
}
