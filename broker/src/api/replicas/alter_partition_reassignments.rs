//! AlterPartitionReassignments, versions 0 and 1: starts, changes and cancels reassignments (KIP-455).
//!
//! On a shard-aware listener, another shard of a replica's own node is a target too. The replica then changes shard at
//! once, with no copying.

use bobbin_cluster::{ByTopic, Command, Operation, Outcomes, Reassignment, Refusal, Reply};
use bobbin_protocol::messages::alter_partition_reassignments_request::ReassignablePartition;
use bobbin_protocol::messages::alter_partition_reassignments_response::{
    ReassignablePartitionResponse, ReassignableTopicResponse,
};
use bobbin_protocol::messages::{AlterPartitionReassignmentsRequest, AlterPartitionReassignmentsResponse};

use crate::api::Call;
use crate::api::controller::{ask, verdict};

pub(super) async fn handle(
    call: Call,
    request: AlterPartitionReassignmentsRequest,
) -> AlterPartitionReassignmentsResponse {
    let reassignment = |asked: ReassignablePartition| Reassignment {
        index: asked.partition_index,
        target: asked.replicas.map(|ids| ids.into_iter().map(|id| call.place(id)).collect()),
    };
    let topics = request.topics.into_iter();
    let partitions = topics.map(|topic| (topic.name, topic.partitions.into_iter().map(reassignment).collect()));
    let allow_replication_factor_change = request.allow_replication_factor_change;
    let partitions: ByTopic<Reassignment> = partitions.collect();
    let (responses, (error_code, error_message)) = match call.require_on_cluster(Operation::Alter) {
        Err(refusal) => (answers(deny_all(partitions, &refusal)), verdict(Err(refusal))),
        Ok(()) => match reassign(&call, partitions, allow_replication_factor_change, request.timeout_ms).await {
            Ok(outcomes) => (answers(outcomes), verdict(Ok(()))),
            Err(refusal) => (Vec::new(), verdict(Err(refusal))),
        },
    };
    AlterPartitionReassignmentsResponse {
        throttle_time_ms: 0,
        allow_replication_factor_change,
        error_code,
        error_message,
        responses,
    }
}

pub(super) async fn reassign(
    call: &Call,
    partitions: ByTopic<Reassignment>,
    allow_replication_factor_change: bool,
    timeout_ms: i32,
) -> Result<Outcomes, Refusal> {
    ask(call, Command::Reassign { partitions, allow_replication_factor_change }, timeout_ms, |reply| match reply {
        Reply::Reassign(outcomes) => Some(outcomes),
        _ => None,
    })
    .await
}

fn deny_all(partitions: ByTopic<Reassignment>, refusal: &Refusal) -> Outcomes {
    let deny = |asked: Vec<Reassignment>| asked.iter().map(|it| (it.index, Err(refusal.clone()))).collect();
    partitions.into_iter().map(|(topic, asked)| (topic, deny(asked))).collect()
}

fn answers(outcomes: Outcomes) -> Vec<ReassignableTopicResponse> {
    let answer = |(partition_index, outcome)| {
        let (error_code, error_message) = verdict(outcome);
        ReassignablePartitionResponse { partition_index, error_code, error_message }
    };
    let topics = outcomes.into_iter().map(|(name, outcomes)| ReassignableTopicResponse {
        name,
        partitions: outcomes.into_iter().map(answer).collect(),
    });
    topics.collect()
}
