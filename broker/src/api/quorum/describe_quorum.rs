//! DescribeQuorum, versions 0 to 2.
//!
//! Offsets count the entries of Bobbin's own metadata log, which grows only when something changes.

use bobbin_cluster::{MemberView, Operation, QuorumView, Refusal};
use bobbin_protocol::messages::describe_quorum_request as asked;
use bobbin_protocol::messages::describe_quorum_response::{Listener, Node, PartitionData, ReplicaState, TopicData};
use bobbin_protocol::messages::{DescribeQuorumRequest, DescribeQuorumResponse};
use bobbin_protocol::{ErrorCode, Str};
use bobbin_shard::controller;

use super::listener_name;
use crate::api::Call;
use crate::api::controller::verdict;

/// Kafka keeps its metadata log as the only partition of this topic.
const METADATA_TOPIC: &str = "__cluster_metadata";
const UNKNOWN: i64 = -1;

pub(super) async fn handle(call: Call, request: DescribeQuorumRequest) -> DescribeQuorumResponse {
    if let Err(refusal) = call.require_on_cluster(Operation::Describe) {
        return refused(refusal);
    }
    if !names_the_log_alone(&request) {
        let topics = request.topics.into_iter().map(unknown).collect();
        return DescribeQuorumResponse { topics, ..Default::default() };
    }
    match controller::describe_quorum(&call.shard).await {
        Ok(view) => DescribeQuorumResponse {
            topics: vec![TopicData { topic_name: METADATA_TOPIC.into(), partitions: vec![log(&view)] }],
            nodes: view.voters.iter().filter_map(|voter| node(voter, listener_name(&call))).collect(),
            ..Default::default()
        },
        Err(refusal) => refused(refusal),
    }
}

fn refused(refusal: Refusal) -> DescribeQuorumResponse {
    let (error_code, error_message) = verdict(Err(refusal));
    DescribeQuorumResponse { error_code, error_message, ..Default::default() }
}

fn names_the_log_alone(request: &DescribeQuorumRequest) -> bool {
    let [topic] = &request.topics[..] else { return false };
    topic.topic_name == METADATA_TOPIC && matches!(&topic.partitions[..], [only] if only.partition_index == 0)
}

fn unknown(topic: asked::TopicData) -> TopicData {
    let partitions = topic.partitions.iter().map(|partition| PartitionData {
        partition_index: partition.partition_index,
        error_code: ErrorCode::UNKNOWN_TOPIC_OR_PARTITION,
        error_message: Some("Only partition 0 of __cluster_metadata has a quorum.".into()),
        ..Default::default()
    });
    TopicData { partitions: partitions.collect(), topic_name: topic.topic_name }
}

fn log(view: &QuorumView) -> PartitionData {
    PartitionData {
        leader_id: view.leader.0,
        leader_epoch: view.term.try_into().unwrap_or(i32::MAX),
        high_watermark: view.high_watermark as i64,
        current_voters: view.voters.iter().map(replica).collect(),
        observers: view.observers.iter().map(replica).collect(),
        ..Default::default()
    }
}

fn replica(member: &MemberView) -> ReplicaState {
    ReplicaState {
        replica_id: member.voter.node.0,
        replica_directory_id: member.voter.folder_id,
        log_end_offset: member.log_end.map_or(UNKNOWN, |end| end as i64),
        last_fetch_timestamp: member.last_heard_ms.unwrap_or(UNKNOWN),
        last_caught_up_timestamp: member.last_caught_up_ms.unwrap_or(UNKNOWN),
    }
}

fn node(member: &MemberView, name: Str) -> Option<Node> {
    let (host, port) = member.address.clone()?;
    Some(Node { node_id: member.voter.node.0, listeners: vec![Listener { name, host: host.into(), port }] })
}
