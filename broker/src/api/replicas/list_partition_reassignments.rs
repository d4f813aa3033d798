//! ListPartitionReassignments, version 0. Topics and partitions come sorted, and each only once.

use std::collections::{BTreeMap, BTreeSet};

use bobbin_cluster::{Brokers, Operation, Topic};
use bobbin_protocol::messages::list_partition_reassignments_response::{
    OngoingPartitionReassignment, OngoingTopicReassignment,
};
use bobbin_protocol::messages::{ListPartitionReassignmentsRequest, ListPartitionReassignmentsResponse};

use super::alter_partition_reassignments::reassign;
use crate::api::Call;
use crate::api::controller::verdict;
use crate::api::view::{broker_ids, replica_nodes};

pub(super) async fn handle(
    call: Call,
    request: ListPartitionReassignmentsRequest,
) -> ListPartitionReassignmentsResponse {
    let prepared = async {
        call.require_on_cluster(Operation::Describe)?;
        // Tools take an absent reassignment for a finished one, so this node must first hear of all that the controller
        // has decided. It has, once a command that changes nothing is answered.
        reassign(&call, Vec::new(), true, request.timeout_ms).await.map(drop)
    };
    let (error_code, error_message) = verdict(prepared.await);
    let topics = if error_code.is_error() { Vec::new() } else { list(&call, &request) };
    ListPartitionReassignmentsResponse { throttle_time_ms: 0, error_code, error_message, topics }
}

fn list(call: &Call, request: &ListPartitionReassignmentsRequest) -> Vec<OngoingTopicReassignment> {
    let image = call.shard.metadata.image();
    let brokers = call.brokers(&image);
    let Some(asked) = &request.topics else {
        return image.topics().filter_map(|topic| ongoing(brokers, topic, 0..topic.partitions.len() as i32)).collect();
    };
    let mut wanted = BTreeMap::<&str, BTreeSet<i32>>::new();
    for topic in asked {
        wanted.entry(&topic.name).or_default().extend(&topic.partition_indexes);
    }
    wanted.into_iter().filter_map(|(name, indexes)| ongoing(brokers, image.topic(name)?, indexes)).collect()
}

/// `None` if none of these partitions is on the move.
fn ongoing(
    brokers: Brokers,
    topic: &Topic,
    indexes: impl IntoIterator<Item = i32>,
) -> Option<OngoingTopicReassignment> {
    let describe = |partition_index| {
        let partition = topic.partition(partition_index).filter(|partition| partition.is_reassigning())?;
        Some(OngoingPartitionReassignment {
            partition_index,
            replicas: broker_ids(brokers, partition, replica_nodes(partition)),
            adding_replicas: broker_ids(brokers, partition, partition.adding.iter().copied()),
            removing_replicas: broker_ids(brokers, partition, partition.removing.iter().copied()),
        })
    };
    let partitions: Vec<_> = indexes.into_iter().filter_map(describe).collect();
    (!partitions.is_empty()).then(|| OngoingTopicReassignment { name: topic.name.clone(), partitions })
}
