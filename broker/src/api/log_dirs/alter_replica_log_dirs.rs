//! AlterReplicaLogDirs, versions 1 and 2.
//!
//! The answer says that a move has begun; DescribeLogDirs says when it is over. Topics and partitions come sorted.
//!
//! Unlike Kafka, we move partitions whose topic has a very long name, and do not remember the folder that was asked
//! for a partition that does not exist yet.

use std::collections::BTreeMap;
use std::path::PathBuf;
use std::rc::Rc;

use bobbin_cluster::Operation;
use bobbin_protocol::ErrorCode;
use bobbin_protocol::messages::alter_replica_log_dirs_response::{
    AlterReplicaLogDirPartitionResult, AlterReplicaLogDirTopicResult,
};
use bobbin_protocol::messages::{AlterReplicaLogDirsRequest, AlterReplicaLogDirsResponse};
use bobbin_shard::{PartitionError, Route, Shard};

use super::public_name;
use crate::api::Call;

pub(super) async fn handle(call: Call, request: AlterReplicaLogDirsRequest) -> AlterReplicaLogDirsResponse {
    let mut moves = Vec::new();
    let mut results = plan(&call, &request, &mut moves);
    let answers = call.shard.peers.scatter(moves.into_iter().map(|it| (it.0.shard, it)).collect(), start_move).await;
    let asked = results.iter_mut().flat_map(|topic| &mut topic.partitions).filter(|it| !it.error_code.is_error());
    for (result, answer) in asked.zip(answers) {
        result.error_code = answer.map_or_else(|error| dated(error.code()), |()| ErrorCode::NONE);
    }
    AlterReplicaLogDirsResponse { results, ..Default::default() }
}

/// Adds what the partitions' shards must do to `moves`, and gives the reply with those partitions still blank.
fn plan(
    call: &Call,
    request: &AlterReplicaLogDirsRequest,
    moves: &mut Vec<(Route, PathBuf)>,
) -> Vec<AlterReplicaLogDirTopicResult> {
    let permitted = call.require_on_cluster(Operation::Alter).map_err(|refusal| refusal.code);
    let (shard, image) = (&call.shard, call.shard.metadata.image());
    let roots: BTreeMap<_, _> = shard.settings.log_dirs().into_iter().map(|root| (public_name(&root), root)).collect();
    let mut ask = |name: &str, index, path: &str| {
        permitted?;
        let root = roots.get(path).ok_or(ErrorCode::LOG_DIR_NOT_FOUND)?;
        let topic = image.topic(name).ok_or(ErrorCode::UNKNOWN_TOPIC_OR_PARTITION)?;
        moves.push((Route::to_replica(topic, index, shard.node).map_err(dated)?, root.clone()));
        Ok(())
    };
    let topics = last_wishes(request).into_iter().map(|(name, partitions)| {
        let partitions = partitions.into_iter().map(|(partition_index, path)| AlterReplicaLogDirPartitionResult {
            partition_index,
            error_code: ask(name, partition_index, path).err().unwrap_or(ErrorCode::NONE),
        });
        AlterReplicaLogDirTopicResult { topic_name: name.to_owned().into(), partitions: partitions.collect() }
    });
    topics.collect()
}

/// The folder for each partition of each topic. Of several, the last counts.
fn last_wishes(request: &AlterReplicaLogDirsRequest) -> BTreeMap<&str, BTreeMap<i32, &str>> {
    let mut wishes = BTreeMap::<&str, BTreeMap<i32, &str>>::new();
    for dir in &request.dirs {
        for topic in dir.topics.iter().filter(|topic| !topic.partitions.is_empty()) {
            wishes.entry(&topic.name).or_default().extend(topic.partitions.iter().map(|&index| (index, &*dir.path)));
        }
    }
    wishes
}

async fn start_move(shard: Rc<Shard>, (route, root): (Route, PathBuf)) -> Result<(), PartitionError> {
    let partition = shard.partitions.replica_at(route)?;
    let store = shard.partitions.store().ok_or(PartitionError::NotLeader)?;
    Ok(store.move_log(partition.log(), root).await?)
}

/// This API keeps the code that Kafka's others gave up, and `kafka-reassign-partitions` retries on it.
fn dated(code: ErrorCode) -> ErrorCode {
    if code == ErrorCode::NOT_LEADER_OR_FOLLOWER { ErrorCode::REPLICA_NOT_AVAILABLE } else { code }
}
