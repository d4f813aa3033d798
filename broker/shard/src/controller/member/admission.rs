//! The steps by which a node enters the cluster and leaves it. All run on the first shard.
//!
//! A broker publishes no image until it has one with this run's registration. Until then it has no partition open, so it
//! can neither lead nor acknowledge on the strength of what an earlier run held.

use std::rc::Rc;
use std::time::Duration;

use bobbin_cluster::{Endpoint, Node, Standing};
use bobbin_settings::{Address, keys};
use bobbin_storage::env::Priority;
use futures_util::FutureExt;
use futures_util::future::join_all;

use super::legacy::{Legacy, stored_origin};
use super::{Stage, own_record, publish_images, repaired, search, session};
use crate::controller::inter_broker_address;
use crate::lifecycle::{Presence, StartError, millis};
use crate::waiting::{either, within};
use crate::{Shard, replication, wire};

/// A hand-over takes one commit. This allows for an election too; after it, the node leaves as if it were killed.
const HAND_OVER_TIMEOUT: Duration = Duration::from_secs(5);
const DESERTION_CHECK_INTERVAL: Duration = Duration::from_millis(200);

/// Starts to keep a session. That alone has an earlier run of this node fenced.
pub(crate) async fn connect(first: &Rc<Shard>, endpoints: Vec<Endpoint>) -> Result<(), StartError> {
    first.controller.member.origin.set(stored_origin(first).await?);
    let node = Node {
        id: first.node,
        run_id: first.identity.run_id,
        folder_id: first.identity.folder_id,
        endpoints,
        rack: first.settings.get(&keys::BROKER_RACK),
        shard_count: first.peers.count(),
        ..Node::default()
    };
    first.env.runtime.spawn(Priority::Foreground, Box::pin(session::run(first.clone(), node)));
    Ok(())
}

/// Serves the metadata without registering.
pub(crate) fn observe(first: &Rc<Shard>) {
    first.controller.member.is_observing.set(true);
    first.env.runtime.spawn(Priority::Foreground, Box::pin(publish_images(first.clone())));
}

/// Registers a broker whose storage is open, and resolves once it is unfenced.
pub(crate) async fn enter(first: &Rc<Shard>, presence: &Presence) -> Result<(), StartError> {
    let member = &first.controller.member;
    let legacy = Legacy::read(first).await?;
    let loss = legacy.loss(presence).inspect(|why| tracing::warn!("this node may have lost records: {why}"));
    member.stage.set(Stage::Registering { is_lossy: loss.is_some() });
    member.wake();
    await_registration(first).await?;
    let image = member.latest.borrow().clone();
    either(replication::report_losses(first, image).map(Ok), until(first, || false)).await?;
    either(repaired::report_holes(first), until(first, || false)).await?;
    legacy.renew(first, presence).await?;
    observe(first);
    until(first, || standing(first).is_some() || member.stage.get() == Stage::Unregistered).await?;
    member.is_ready.set(true);
    member.wake();
    // An operator may unregister the node before it is unfenced, and then it never will be.
    until(first, || standing(first) == Some(Standing::Active) || member.stage.get() == Stage::Unregistered).await
}

async fn await_registration(first: &Shard) -> Result<(), StartError> {
    let member = &first.controller.member;
    let registered = until(first, || member.has_registered());
    if first.settings.current().is_alone() {
        return registered.await;
    }
    tracing::info!("registering with the active controller, which needs a majority of the quorum to be up");
    let timeout = millis(first.settings.get(&keys::INITIAL_BROKER_REGISTRATION_TIMEOUT_MS).into());
    within(&first.env, timeout, registered).await.unwrap_or_else(|| {
        let cause = member.obstacle.take().map_or_else(|| unanswered(first), |obstacle| obstacle.message);
        Err(StartError::Unregistered { timeout, cause })
    })
}

fn unanswered(first: &Shard) -> String {
    let tried = search::others(first).iter().map(Address::to_string).collect::<Vec<_>>();
    format!("no active controller answered at {tried:?}. Check that a majority of the quorum runs and can be reached")
}

/// Waits for a step of the start, unless that is called off or can never come.
async fn until(first: &Shard, is_done: impl Fn() -> bool) -> Result<(), StartError> {
    let member = &first.controller.member;
    let hopeless = || {
        let log_failure = member.log_failure.borrow().clone().filter(|_| search::others(first).is_empty());
        let obstacle = member.obstacle.borrow().clone().filter(|obstacle| obstacle.is_lasting);
        log_failure.or(obstacle.map(|obstacle| obstacle.message)).map(StartError::NoController)
    };
    let failure = || member.is_abandoned.get().then_some(StartError::Abandoned).or_else(hopeless);
    member.changed.until(|| if is_done() { Some(Ok(())) } else { failure().map(Err) }).await
}

fn standing(first: &Shard) -> Option<Standing> {
    own_record(first, &first.controller.member.published.borrow()).map(|node| node.standing)
}

pub(crate) fn abandon(first: &Shard) {
    first.controller.member.is_abandoned.set(true);
    first.controller.member.wake();
}

/// Resolves once this node serves an image in which others lead whatever they can.
pub(crate) async fn leave(first: &Rc<Shard>) {
    let member = &first.controller.member;
    if member.stage.get() != Stage::Registered || heirs(first).is_empty() {
        return;
    }
    member.is_leaving.set(true);
    member.wake();
    let left = member.changed.until(|| (standing(first) != Some(Standing::Active)).then_some(true));
    match within(&first.env, HAND_OVER_TIMEOUT, either(left, deserted(first).map(|()| false))).await {
        Some(true) => tracing::info!("handed over the partitions that other nodes can lead"),
        Some(false) => tracing::info!("stopping without a hand-over: the nodes that it needs have stopped"),
        None => tracing::warn!("stopping without a hand-over: no controller answered in {HAND_OVER_TIMEOUT:?}"),
    }
}

/// The brokers that could take leaderships over.
fn heirs(first: &Shard) -> Vec<Address> {
    let image = first.controller.member.latest.borrow();
    let active = image.nodes().filter(|node| node.id != first.node && node.standing == Standing::Active);
    active.filter_map(inter_broker_address).collect()
}

/// Resolves once no heir runs, or no controller does. So a cluster that stops as a whole sits out no timeout.
async fn deserted(first: &Rc<Shard>) {
    let are_dead = async |addresses: Vec<Address>| {
        join_all(addresses.iter().map(|address| wire::is_dead(first, address))).await.into_iter().all(|is_dead| is_dead)
    };
    loop {
        first.env.runtime.sleep(DESERTION_CHECK_INTERVAL).await;
        let needs_others = !first.settings.current().is_controller();
        if are_dead(heirs(first)).await || (needs_others && are_dead(search::others(first)).await) {
            return;
        }
    }
}

/// Ends the session and refuses all questions. Resolves once no image is being published.
pub(crate) async fn disconnect(first: &Shard) {
    let member = &first.controller.member;
    member.is_stopped.set(true);
    member.requests.borrow_mut().stop();
    member.wake();
    member.changed.until(|| (!member.is_publishing.get()).then_some(())).await;
}
