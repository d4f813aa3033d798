//! DescribeLogDirs, versions 1 to 5.
//!
//! Folders come in the order of `log.dirs`, and topics and partitions sorted. No folder is ever cordoned. A folder that
//! has failed on any shard is reported as offline, though other shards may still serve from it. So is
//! one that the node remembers and `log.dirs` no longer names.
//!
//! Tools ask every broker, so on a shard-aware listener each shard lists only its own partitions.

use std::collections::{BTreeMap, HashSet};
use std::rc::Rc;

use bobbin_cluster::{Image, Operation};
use bobbin_protocol::messages::describe_log_dirs_response::{
    DescribeLogDirsPartition, DescribeLogDirsResult, DescribeLogDirsTopic,
};
use bobbin_protocol::messages::{DescribeLogDirsRequest, DescribeLogDirsResponse};
use bobbin_protocol::{ErrorCode, PartitionId};
use bobbin_shard::Shard;
use bobbin_storage::{DirUsage, LogUsage, Store};

use super::public_name;
use crate::api::Call;

pub(super) async fn handle(call: Call, request: DescribeLogDirsRequest) -> DescribeLogDirsResponse {
    if let Err(refusal) = call.require_on_cluster(Operation::Describe) {
        return DescribeLogDirsResponse { error_code: refusal.code, ..Default::default() };
    }
    let (dirs, image) = (usage(&call).await, call.shard.metadata.image());
    let wanted = wanted(&image, &request);
    let mut results = Vec::new();
    for mut dir in dirs {
        let log_dir = public_name(&dir.root).into();
        let space = if dir.is_offline { None } else { call.shard.env.disk.space(&dir.root).await.ok() };
        dir.logs.retain(|log| wanted.as_ref().is_none_or(|wanted| wanted.contains(&log.id)));
        results.push(match space {
            None => DescribeLogDirsResult { log_dir, error_code: ErrorCode::KAFKA_STORAGE_ERROR, ..Default::default() },
            Some(space) => DescribeLogDirsResult {
                log_dir,
                topics: by_topic(&image, dir.logs),
                total_bytes: space.total_bytes.try_into().unwrap_or(i64::MAX),
                usable_bytes: space.free_bytes.try_into().unwrap_or(i64::MAX),
                ..Default::default()
            },
        });
    }
    DescribeLogDirsResponse { results, ..Default::default() }
}

/// Each folder with the logs of all the shards that the client takes for this broker.
async fn usage(call: &Call) -> Vec<DirUsage> {
    let ask = |shard: Rc<Shard>| async move { shard.partitions.store().map(Store::usage) };
    if call.client.listener.is_shard_aware {
        return ask(call.shard.clone()).await.unwrap_or_default();
    }
    let merged = call.shard.peers.everywhere(ask).await.into_iter().flatten().reduce(|mut all, more| {
        for (dir, more) in all.iter_mut().zip(more) {
            dir.is_offline |= more.is_offline;
            dir.logs.extend(more.logs);
        }
        all
    });
    merged.unwrap_or_default()
}

/// `None` stands for all partitions.
fn wanted(image: &Image, request: &DescribeLogDirsRequest) -> Option<HashSet<PartitionId>> {
    let known = request.topics.as_ref()?.iter().filter_map(|asked| Some((image.topic(&asked.topic)?.id, asked)));
    let ids = known.flat_map(|(topic, asked)| asked.partitions.iter().map(move |&index| PartitionId { topic, index }));
    Some(ids.collect())
}

fn by_topic(image: &Image, mut logs: Vec<LogUsage>) -> Vec<DescribeLogDirsTopic> {
    logs.sort_unstable_by_key(|log| log.id);
    let mut topics = BTreeMap::<&str, Vec<_>>::new();
    for log in logs {
        let Some(topic) = image.topic_by_id(log.id.topic) else { continue };
        topics.entry(&topic.name).or_default().push(DescribeLogDirsPartition {
            partition_index: log.id.index,
            partition_size: log.size_bytes.try_into().unwrap_or(i64::MAX),
            // The high watermark is never beyond the end of the replica's own log, as in Kafka.
            offset_lag: log.future_lag.unwrap_or(0),
            is_future_key: log.future_lag.is_some(),
        });
    }
    let topic = |(name, partitions): (&str, _)| DescribeLogDirsTopic { name: name.to_owned().into(), partitions };
    topics.into_iter().map(topic).collect()
}
