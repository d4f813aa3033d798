//! DescribeTransactions, version 0 (KIP-664).
//!
//! Unlike Kafka, an id that is named twice is described once, so that a small request cannot ask for a huge response.

use std::collections::{BTreeMap, BTreeSet};

use bobbin_cluster::{Operation, ResourceType};
use bobbin_coordinator::transactions::Description;
use bobbin_protocol::messages::describe_transactions_response::{TopicData, TransactionState};
use bobbin_protocol::messages::{DescribeTransactionsRequest, DescribeTransactionsResponse};
use bobbin_protocol::{ErrorCode, Str};
use bobbin_shard::transactions;

use crate::api::Call;

pub(super) async fn handle(call: Call, request: DescribeTransactionsRequest) -> DescribeTransactionsResponse {
    let mut seen = BTreeSet::new();
    let mut transaction_states = Vec::new();
    for transactional_id in request.transactional_ids.into_iter().filter(|id| seen.insert(id.clone())) {
        transaction_states.push(match describe(&call, &transactional_id).await {
            Ok(found) => state(&call, transactional_id, found),
            Err(error_code) => TransactionState { error_code, transactional_id, ..Default::default() },
        });
    }
    DescribeTransactionsResponse { transaction_states, ..Default::default() }
}

async fn describe(call: &Call, id: &Str) -> Result<Description, ErrorCode> {
    call.require(Operation::Describe, ResourceType::TransactionalId, id)?;
    if id.is_empty() {
        return Err(ErrorCode::INVALID_REQUEST);
    }
    transactions::describe(&call.shard, id.clone()).await?.ok_or(ErrorCode::TRANSACTIONAL_ID_NOT_FOUND)
}

fn state(call: &Call, transactional_id: Str, found: Description) -> TransactionState {
    let mut topics = BTreeMap::<Str, Vec<_>>::new();
    found.partitions.into_iter().for_each(|(topic, index)| topics.entry(topic).or_default().push(index));
    topics.retain(|topic, _| call.may_quietly(Operation::Describe, ResourceType::Topic, topic));
    TransactionState {
        error_code: ErrorCode::NONE,
        transactional_id,
        transaction_state: found.state.into(),
        transaction_timeout_ms: found.timeout_ms,
        transaction_start_time_ms: found.start_ms,
        producer_id: found.producer.id,
        producer_epoch: found.producer.epoch,
        topics: topics.into_iter().map(|(topic, partitions)| TopicData { topic, partitions }).collect(),
    }
}
