//! Carries calls to shards of other nodes, many at a time, over one channel for each pair of shards.
//!
//! In the older protocol, nothing in a marker tells one of a producer's transactions from the next. So a copy that its
//! sender has given up on must not arrive after the copy that succeeded. A channel keeps its order, and the side that
//! accepts a channel reads no more from the one before it.

use std::cell::{Cell, OnceCell, RefCell};
use std::collections::BTreeMap;
use std::rc::Rc;
use std::time::Duration;

use bobbin_cluster::{Image, Node};
use bobbin_protocol::{NodeId, ShardId};
use bobbin_storage::env::{Priority, Signal};
use futures_channel::oneshot;
use futures_util::stream::{FuturesUnordered, StreamExt};
use rkyv::{Archive, Deserialize, Serialize};

use super::calls::{self, ANSWER_WITHIN, Call, Leader, Reply};
use crate::waiting::{either, within};
use crate::wire::{Channel, Purpose};
use crate::{Shard, replication};

/// On one channel. A call beyond this fails, and is tried again.
const MAX_CALLS: usize = 4096;
/// What a peer that reads nothing can make a channel hold, but for the messages then under way.
const MAX_QUEUED_BYTES: usize = 4 << 20;
/// A call that has no reply by now ends its channel.
const SILENCE_LIMIT: Duration = ANSWER_WITHIN.saturating_mul(2);

/// A shard of another node.
type Peer = (NodeId, ShardId);

#[derive(Archive, Serialize, Deserialize)]
pub(super) struct Asked {
    pub number: u64,
    pub call: Call,
}

#[derive(Archive, Serialize, Deserialize)]
pub(super) struct Answered {
    pub number: u64,
    pub reply: Reply,
}

#[derive(Default)]
pub(super) struct Links {
    outgoing: RefCell<BTreeMap<Peer, Rc<Link>>>,
    /// The channel that each peer opened last.
    incoming: RefCell<BTreeMap<Peer, Rc<Channel>>>,
    is_stopped: Cell<bool>,
}

/// One attempt to connect, and the life of its channel.
#[derive(Default)]
struct Link {
    run_id: u64,
    channel: OnceCell<Channel>,
    is_closed: Cell<bool>,
    changed: Signal,
    /// By number. A call that was dropped stays until its reply comes.
    waiting: RefCell<BTreeMap<u64, oneshot::Sender<Reply>>>,
    issued: Cell<u64>,
}

impl Links {
    /// Gives up on the runs of nodes that are over, which may have gone without closing anything.
    pub fn follow(&self, image: &Image) {
        self.outgoing.borrow_mut().retain(|(node, _), link| {
            let is_current = image.node(*node).is_some_and(|node| node.run_id == link.run_id);
            if !is_current {
                link.close();
            }
            is_current
        });
    }

    pub fn stop(&self) {
        self.is_stopped.set(true);
        self.outgoing.take().values().for_each(|link| link.close());
        self.incoming.take().values().for_each(|channel| channel.close());
    }

    fn to(&self, shard: &Rc<Shard>, peer: Peer) -> Option<Rc<Link>> {
        if let Some(link) = self.outgoing.borrow().get(&peer).filter(|link| !link.is_closed.get()) {
            return Some(link.clone());
        }
        let node = shard.metadata.image().node(peer.0).filter(|_| !self.is_stopped.get())?.clone();
        let link = Rc::new(Link { run_id: node.run_id, ..Link::default() });
        self.outgoing.borrow_mut().insert(peer, link.clone());
        shard.env.runtime.spawn(Priority::Foreground, Box::pin(link.clone().run(shard.clone(), node, peer.1)));
        Some(link)
    }
}

impl Link {
    async fn run(self: Rc<Self>, shard: Rc<Shard>, node: Node, to: ShardId) {
        match replication::connect(&shard, &node, Purpose::Transactions { from: shard.id, to }).await {
            Ok(channel) if !self.is_closed.get() => {
                let channel = self.channel.get_or_init(|| channel);
                self.changed.notify();
                while let Ok((Answered { number, reply }, _)) = channel.recv().await {
                    if let Some(caller) = self.waiting.borrow_mut().remove(&number) {
                        let _ = caller.send(reply);
                    }
                }
            }
            Ok(_) => {}
            Err(reason) => tracing::debug!("cannot reach node {} about transactions: {reason}", node.id),
        }
        self.close();
    }

    fn close(&self) {
        self.is_closed.set(true);
        self.channel.get().into_iter().for_each(Channel::close);
        self.waiting.take();
        self.changed.notify();
    }

    async fn send(&self, call: Call) -> Option<oneshot::Receiver<Reply>> {
        let look = || if self.is_closed.get() { Some(None) } else { self.channel.get().map(Some) };
        let channel = self.changed.until(look).await?;
        if self.waiting.borrow().len() >= MAX_CALLS || channel.queued_bytes() >= MAX_QUEUED_BYTES {
            return None;
        }
        let (number, (sender, receiver)) = (self.issued.replace(self.issued.get() + 1), oneshot::channel());
        self.waiting.borrow_mut().insert(number, sender);
        channel.send(&Asked { number, call }, Vec::new());
        Some(receiver)
    }
}

/// `None` if no reply came.
pub(super) async fn call(shard: &Rc<Shard>, to: Leader, call: Call) -> Option<Reply> {
    let link = shard.transactions.links.to(shard, (to.node, to.shard))?;
    let reply = within(&shard.env, SILENCE_LIMIT, link.send(call).await?).await;
    if reply.is_none() {
        link.close();
    }
    reply?.ok()
}

/// Serves the calls of shard `from` of the node at the other end.
pub(crate) fn accept(shard: &Rc<Shard>, channel: Channel, from: ShardId) {
    let (links, peer, channel) = (&shard.transactions.links, (channel.peer().node, from), Rc::new(channel));
    if links.is_stopped.get() {
        return;
    }
    let older = links.incoming.borrow_mut().insert(peer, channel.clone());
    older.inspect(|older| older.close());
    shard.env.runtime.spawn(Priority::Foreground, Box::pin(answer(shard.clone(), peer, channel)));
}

async fn answer(shard: Rc<Shard>, peer: Peer, channel: Rc<Channel>) {
    let incoming = &shard.transactions.links.incoming;
    // Closing is not enough: a channel that its peer closed first still delivers what had arrived.
    let is_latest = || incoming.borrow().get(&peer).is_some_and(|latest| Rc::ptr_eq(latest, &channel));
    let mut serving = FuturesUnordered::new();
    loop {
        while serving.len() >= MAX_CALLS {
            serving.next().await;
        }
        let replying = async {
            while serving.next().await.is_some() {}
            std::future::pending().await
        };
        let receiving = async {
            channel.drained_to(MAX_QUEUED_BYTES).await;
            channel.recv().await
        };
        let asked = either(replying, receiving).await.ok().filter(|_| is_latest());
        let Some((Asked { number, call }, _)) = asked else { break };
        let (reply, channel) = (calls::serve(shard.clone(), call), &channel);
        serving.push(async move { channel.send(&Answered { number, reply: reply.await }, Vec::new()) });
    }
    if is_latest() {
        incoming.borrow_mut().remove(&peer);
    }
}
