//! The APIs of producer ids and transactions, in the older protocol (KIP-98) and in version 2 (KIP-890).
//!
//! A request's version tells which protocol its client speaks. Unlike Kafka, a request that meets a transaction which is
//! still ending waits for its markers, and gets CONCURRENT_TRANSACTIONS only if they take over a second.

mod add_offsets_to_txn;
mod add_partitions_to_txn;
mod describe_transactions;
mod end_txn;
mod init_producer_id;
mod list_transactions;
mod txn_offset_commit;
mod write_txn_markers;

use bobbin_cluster::{Operation, ResourceType};
use bobbin_coordinator::transactions::{Answer, Request};
use bobbin_protocol::batch::ProducerRef;
use bobbin_protocol::messages::{
    AddOffsetsToTxnRequest, AddPartitionsToTxnRequest, DescribeTransactionsRequest, EndTxnRequest,
    InitProducerIdRequest, ListTransactionsRequest, TxnOffsetCommitRequest, WriteTxnMarkersRequest,
};
use bobbin_protocol::{ErrorCode, Str};
use bobbin_shard::transactions;

use super::{Api, Call, api};

pub(super) const APIS: &[Api] = &[
    api!(InitProducerIdRequest, init_producer_id::handle, needs: [Write on TransactionalId, IdempotentWrite on Cluster, Write on Topic]),
    api!(AddPartitionsToTxnRequest, add_partitions_to_txn::handle, needs: [Write on TransactionalId, Write on Topic, ClusterAction on Cluster]),
    api!(AddOffsetsToTxnRequest, add_offsets_to_txn::handle, needs: [Write on TransactionalId, Read on Group]),
    api!(EndTxnRequest, end_txn::handle, needs: [Write on TransactionalId]),
    api!(WriteTxnMarkersRequest, write_txn_markers::handle, needs: [Alter on Cluster, ClusterAction on Cluster]),
    api!(TxnOffsetCommitRequest, txn_offset_commit::handle, needs: [Write on TransactionalId, Read on Group, Read on Topic]),
    api!(DescribeTransactionsRequest, describe_transactions::handle, needs: [Describe on TransactionalId, Describe on Topic]),
    api!(ListTransactionsRequest, list_transactions::handle, needs: [Describe on TransactionalId]),
];

const NO_PRODUCER: ProducerRef = ProducerRef { id: -1, epoch: -1 };

/// What every request of a transactional producer must pass.
fn admit_producer(call: &Call, id: &str) -> Result<(), ErrorCode> {
    call.require(Operation::Write, ResourceType::TransactionalId, id)
}

/// What a request that brings a group's offsets into a transaction must pass.
fn admit_offsets(call: &Call, id: &str, group_id: &str) -> Result<(), ErrorCode> {
    admit_producer(call, id)?;
    call.require(Operation::Read, ResourceType::Group, group_id)
}

/// Puts a request to the coordinator of `id`. Before `fenced_version`, a client does not know PRODUCER_FENCED (KIP-588).
async fn submit(call: &Call, id: Str, request: Request, fenced_version: i16) -> Answer {
    if id.is_empty() {
        return Answer::Refused(ErrorCode::INVALID_REQUEST);
    }
    match transactions::submit(&call.shard, id, request).await {
        Answer::Refused(ErrorCode::PRODUCER_FENCED) if call.version < fenced_version => {
            Answer::Refused(ErrorCode::INVALID_PRODUCER_EPOCH)
        }
        answer => answer,
    }
}

/// What a response says of an answer: its code, and the id and epoch to go on with, if it has them.
fn outcome(answer: Answer) -> (ErrorCode, ProducerRef) {
    match answer {
        Answer::Producer(producer) => (ErrorCode::NONE, producer),
        Answer::Included { .. } => (ErrorCode::NONE, NO_PRODUCER),
        Answer::Refused(code) => (code, NO_PRODUCER),
    }
}
