//! AddPartitionsToTxn, versions 0 to 5.
//!
//! Clients of the older protocol send versions 0 to 3. The later ones are what Kafka's brokers send each other. Our nodes
//! have channels of their own for that, but answer those versions too. Partitions are answered in the request's order.

use std::collections::BTreeSet;

use bobbin_cluster::{Image, Operation, ResourceType, is_internal_topic};
use bobbin_coordinator::transactions::{Answer, Request};
use bobbin_protocol::batch::ProducerRef;
use bobbin_protocol::messages::add_partitions_to_txn_request::{
    AddPartitionsToTxnTopic, AddPartitionsToTxnTransaction,
};
use bobbin_protocol::messages::add_partitions_to_txn_response::{
    AddPartitionsToTxnPartitionResult, AddPartitionsToTxnResult, AddPartitionsToTxnTopicResult,
};
use bobbin_protocol::messages::{AddPartitionsToTxnRequest, AddPartitionsToTxnResponse};
use bobbin_protocol::{ErrorCode, Str};

use super::{admit_producer, submit};
use crate::api::Call;

const FIRST_VERSION_WITH_PRODUCER_FENCED: i16 = 2;
/// From this version a request holds a list of transactions, and adds for clients of protocol 2 (KIP-890).
const FIRST_VERSION_OF_BROKERS: i16 = 4;

pub(super) async fn handle(call: Call, request: AddPartitionsToTxnRequest) -> AddPartitionsToTxnResponse {
    let mut response = AddPartitionsToTxnResponse::default();
    if call.version < FIRST_VERSION_OF_BROKERS {
        let transaction = AddPartitionsToTxnTransaction {
            transactional_id: request.v3_and_below_transactional_id,
            producer_id: request.v3_and_below_producer_id,
            producer_epoch: request.v3_and_below_producer_epoch,
            verify_only: false,
            topics: request.v3_and_below_topics,
        };
        response.results_by_topic_v3_and_below = match admit_producer(&call, &transaction.transactional_id) {
            Ok(()) => add(&call, &transaction).await,
            Err(code) => results(&transaction.topics, |_, _| code),
        };
    } else if let Err(refusal) = call.require_on_cluster(Operation::ClusterAction) {
        return AddPartitionsToTxnResponse { error_code: refusal.code, ..response };
    }
    for transaction in request.transactions {
        let topic_results = add(&call, &transaction).await;
        let transactional_id = transaction.transactional_id;
        response.results_by_transaction.push(AddPartitionsToTxnResult { transactional_id, topic_results });
    }
    response
}

/// Adds all of the partitions, or none.
async fn add(call: &Call, transaction: &AddPartitionsToTxnTransaction) -> Vec<AddPartitionsToTxnTopicResult> {
    let (image, topics) = (call.shard.metadata.image(), &transaction.topics);
    let denied: BTreeSet<&Str> = topics.iter().map(|topic| &topic.name).filter(|name| !may_add(call, name)).collect();
    let find = |name: &Str, index| match denied.contains(name) {
        true => Err(ErrorCode::TOPIC_AUTHORIZATION_FAILED),
        false => look_up(&image, name, index),
    };
    let named = topics.iter().flat_map(|topic| topic.partitions.iter().map(|&index| (&topic.name, index)));
    let Ok(partitions) = named.map(|(name, index)| find(name, index)).collect() else {
        return results(topics, |name, index| find(name, index).err().unwrap_or(ErrorCode::OPERATION_NOT_ATTEMPTED));
    };
    let producer = ProducerRef { id: transaction.producer_id, epoch: transaction.producer_epoch };
    let request = match transaction.verify_only {
        true => Request::Verify { producer, partitions },
        false => Request::Add { producer, partitions, is_v2: call.version >= FIRST_VERSION_OF_BROKERS },
    };
    let missing =
        match submit(call, transaction.transactional_id.clone(), request, FIRST_VERSION_WITH_PRODUCER_FENCED).await {
            Answer::Refused(code) => return results(topics, |_, _| code),
            Answer::Included { missing } => BTreeSet::from_iter(missing),
            Answer::Producer(_) => BTreeSet::new(),
        };
    results(topics, |name, index| match missing.contains(&(name.clone(), index)) {
        true => ErrorCode::TRANSACTION_ABORTABLE,
        false => ErrorCode::NONE,
    })
}

/// A broker has already checked the client for which it asks.
fn may_add(call: &Call, topic: &str) -> bool {
    call.version >= FIRST_VERSION_OF_BROKERS
        || (!is_internal_topic(topic) && call.may(Operation::Write, ResourceType::Topic, topic))
}

/// Gives the image's copy of the name, since the request's would keep its whole frame alive.
fn look_up(image: &Image, name: &str, index: i32) -> Result<(Str, i32), ErrorCode> {
    let topic = image.topic(name).filter(|topic| topic.partition(index).is_some());
    topic.map(|topic| (topic.name.clone(), index)).ok_or(ErrorCode::UNKNOWN_TOPIC_OR_PARTITION)
}

fn results(
    topics: &[AddPartitionsToTxnTopic],
    code: impl Fn(&Str, i32) -> ErrorCode,
) -> Vec<AddPartitionsToTxnTopicResult> {
    let result = |topic: &AddPartitionsToTxnTopic| {
        let partitions = topic.partitions.iter().map(|&partition_index| AddPartitionsToTxnPartitionResult {
            partition_index,
            partition_error_code: code(&topic.name, partition_index),
        });
        AddPartitionsToTxnTopicResult { name: topic.name.clone(), results_by_partition: partitions.collect() }
    };
    topics.iter().map(result).collect()
}
