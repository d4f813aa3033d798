//! What coordinators and the leaders of partitions ask of each other, whether on one node or on two.

use std::rc::Rc;
use std::time::Duration;

use bobbin_cluster::{Image, Partition};
use bobbin_coordinator::transactions::{Answer, Request};
use bobbin_protocol::batch::{Marker, ProducerRef};
use bobbin_protocol::{ErrorCode, LeaderEpoch, NodeId, Offset, PartitionId, ShardId, Str};
use futures_util::future::Either;
use rkyv::{Archive, Deserialize, Serialize};

use super::{link, marker, requests};
use crate::waiting::within;
use crate::{Route, Shard};

/// Every call is answered within this, so that a longer silence means a dead connection.
pub(super) const ANSWER_WITHIN: Duration = Duration::from_secs(3);

/// The shard that leads a partition, and the epoch in which it does.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(super) struct Leader {
    pub node: NodeId,
    pub shard: ShardId,
    pub epoch: LeaderEpoch,
}

impl Leader {
    pub fn of(partition: &Partition) -> Option<Leader> {
        let node = partition.leader?;
        Some(Leader { node, shard: partition.replica_on(node)?.shard, epoch: partition.leader_epoch })
    }
}

#[derive(Debug, Archive, Serialize, Deserialize)]
pub(super) enum Call {
    /// To a coordinator.
    Include(Inclusion),
    /// To a partition's leader in that epoch: append the marker, and say when it is committed.
    Mark { partition: PartitionId, epoch: LeaderEpoch, marker: Marker, is_v2: bool },
    /// Goes on after [`Reply::Uncommitted`], so that a slow partition does not fill with copies of one marker.
    Await { partition: PartitionId, epoch: LeaderEpoch, end: Offset },
}

/// Asks whether partitions are in a producer's open transaction.
#[derive(Debug, Archive, Serialize, Deserialize)]
pub(super) struct Inclusion {
    pub id: Str,
    pub producer: ProducerRef,
    /// With their topics' names.
    pub partitions: Vec<(Str, PartitionId)>,
    /// Version 2: the coordinator is to add them.
    pub adds: bool,
    /// Of an image that has held them.
    pub image_version: u64,
}

#[derive(Debug, Archive, Serialize, Deserialize)]
pub(super) enum Reply {
    Included {
        missing: Vec<(Str, i32)>,
        coordinator_epoch: LeaderEpoch,
    },
    Committed,
    /// The marker lies below this offset in the leader's log.
    Uncommitted(Offset),
    /// `NETWORK_EXCEPTION` if no reply came.
    Refused(ErrorCode),
}

/// Calls from one shard to another take effect in order. One that has failed or was dropped may yet take effect, but
/// never after a later one.
pub(super) async fn call(shard: &Rc<Shard>, to: Leader, call: Call) -> Reply {
    if to.node == shard.node {
        shard.peers.call(to.shard, move |there| serve(there, call)).await
    } else {
        link::call(shard, to, call).await.unwrap_or(Reply::Refused(ErrorCode::NETWORK_EXCEPTION))
    }
}

/// A marker is appended before this returns, or never.
pub(super) fn serve(shard: Rc<Shard>, call: Call) -> impl Future<Output = Reply> {
    let route = |partition, epoch| Route { shard: shard.id, partition, epoch };
    let (route, end) = match call {
        Call::Include(inclusion) => {
            return Either::Left(async move {
                let reply = within(&shard.env, ANSWER_WITHIN, include(&shard, inclusion)).await;
                reply.unwrap_or(Reply::Refused(ErrorCode::COORDINATOR_NOT_AVAILABLE))
            });
        }
        Call::Mark { partition, epoch, marker, is_v2 } => {
            let route = route(partition, epoch);
            (route, marker::append(&shard, route, marker, is_v2))
        }
        Call::Await { partition, epoch, end } => (route(partition, epoch), Ok(end)),
    };
    Either::Right(async move {
        match end {
            Ok(end) => match within(&shard.env, ANSWER_WITHIN, marker::committed(&shard, route, end)).await {
                Some(outcome) => outcome.map_or_else(Reply::Refused, |()| Reply::Committed),
                None => Reply::Uncommitted(end),
            },
            Err(code) => Reply::Refused(code),
        }
    })
}

async fn include(shard: &Shard, inclusion: Inclusion) -> Reply {
    let Inclusion { id, producer, partitions, adds, image_version } = inclusion;
    // A coordinator takes a partition that its image lacks for deleted, and writes no marker there.
    let has_all = |image: &Image| partitions.iter().all(|(_, id)| image.partition(*id).is_some());
    shard.metadata.until(|image| image.version >= image_version || has_all(image)).await;
    let partitions = partitions.into_iter().map(|(topic, id)| (topic, id.index)).collect();
    let request = match adds {
        true => Request::Add { producer, partitions, is_v2: true },
        false => Request::Verify { producer, partitions },
    };
    match requests::answer_with_epoch(shard, id, request).await {
        Ok((Answer::Included { missing }, coordinator_epoch)) => Reply::Included { missing, coordinator_epoch },
        Ok((Answer::Refused(code), _)) | Err(code) => Reply::Refused(code),
        Ok((Answer::Producer(_), _)) => unreachable!("only an init or an end is answered with a producer"),
    }
}
