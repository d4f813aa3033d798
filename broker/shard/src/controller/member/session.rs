//! Keeps a session with whichever controller is active, from the node's start to its stop.

use std::rc::Rc;
use std::time::Duration;

use bobbin_cluster::{Node, Refusal};
use bobbin_protocol::{ErrorCode, NodeId};
use bobbin_settings::keys;

use super::legacy;
use super::search::{self, Found};
use crate::Shard;
use crate::controller::Sessions;
use crate::controller::active::{Outlet, Service};
use crate::controller::messages::{Down, Join, Up};
use crate::lifecycle::millis;
use crate::waiting::{either, within};
use crate::wire::Channel;

/// Before the next search, so that a controller that takes sessions and drops them is not hammered.
const PAUSE_AFTER_REFUSAL: Duration = Duration::from_millis(100);

/// How a session ended: with a reason that a person should see, or merely lost.
type Parting = Option<Refusal>;

/// `node` is what this run registers.
pub(super) async fn run(shard: Rc<Shard>, node: Node) {
    let member = &shard.controller.member;
    let stopped = member.changed.until(|| member.is_stopped.get().then_some(()));
    either(stopped, keep_sessions(&shard, &node)).await;
}

async fn keep_sessions(shard: &Rc<Shard>, node: &Node) {
    let member = &shard.controller.member;
    loop {
        let found = search::find(shard).await;
        let version = member.latest.borrow().version;
        let join =
            Join { node: node.clone(), has_registered: member.has_registered(), origin: member.origin.get(), version };
        let parting = match found {
            Found::Here(service) => attend_here(shard, &service, join).await,
            Found::There(channel) => attend_there(shard, &channel, join).await,
            Found::Never(cause) => {
                let message = format!("Metadata cannot change, because the broker's metadata log failed: {cause}.");
                return member.requests.borrow_mut().refuse_all(Refusal::new(ErrorCode::KAFKA_STORAGE_ERROR, message));
            }
        };
        member.sessions.update(|sessions| Sessions { is_open: false, ..sessions });
        // The term of the only controller ends when its log fails, and then the callers are told that instead.
        if !search::others(shard).is_empty() {
            member.requests.borrow_mut().lose_session();
        }
        if let Some(refusal) =
            member.rupture.take().or(parting).filter(|refusal| refusal.code != ErrorCode::NOT_CONTROLLER)
        {
            report(shard, &refusal);
            shard.env.runtime.sleep(PAUSE_AFTER_REFUSAL).await;
        }
    }
}

fn report(shard: &Shard, refusal: &Refusal) {
    let is_foreign = refusal.code == ErrorCode::INCONSISTENT_CLUSTER_ID;
    let mut message = format!("cannot join the active controller: {refusal}");
    if is_foreign {
        let path = legacy::ORIGIN.path(shard);
        message += &format!(
            ". Check which controllers are listed, or restore their metadata. To give up this node's partitions, \
             delete {path:?}"
        );
    }
    shard.controller.member.note_obstacle(message, is_foreign);
}

/// A session with this very shard needs no socket and no heartbeats.
async fn attend_here(shard: &Rc<Shard>, service: &Rc<Service>, join: Join) -> Parting {
    let member = &shard.controller.member;
    let ticket = match service.open(shard, join, Outlet::Local) {
        Ok(ticket) => ticket,
        Err(refusal) => return Some(refusal),
    };
    member.note_welcome();
    let is_over = || !service.is_open(ticket) || member.rupture.borrow().is_some();
    let over = member.changed.until(|| is_over().then_some(()));
    either(over, speak(shard, |message| service.receive(shard, ticket, message))).await;
    service.close(shard, ticket);
    None
}

async fn attend_there(shard: &Rc<Shard>, channel: &Channel, join: Join) -> Parting {
    channel.send(&join, Vec::new());
    let controller = channel.peer().node;
    let attend = async {
        match within(&shard.env, patience(shard), channel.recv::<Down>()).await?.ok()?.0 {
            Down::Welcome => tracing::info!("following the active controller, node {controller}"),
            Down::Refused(refusal) => return Some(refusal),
            _ => return None,
        }
        shard.controller.member.note_welcome();
        shard.controller.member.heard_at.set(shard.env.runtime.now());
        let talk = either(speak(shard, |message| channel.send(&message, Vec::new())), keep_alive(shard, channel));
        either(listen(shard, channel), talk).await;
        tracing::info!("lost the session with the active controller, node {controller}");
        None
    };
    let parting = either(attend, superseded(shard, controller)).await;
    channel.close();
    parting
}

/// Never ends. Sends each new wish and each question as soon as there is one.
async fn speak(shard: &Shard, send: impl Fn(Up)) {
    let member = &shard.controller.member;
    member.requests.borrow_mut().lose_session();
    let mut told = None;
    loop {
        let next = || {
            let wish = member.wish(shard);
            match told.replace(wish) == Some(wish) {
                true => member.requests.borrow_mut().next_to_send(shard.env.runtime.now()),
                false => Some(heartbeat(shard)),
            }
        };
        send(member.changed.until(next).await);
    }
}

async fn listen(shard: &Shard, channel: &Channel) {
    let member = &shard.controller.member;
    while let Ok((message, payload)) = channel.recv::<Down>().await {
        member.receive(shard, message, payload);
        if member.rupture.borrow().is_some() {
            return;
        }
    }
}

/// Sends heartbeats, and ends when one goes unanswered.
async fn keep_alive(shard: &Shard, channel: &Channel) {
    let (runtime, member) = (&shard.env.runtime, &shard.controller.member);
    let interval = millis(shard.settings.get(&keys::BROKER_HEARTBEAT_INTERVAL_MS).max(1).into());
    let beat = async {
        loop {
            runtime.sleep(interval).await;
            channel.send(&heartbeat(shard), Vec::new());
        }
    };
    let silence = async {
        loop {
            let heard_at = member.heard_at.get();
            runtime.sleep_until(heard_at + interval).await;
            // A wait of its own: if this node was paused, the heartbeat has only just gone out.
            let answer = member.changed.until(|| (member.heard_at.get() != heard_at).then_some(()));
            if within(&shard.env, patience(shard), answer).await.is_none() {
                return;
            }
        }
    };
    either(beat, silence).await;
}

/// Resolves when this node's own seat in the quorum, if it has one, learns of a leader other than `controller`.
async fn superseded(shard: &Shard, controller: NodeId) -> Parting {
    loop {
        shard.quorum.leader_changed().await;
        if shard.quorum.leader().is_some_and(|(leader, _)| leader != controller) {
            return None;
        }
    }
}

fn heartbeat(shard: &Shard) -> Up {
    let member = &shard.controller.member;
    Up::Heartbeat { wish: member.wish(shard), version: member.latest.borrow().version }
}

/// How long to wait for the controller's answer. It leaves time to find another before that one's session timeout.
fn patience(shard: &Shard) -> Duration {
    millis(shard.settings.get(&keys::BROKER_SESSION_TIMEOUT_MS).into()) / 3
}
