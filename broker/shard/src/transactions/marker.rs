//! Ends a transaction in a partition that this shard leads.

use std::rc::Rc;
use std::time::Duration;

use bobbin_cluster::OFFSETS_TOPIC;
use bobbin_protocol::batch::Marker;
use bobbin_protocol::{ErrorCode, Offset};

use crate::waiting::within;
use crate::{Route, Shard, groups};

/// Kafka's default `request.timeout.ms`.
const REQUEST_TIMEOUT: Duration = Duration::from_secs(30);

/// Writes a marker that a client has sent, and resolves when it is committed. `is_v2`: the epoch was raised for it.
pub async fn write_marker(shard: &Shard, route: Route, marker: Marker, is_v2: bool) -> Result<(), ErrorCode> {
    let at_owner = move |owner: Rc<Shard>| async move {
        let end = append(&owner, route, marker, is_v2)?;
        let outcome = within(&owner.env, REQUEST_TIMEOUT, committed(&owner, route, end)).await;
        outcome.unwrap_or(Err(ErrorCode::REQUEST_TIMED_OUT))
    };
    shard.peers.call(route.shard, at_owner).await
}

/// Gives the offset after the marker.
pub(super) fn append(shard: &Rc<Shard>, route: Route, marker: Marker, is_v2: bool) -> Result<Offset, ErrorCode> {
    let partition = shard.partitions.at(route).map_err(|error| error.code())?;
    if !partition.has_min_in_sync() {
        return Err(ErrorCode::NOT_ENOUGH_REPLICAS);
    }
    let ended_epoch = marker.producer.epoch.saturating_sub(is_v2.into());
    // It is a late copy, and the producer's next transaction has begun (KIP-1228).
    if partition.log().open_transaction(marker.producer.id).is_some_and(|(epoch, _)| epoch > ended_epoch) {
        return Err(ErrorCode::INVALID_PRODUCER_EPOCH);
    }
    let batch = marker.to_batch(shard.env.runtime.wall_clock_ms());
    let append = || {
        let appended = partition.append(&batch).map_err(|error| error.code())?;
        shard.transactions.permits.revoke(route.partition, marker.producer.id, ended_epoch);
        Ok(appended)
    };
    let holds_offsets = *partition.topic_name() == OFFSETS_TOPIC;
    let appended = if holds_offsets { groups::end_transaction(shard, route, marker, append) } else { append() };
    Ok(appended?.end_offset)
}

pub(super) async fn committed(shard: &Shard, route: Route, end: Offset) -> Result<(), ErrorCode> {
    let partition = shard.partitions.at(route).map_err(|error| error.code())?;
    partition.committed(end).await.map_err(|error| error.code())
}
