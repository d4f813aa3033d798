//! TxnOffsetCommit, which is served as an OffsetCommit whose records wait for a marker.

use std::collections::{BTreeMap, BTreeSet};

use bobbin_protocol::messages::offset_commit_request::{OffsetCommitRequestPartition, OffsetCommitRequestTopic};
use bobbin_protocol::messages::txn_offset_commit_response::{
    TxnOffsetCommitResponsePartition, TxnOffsetCommitResponseTopic,
};
use bobbin_protocol::messages::{
    OffsetCommitRequest, OffsetCommitResponse, TxnOffsetCommitRequest, TxnOffsetCommitResponse,
};
use bobbin_protocol::{ErrorCode, Str};

use super::{TOPIC_ID_VERSION, refuse_commit};
use crate::catalog::Catalog;

/// From this TxnOffsetCommit version, topics go by id and clients know the consumer protocol's errors (KIP-1319).
const MODERN_VERSION: i16 = 6;

/// The groups in which each producer's open transaction has offsets.
#[derive(Default)]
pub(crate) struct OpenTransactions(BTreeMap<i64, BTreeSet<Str>>);

impl OpenTransactions {
    pub fn add(&mut self, producer_id: i64, group: &Str) {
        self.0.entry(producer_id).or_default().insert(group.clone());
    }

    /// Some of the groups may have been deleted since.
    pub fn end(&mut self, producer_id: i64) -> BTreeSet<Str> {
        self.0.remove(&producer_id).unwrap_or_default()
    }
}

/// Answers a TxnOffsetCommit with `code` for each partition that exists.
pub fn refuse_txn_commit(
    request: &TxnOffsetCommitRequest,
    version: i16,
    catalog: &impl Catalog,
    code: ErrorCode,
) -> TxnOffsetCommitResponse {
    let (plain, plain_version) = as_plain_commit(request, version);
    as_txn_response(refuse_commit(&plain, plain_version, catalog, code), version)
}

/// The same offsets as an OffsetCommit, and the version of that which names topics in the same way.
pub(crate) fn as_plain_commit(request: &TxnOffsetCommitRequest, version: i16) -> (OffsetCommitRequest, i16) {
    let topics = request.topics.iter().map(|topic| {
        let partitions = topic.partitions.iter().map(|partition| OffsetCommitRequestPartition {
            partition_index: partition.partition_index,
            committed_offset: partition.committed_offset,
            committed_leader_epoch: partition.committed_leader_epoch,
            committed_metadata: partition.committed_metadata.clone(),
        });
        OffsetCommitRequestTopic {
            name: topic.name.clone(),
            topic_id: topic.topic_id,
            partitions: partitions.collect(),
        }
    });
    let plain = OffsetCommitRequest {
        group_id: request.group_id.clone(),
        generation_id_or_member_epoch: request.generation_id_or_member_epoch,
        member_id: request.member_id.clone(),
        group_instance_id: request.group_instance_id.clone(),
        topics: topics.collect(),
        ..Default::default()
    };
    (plain, if version >= MODERN_VERSION { TOPIC_ID_VERSION } else { TOPIC_ID_VERSION - 1 })
}

pub(crate) fn as_txn_response(response: OffsetCommitResponse, version: i16) -> TxnOffsetCommitResponse {
    let known = |code| match code {
        ErrorCode::GROUP_ID_NOT_FOUND | ErrorCode::STALE_MEMBER_EPOCH if version < MODERN_VERSION => {
            ErrorCode::ILLEGAL_GENERATION
        }
        code => code,
    };
    let topics = response.topics.into_iter().map(|topic| {
        let partitions = topic.partitions.iter().map(|partition| TxnOffsetCommitResponsePartition {
            partition_index: partition.partition_index,
            error_code: known(partition.error_code),
        });
        TxnOffsetCommitResponseTopic { name: topic.name, topic_id: topic.topic_id, partitions: partitions.collect() }
    });
    TxnOffsetCommitResponse { topics: topics.collect(), ..Default::default() }
}
