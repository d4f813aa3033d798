//! Takes each group request to the shard that coordinates its group.
//!
//! An `Err` is about the coordinator, and means the same to every API: look again, or try again.

use std::net::IpAddr;
use std::rc::Rc;
use std::sync::Arc;

use bobbin_coordinator::{Answer, Coordinator, Joiner, refuse_commit, refuse_txn_commit};
use bobbin_protocol::batch::ProducerRef;
use bobbin_protocol::messages::describe_groups_response::DescribedGroup;
use bobbin_protocol::messages::leave_group_request::MemberIdentity;
use bobbin_protocol::messages::list_groups_response::ListedGroup;
use bobbin_protocol::messages::offset_delete_response::OffsetDeleteResponseTopic;
use bobbin_protocol::messages::offset_fetch_request::OffsetFetchRequestGroup;
use bobbin_protocol::messages::offset_fetch_response::OffsetFetchResponseTopics;
use bobbin_protocol::messages::{
    HeartbeatRequest, JoinGroupRequest, JoinGroupResponse, OffsetCommitRequest, OffsetCommitResponse,
    OffsetDeleteRequest, SyncGroupRequest, SyncGroupResponse, TxnOffsetCommitRequest, TxnOffsetCommitResponse,
};
use bobbin_protocol::{ErrorCode, Str, Uuid};

use super::Host;
use super::catalog::Topics;
use crate::{Shard, hosting, transactions};

/// Runs `work` on the shard that coordinates `group`, once that coordinator is loaded.
pub(super) async fn at_coordinator<T: Send + 'static>(
    shard: &Shard,
    group: Str,
    work: impl AsyncFnOnce(&Rc<Shard>, &Rc<Host>) -> Result<T, ErrorCode> + Send + 'static,
) -> Result<T, ErrorCode> {
    hosting::at_coordinator(shard, group, work).await
}

/// Resolves when the group's next generation is formed.
pub async fn join(
    shard: &Shard,
    request: JoinGroupRequest,
    version: i16,
    client_id: Str,
    address: IpAddr,
) -> Result<JoinGroupResponse, ErrorCode> {
    let joiner =
        Joiner { version, client_id, address, viewer: None, unique: Uuid::random(|| shard.env.runtime.random()) };
    at_coordinator(shard, request.group_id.clone(), async move |owner, host| {
        let image = owner.metadata.image();
        match host
            .park(move |coordinator, now, ticket| coordinator.join(now, ticket, &request, &joiner, &Topics(&image)))
            .await?
        {
            Answer::Join(response) => Ok(response),
            Answer::Sync(_) => unreachable!("a join's ticket gets a join's answer"),
        }
    })
    .await
}

/// Resolves when the leader's assignment is committed.
pub async fn sync(shard: &Shard, request: SyncGroupRequest) -> Result<SyncGroupResponse, ErrorCode> {
    at_coordinator(shard, request.group_id.clone(), async move |owner, host| {
        let image = owner.metadata.image();
        match host
            .park(move |coordinator, now, ticket| coordinator.sync(now, ticket, &request, &Topics(&image)))
            .await?
        {
            Answer::Sync(response) => Ok(response),
            Answer::Join(_) => unreachable!("a sync's ticket gets a sync's answer"),
        }
    })
    .await
}

pub async fn heartbeat(shard: &Shard, request: HeartbeatRequest) -> Result<ErrorCode, ErrorCode> {
    at_coordinator(shard, request.group_id.clone(), async move |owner, host| {
        host.apply(|coordinator, now| coordinator.heartbeat(now, &request, &Topics(&owner.metadata.image())))
    })
    .await
}

/// Gives one code for each of `leavers`.
pub async fn leave(shard: &Shard, group: Str, leavers: Vec<MemberIdentity>) -> Result<Vec<ErrorCode>, ErrorCode> {
    at_coordinator(shard, group.clone(), async move |owner, host| {
        let image = owner.metadata.image();
        host.commit(host.ask(move |coordinator, now| coordinator.leave(now, &group, &leavers, &Topics(&image)))?).await
    })
    .await
}

