//! Requests that write, read, find and delete records.

mod delete_records;
mod describe_producers;
mod fetch;
mod fetch_session;
mod hints;
mod list_offsets;
mod nearest_replica;
mod offset_for_leader_epoch;
mod produce;

use std::sync::Arc;

use bobbin_cluster::{Image, Operation, ResourceType, Topic};
use bobbin_protocol::messages::{
    DeleteRecordsRequest, DescribeProducersRequest, FetchRequest, ListOffsetsRequest, OffsetForLeaderEpochRequest,
};
use bobbin_protocol::{ErrorCode, LeaderEpoch, TopicId, Uuid};
use bobbin_shard::{Route, Shard};

pub(crate) use fetch_session::{SessionSlots, Sessions};

use super::{Api, Call, api};

pub(super) const APIS: &[Api] = &[
    produce::API,
    api!(FetchRequest, fetch::handle, needs: [Read on Topic, ClusterAction on Cluster]),
    api!(ListOffsetsRequest, list_offsets::handle, needs: [Describe on Topic]),
    api!(OffsetForLeaderEpochRequest, offset_for_leader_epoch::handle, needs: [Describe on Topic, ClusterAction on Cluster]),
    api!(DeleteRecordsRequest, delete_records::handle, needs: [Delete on Topic]),
    api!(DescribeProducersRequest, describe_producers::handle, needs: [Read on Topic]),
];

/// The isolation level of a consumer that is shown only decided transactions.
const READ_COMMITTED: i8 = 1;

type Lookup<'a> = Result<&'a Arc<Topic>, ErrorCode>;

fn by_name<'a>(image: &'a Image, name: &str) -> Lookup<'a> {
    image.topic(name).ok_or(ErrorCode::UNKNOWN_TOPIC_OR_PARTITION)
}

fn by_id(image: &Image, id: Uuid) -> Lookup<'_> {
    image.topic_by_id(TopicId(id)).ok_or(ErrorCode::UNKNOWN_TOPIC_ID)
}

/// A topic on which the client needs a right. One that lacks it is not told whether the topic exists.
#[inline]
fn permitted<'a>(call: &Call, operation: Operation, image: &'a Image, name: &str) -> Lookup<'a> {
    call.require(operation, ResourceType::Topic, name)?;
    by_name(image, name)
}

#[inline]
fn permitted_by_id<'a>(call: &Call, operation: Operation, image: &'a Image, id: Uuid) -> Lookup<'a> {
    let topic = by_id(image, id)?;
    call.require(operation, ResourceType::Topic, &topic.name).map(|()| topic)
}

/// The way to this node's replica of a partition, for a client that believes its leader epoch to be `claimed_epoch`.
fn replica_route(shard: &Shard, topic: Lookup, index: i32, claimed_epoch: i32) -> Result<Route, ErrorCode> {
    Route::to_replica(topic?, index, shard.node)?.fenced_by(LeaderEpoch(claimed_epoch))
}

/// The same, if this node leads the partition. A follower too checks the epoch first.
fn route(shard: &Shard, topic: Lookup, index: i32, claimed_epoch: i32) -> Result<Route, ErrorCode> {
    replica_route(shard, topic, index, claimed_epoch)?;
    Route::to_leader(topic?, index, shard.node)
}
