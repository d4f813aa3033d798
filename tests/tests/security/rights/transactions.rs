//! Rows for the requests about producer ids and transactions.

use bobbin_cluster::Operation::*;
use bobbin_cluster::ResourceType::*;
use bobbin_protocol::messages::*;

use super::groups::find_coordinator;
use super::row::{Row, Stage, row};
use super::scene::Scene;

pub fn rows() -> Vec<Row> {
    let id = |it: &Scene| it.transaction.clone();
    let idempotent = |_: &Scene| InitProducerIdRequest { transactional_id: None, ..Default::default() };
    vec![
        row(&[(Describe, TransactionalId)], move |it| find_coordinator(id(it), 1)).since(1).note("of a transaction"),
        row(&[(Write, TransactionalId)], init).on(Stage::Own),
        row(&[(IdempotentWrite, Cluster)], idempotent).note("without a transaction"),
        row(&[(Write, Topic)], idempotent).note("without a transaction, with a topic's rights"),
        row(&[(Write, TransactionalId), (Write, Topic)], add_partition).until(3),
        row(&[(ClusterAction, Cluster)], add_partition).since(4).note("from a broker"),
        row(&[(Write, TransactionalId), (Read, Group)], add_offsets),
        row(&[(Write, TransactionalId), (Read, Group), (Read, Topic)], commit_offset),
        row(&[(Describe, TransactionalId), (Describe, Topic)], move |it| DescribeTransactionsRequest {
            transactional_ids: vec![id(it)],
        }),
        row(&[(Describe, TransactionalId)], |_| ListTransactionsRequest::default()),
        row(&[(Write, TransactionalId)], end_anothers),
        row(&[(Alter, Cluster)], abort_nowhere),
        row(&[(ClusterAction, Cluster)], abort_nowhere).note("with a node's rights"),
    ]
}

pub fn init(scene: &Scene) -> InitProducerIdRequest {
    InitProducerIdRequest {
        transactional_id: Some(scene.transaction.clone()),
        transaction_timeout_ms: 600_000,
        ..Default::default()
    }
}

pub fn add_partition(scene: &Scene) -> AddPartitionsToTxnRequest {
    use add_partitions_to_txn_request::*;
    let topics = vec![AddPartitionsToTxnTopic { name: scene.topic.name.clone(), partitions: vec![0] }];
    let (id, producer_id) = (scene.transaction.clone(), scene.producer_id);
    let transaction = AddPartitionsToTxnTransaction {
        transactional_id: id.clone(),
        producer_id,
        topics: topics.clone(),
        ..Default::default()
    };
    AddPartitionsToTxnRequest {
        transactions: vec![transaction],
        v3_and_below_transactional_id: id,
        v3_and_below_producer_id: producer_id,
        v3_and_below_producer_epoch: 0,
        v3_and_below_topics: topics,
    }
}

fn add_offsets(scene: &Scene) -> AddOffsetsToTxnRequest {
    let (transactional_id, group_id) = (scene.transaction.clone(), scene.group.clone());
    AddOffsetsToTxnRequest { transactional_id, producer_id: scene.producer_id, producer_epoch: 0, group_id }
}

fn commit_offset(scene: &Scene) -> TxnOffsetCommitRequest {
    let (name, topic_id, partitions) = (scene.topic.name.clone(), scene.topic.id, vec![Default::default()]);
    TxnOffsetCommitRequest {
        transactional_id: scene.transaction.clone(),
        group_id: scene.group.clone(),
        producer_id: scene.producer_id,
        topics: vec![txn_offset_commit_request::TxnOffsetCommitRequestTopic { name, topic_id, partitions }],
        ..Default::default()
    }
}

/// Under another producer's id, so that the transaction stays open.
fn end_anothers(scene: &Scene) -> EndTxnRequest {
    EndTxnRequest {
        transactional_id: scene.transaction.clone(),
        producer_id: scene.producer_id + 1,
        ..Default::default()
    }
}

/// On a partition that the topic lacks.
fn abort_nowhere(scene: &Scene) -> WriteTxnMarkersRequest {
    use write_txn_markers_request::*;
    let topics = vec![WritableTxnMarkerTopic { name: scene.topic.name.clone(), partition_indexes: vec![1] }];
    WriteTxnMarkersRequest {
        markers: vec![WritableTxnMarker { producer_id: scene.producer_id, topics, ..Default::default() }],
    }
}
