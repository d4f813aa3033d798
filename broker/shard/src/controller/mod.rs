//! Changes to the cluster's metadata, from any shard of any node.
//!
//! The first shard of the quorum's leader is the [`active`] controller: it decides each change and has it committed.
//! The first shard of every node is a [`member`]: it keeps one session with the active controller, over which questions
//! go up, and committed entries and answers come down.
//!
//! A call here resolves only once every shard of this node serves an image that holds its outcome. Once a call has been
//! polled, its change goes ahead whether or not anyone awaits the answer.

mod active;
mod changes;
pub(crate) mod member;
mod messages;
#[cfg(test)]
mod tests;

use std::cell::RefCell;
use std::ops::Range;
use std::rc::{Rc, Weak};
use std::sync::Arc;
use std::time::Duration;

use bobbin_cluster::{Command, Image, Node, QuorumView, Refusal, Reply, Voter};
use bobbin_protocol::{ErrorCode, ShardId};
use bobbin_settings::Address;

pub(crate) use self::active::accept;
pub(crate) use self::active::preside;
pub use self::changes::{
    alter_configs, auto_create_topics, create_internal_topic, create_partitions, create_topics, delete_topics,
    next_producer_id,
};
pub use self::member::{NoteError, RepairMarks, was_in_a_cluster};
use self::messages::{Answer, Question, Repeat};
use crate::Shard;

/// Kafka's default `request.timeout.ms`. No client is likely to be waiting after that.
const REQUEST_TIMEOUT: Duration = Duration::from_secs(30);

/// One shard's part in metadata changes. All but the producer ids is in use on the first shard only.
#[derive(Default)]
pub struct Controller {
    /// Set while this node is the active controller. A service holds its shard, so it belongs to its task.
    active: RefCell<Weak<active::Service>>,
    pub(crate) member: member::Member,
    /// What is left of this shard's block.
    producer_ids: RefCell<Range<i64>>,
}

/// A node's sessions with active controllers, itself included.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub struct Sessions {
    pub is_open: bool,
    pub begun: u64,
}

impl Controller {
    /// On the first shard.
    pub fn sessions(&self) -> Sessions {
        self.member.sessions.get()
    }

    /// On the first shard: whether this node is the active controller.
    pub fn is_active(&self) -> bool {
        self.service().is_some()
    }

    fn service(&self) -> Option<Rc<active::Service>> {
        self.active.borrow().upgrade()
    }
}

/// Has the active controller carry out `command`, waiting for one if need be.
///
/// After `REQUEST_TIMED_OUT` the command may or may not have taken effect. After any other refusal it has not, unless the
/// metadata log failed.
pub async fn ask(shard: &Rc<Shard>, command: Command, timeout: Duration) -> Result<Reply, Refusal> {
    let repeat = Repeat::of(&command);
    match inquire(shard, Question::Command(command), repeat, timeout).await? {
        Answer::Reply(reply) => Ok(reply),
        _ => Err(mismatch()),
    }
}

/// The newest metadata on this node, whether or not its shards serve it yet.
///
/// Nodes must be let in before a quorum can form, and so before any image is published. A controller then goes by its own
/// copy of the log.
pub async fn newest_image(shard: &Rc<Shard>) -> Arc<Image> {
    let newest = |first: Rc<Shard>| async move {
        let received = first.controller.member.latest();
        first.quorum.image().filter(|stored| stored.version > received.version).unwrap_or(received)
    };
    shard.peers.call(ShardId::FIRST, newest).await
}

/// A controller listens before it has read its log. Until then [`newest_image`] is empty, as if the cluster were new.
pub async fn has_read_log(shard: &Rc<Shard>) -> bool {
    shard.peers.call(ShardId::FIRST, |first: Rc<Shard>| async move { first.quorum.has_read_log() }).await
}

/// The quorum as its leader sees it, with the nodes that only follow the feed among its observers.
pub async fn describe_quorum(shard: &Rc<Shard>) -> Result<QuorumView, Refusal> {
    match inquire(shard, Question::DescribeQuorum, Repeat::Harmless, REQUEST_TIMEOUT).await? {
        Answer::Quorum(view) => Ok(view),
        _ => Err(mismatch()),
    }
}

pub async fn add_voter(shard: &Rc<Shard>, voter: Voter, address: Address) -> Result<(), Refusal> {
    inquire(shard, Question::AddVoter(voter, address.into()), Repeat::Never, REQUEST_TIMEOUT).await.map(drop)
}

pub async fn remove_voter(shard: &Rc<Shard>, voter: Voter) -> Result<(), Refusal> {
    inquire(shard, Question::RemoveVoter(voter), Repeat::Never, REQUEST_TIMEOUT).await.map(drop)
}

async fn inquire(shard: &Rc<Shard>, question: Question, repeat: Repeat, timeout: Duration) -> Result<Answer, Refusal> {
    shard.peers.call(ShardId::FIRST, move |first| member::submit(first, question, repeat, timeout)).await
}

/// A node registers that listener first, because a controller's own settings need not name it.
fn inter_broker_address(node: &Node) -> Option<Address> {
    node.endpoints.first().map(|endpoint| Address { host: endpoint.host.clone(), port: endpoint.port })
}

fn mismatch() -> Refusal {
    Refusal::new(ErrorCode::UNKNOWN_SERVER_ERROR, "The active controller's answer does not fit the request.")
}
