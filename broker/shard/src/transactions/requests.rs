//! Takes each request about a transactional id to the shard that coordinates it.
//!
//! These may be called on any shard, and their futures may be dropped at any point.

use std::rc::Rc;

use bobbin_coordinator::transactions::{Answer, Coordinator, Description, Request, Summary};
use bobbin_protocol::{ErrorCode, LeaderEpoch, Str};

use super::Host;
use crate::Shard;
use crate::hosting::at_coordinator;

/// Resolves when all that the answer depends on is committed.
pub async fn submit(shard: &Shard, id: Str, request: Request) -> Answer {
    answer_with_epoch(shard, id, request).await.map_or_else(Answer::Refused, |(answer, _)| answer)
}

/// Also gives the epoch of the coordinator that answered.
pub(super) async fn answer_with_epoch(
    shard: &Shard,
    id: Str,
    request: Request,
) -> Result<(Answer, LeaderEpoch), ErrorCode> {
    at_coordinator(shard, id.clone(), async move |_, host: &Rc<Host>| {
        if !matches!(request, Request::Verify { .. }) {
            host.ready_to_write().await?;
        }
        let answer = host.park(move |coordinator, now, ticket| coordinator.submit(now, ticket, &id, request));
        // A request for a producer id is parked for as long as there is no controller.
        let answer = host.within_timeout(answer).await.ok_or(ErrorCode::COORDINATOR_NOT_AVAILABLE)??;
        Ok((answer, host.route().epoch))
    })
    .await
}

/// `None` if there is no such transactional id.
pub async fn describe(shard: &Shard, id: Str) -> Result<Option<Description>, ErrorCode> {
    at_coordinator(shard, id.clone(), async move |_, host: &Rc<Host>| {
        host.commit(host.ask(|coordinator, _| coordinator.describe(&id))?).await
    })
    .await
}

/// The transactional ids of every shard of this node.
pub async fn list(shard: &Shard) -> Result<Vec<Summary>, ErrorCode> {
    let lists = shard.peers.everywhere(list_here).await.into_iter().collect::<Result<Vec<_>, _>>()?;
    Ok(lists.into_iter().flatten().collect())
}

/// The transactional ids of this shard alone.
pub async fn list_here(shard: Rc<Shard>) -> Result<Vec<Summary>, ErrorCode> {
    shard.transactions.hosts.list(&shard, Coordinator::list).await
}
