//! CreatePartitions, versions 0 to 3.
//!
//! Unlike Kafka, the answer waits until the partitions are served, and the request's timeout never cuts it short.
//! Partitions added to `__consumer_offsets` never get groups. Kafka hashes groups over them from its next start, and
//! so loses their offsets.

use bobbin_cluster::{Growth, Operation, Refusal, ResourceType};
use bobbin_protocol::Str;
use bobbin_protocol::messages::create_partitions_request::{CreatePartitionsAssignment, CreatePartitionsTopic};
use bobbin_protocol::messages::create_partitions_response::CreatePartitionsTopicResult;
use bobbin_protocol::messages::{CreatePartitionsRequest, CreatePartitionsResponse};

use super::deny_each;
use crate::api::Call;
use crate::api::controller::verdict;
use crate::quota::Excess;

/// Older clients are only slowed down (KIP-599).
const FIRST_VERSION_REFUSED_BY_QUOTA: i16 = 3;

pub(super) async fn handle(call: Call, mut request: CreatePartitionsRequest) -> CreatePartitionsResponse {
    let denied = request.topics.extract_if(.., |topic| !call.may(Operation::Alter, ResourceType::Topic, &topic.name));
    let denied = deny_each(denied.map(|topic| topic.name), "");
    let names: Vec<Str> = request.topics.iter().map(|topic| topic.name.clone()).collect();
    let topics = request.topics.into_iter().map(|topic| growth(&call, topic)).collect();
    let excess = Excess::refused_if(call.version >= FIRST_VERSION_REFUSED_BY_QUOTA);
    let mut results: Vec<_> =
        match call.meter.create_partitions(&call.shard, topics, request.validate_only, excess).await {
            Ok(results) => results.into_iter().map(|(name, result)| answer(name, result)).collect(),
            Err(refusal) => names.into_iter().map(|name| answer(name, Err(refusal.clone()))).collect(),
        };
    results.extend(denied.into_iter().map(|(name, refusal)| answer(name, Err(refusal))));
    CreatePartitionsResponse { results, ..Default::default() }
}

fn growth(call: &Call, CreatePartitionsTopic { name, count, assignments }: CreatePartitionsTopic) -> Growth {
    let replicas = |given: CreatePartitionsAssignment| given.broker_ids.into_iter().map(|id| call.place(id)).collect();
    Growth { name, count, assignments: assignments.map(|given| given.into_iter().map(replicas).collect()) }
}

fn answer(name: Str, result: Result<(), Refusal>) -> CreatePartitionsTopicResult {
    let (error_code, error_message) = verdict(result);
    CreatePartitionsTopicResult { name, error_code, error_message }
}