/// Resolves when the offsets are committed. A coordinator's error is repeated for each partition.
pub async fn commit_offsets(shard: &Shard, request: OffsetCommitRequest, version: i16) -> OffsetCommitResponse {
    // Shared, because a refusal needs the partitions too.
    let request = Arc::new(request);
    let shared = request.clone();
    let outcome = at_coordinator(shard, request.group_id.clone(), async move |owner, host| {
        host.ready_to_write().await?;
        let uncommitted = host.ask(|coordinator, now| {
            coordinator.commit_offsets(now, &shared, version, &Topics(&owner.metadata.image()))
        });
        host.commit(uncommitted?).await
    });
    outcome.await.unwrap_or_else(|code| refuse_commit(&request, version, &Topics(&shard.metadata.image()), code))
}

/// Resolves when the offsets are committed to the log. They take effect only if the transaction commits too.
pub async fn commit_in_transaction(
    shard: &Shard,
    request: TxnOffsetCommitRequest,
    version: i16,
) -> TxnOffsetCommitResponse {
    let request = Arc::new(request);
    let shared = request.clone();
    let outcome = at_coordinator(shard, request.group_id.clone(), async move |owner, host| {
        let producer = ProducerRef { id: shared.producer_id, epoch: shared.producer_epoch };
        host.ready_to_write().await?;
        transactions::clear_offsets(owner, host.partition(), &shared.transactional_id, producer, version).await?;
        // Nothing may be awaited in between, or the transaction's marker could come first.
        let uncommitted = host.ask(|coordinator, now| {
            coordinator.commit_in_transaction(now, &shared, version, &Topics(&owner.metadata.image()))
        });
        host.commit(uncommitted?).await
    });
    outcome.await.unwrap_or_else(|code| refuse_txn_commit(&request, version, &Topics(&shard.metadata.image()), code))
}

pub async fn fetch_offsets(
    shard: &Shard,
    request: OffsetFetchRequestGroup,
    version: i16,
    require_stable: bool,
) -> Result<Vec<OffsetFetchResponseTopics>, ErrorCode> {
    at_coordinator(shard, request.group_id.clone(), async move |owner, host| {
        let image = owner.metadata.image();
        let fetched = host
            .ask(move |coordinator, _| coordinator.fetch_offsets(&request, require_stable, version, &Topics(&image)));
        host.commit(fetched?).await?
    })
    .await
}

/// Resolves when the tombstones are committed. An `Err` may also be the group's refusal.
pub async fn delete(shard: &Shard, group: Str) -> Result<(), ErrorCode> {
    at_coordinator(shard, group.clone(), async move |_, host| {
        host.commit(host.ask(|coordinator, now| coordinator.delete(now, &group))?).await?
    })
    .await
}

/// Resolves when the tombstones are committed. An `Err` may also be the group's refusal.
pub async fn delete_offsets(
    shard: &Shard,
    request: OffsetDeleteRequest,
) -> Result<Vec<OffsetDeleteResponseTopic>, ErrorCode> {
    at_coordinator(shard, request.group_id.clone(), async move |owner, host| {
        let image = owner.metadata.image();
        host.commit(host.ask(move |coordinator, now| coordinator.delete_offsets(now, &request, &Topics(&image)))?)
            .await?
    })
    .await
}

/// The inner `Err` says why there is no such classic group.
pub async fn describe(shard: &Shard, group: Str) -> Result<Result<DescribedGroup, Str>, ErrorCode> {
    at_coordinator(shard, group.clone(), async move |_, host| {
        host.commit(host.ask(|coordinator, _| coordinator.describe(&group))?).await
    })
    .await
}

/// The groups of every shard of this node.
pub async fn list(shard: &Shard) -> Result<Vec<ListedGroup>, ErrorCode> {
    let lists = shard.peers.everywhere(list_here).await.into_iter().collect::<Result<Vec<_>, _>>()?;
    Ok(lists.into_iter().flatten().collect())
}

/// The groups of this shard alone.
pub async fn list_here(shard: Rc<Shard>) -> Result<Vec<ListedGroup>, ErrorCode> {
    shard.groups.hosts.list(&shard, Coordinator::list).await
}
