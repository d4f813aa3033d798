//! Carries questions to the leaders on other nodes, one message at a time.
//!
//! A shard has at most one such channel to each node, whatever the number of shards there: the one that accepts it
//! passes on what is meant for the others.

use std::cell::{Cell, RefCell};
use std::collections::BTreeMap;
use std::rc::Rc;
use std::time::Duration;

use bobbin_protocol::{NodeId, ShardId};
use bobbin_storage::env::{Priority, Signal};
use rkyv::{Archive, Deserialize, Serialize};

use super::leader::{self, Behind, MAX_QUESTIONS, Question};
use crate::waiting::{either, within};
use crate::wire::{Channel, Purpose};
use crate::{Shard, replication};

/// By then nobody scrapes the other node, or it has gone without a word.
const IDLE_LIMIT: Duration = Duration::from_secs(600);

#[derive(Archive, Serialize, Deserialize)]
pub(super) struct Asked {
    pub to: u16,
    pub questions: Vec<Question>,
}

#[derive(Default)]
pub(super) struct Links {
    /// A channel is taken out while in use. So if its answer is given up on, it closes, and no other gets that answer.
    idle: RefCell<BTreeMap<NodeId, Channel>>,
    is_stopped: Cell<bool>,
    stopped: Signal,
}

impl Links {
    pub fn stop(&self) {
        self.is_stopped.set(true);
        self.idle.take();
        self.stopped.notify();
    }

    /// What `work` gives, unless the shard stops first.
    async fn until_stopped<T>(&self, work: impl Future<Output = Option<T>>) -> Option<T> {
        either(self.stopped.until(|| self.is_stopped.get().then_some(None)), work).await
    }
}

/// As [`leader::ask`], for a shard of another node. Safe to drop midway.
pub(super) async fn ask(
    shard: &Rc<Shard>,
    node: NodeId,
    to: ShardId,
    questions: Vec<Question>,
) -> Option<Vec<Option<Behind>>> {
    let links = &shard.groups.lag.links;
    let asking = async {
        let channel = channel_to(shard, node, to).await?;
        channel.send(&Asked { to: to.0, questions }, Vec::new());
        let (answers, _) = channel.recv().await.ok()?;
        links.idle.borrow_mut().insert(node, channel);
        Some(answers)
    };
    links.until_stopped(asking).await
}

async fn channel_to(shard: &Rc<Shard>, node: NodeId, to: ShardId) -> Option<Channel> {
    let idle = shard.groups.lag.links.idle.borrow_mut().remove(&node);
    let node = shard.metadata.image().node(node)?.clone();
    if let Some(channel) = idle.filter(|channel| !channel.is_closed() && channel.peer().run_id == node.run_id) {
        return Some(channel);
    }
    let connected = replication::connect(shard, &node, Purpose::Lag { to }).await;
    connected.inspect_err(|reason| tracing::debug!("cannot reach node {} about lag: {reason}", node.id)).ok()
}

/// Answers the questions of the shard at the other end.
pub(crate) fn accept(shard: &Rc<Shard>, channel: Channel) {
    let here = shard.clone();
    let serving =
        async move { while here.groups.lag.links.until_stopped(serve_one(&here, &channel)).await.is_some() {} };
    shard.env.runtime.spawn(Priority::Background, Box::pin(serving));
}

/// `None` ends the channel.
async fn serve_one(shard: &Shard, channel: &Channel) -> Option<()> {
    let receiving = async {
        channel.drained_to(0).await;
        channel.recv().await
    };
    let (Asked { to, questions }, _) = within(&shard.env, IDLE_LIMIT, receiving).await?.ok()?;
    if to >= shard.peers.count() || questions.len() > MAX_QUESTIONS {
        return None;
    }
    channel.send(&leader::ask(shard, ShardId(to), questions).await, Vec::new());
    Some(())
}
