//! Rows for the requests that write, read and trim logs.

use bobbin_cluster::Operation::*;
use bobbin_cluster::ResourceType::*;
use bobbin_protocol::batch::{BatchBuilder, Compression};
use bobbin_protocol::messages::*;
use bobbin_tests::records::{batch_of, fetch_request, now_ms, produce_request};

use super::row::{Row, row};
use super::scene::Scene;

pub fn rows() -> Vec<Row> {
    vec![
        row(&[(Write, Topic)], |it| produce_request(&it.topic, 0, batch_of(&["value"]))),
        row(&[(Write, TransactionalId), (Write, Topic)], produce_in_transaction).note("in a transaction"),
        row(&[(Read, Topic)], |it| fetch_request(&it.topic, 0, 0)),
        row(&[(ClusterAction, Cluster)], fetch_as_replica).note("as a replica"),
        row(&[(Describe, Topic)], list_offsets),
        row(&[(Describe, Topic)], offset_for_epoch),
        row(&[(ClusterAction, Cluster)], offset_for_epoch).note("with a node's rights"),
        row(&[(Delete, Topic)], delete_records),
        row(&[(Read, Topic)], describe_producers),
    ]
}

/// The same batch each time, which is appended once.
fn produce_in_transaction(scene: &Scene) -> ProduceRequest {
    let producer = bobbin_protocol::batch::ProducerRef { id: scene.producer_id, epoch: 0 };
    let mut builder = BatchBuilder::new(Compression::None);
    builder.in_transaction(Some(producer)).producer(producer.id, producer.epoch, 0);
    let batch = builder.push(now_ms(), None, Some(b"value"), &[]).finish();
    ProduceRequest { transactional_id: Some(scene.transaction.clone()), ..produce_request(&scene.topic, 0, batch) }
}

/// Of a partition that the topic lacks, since replicas do not copy by Fetch here.
fn fetch_as_replica(scene: &Scene) -> FetchRequest {
    let replica_state = fetch_request::ReplicaState { replica_id: 77, ..Default::default() };
    FetchRequest { replica_id: 77, replica_state, ..fetch_request(&scene.topic, 1, 0) }
}

fn list_offsets(scene: &Scene) -> ListOffsetsRequest {
    use list_offsets_request::*;
    let partitions = vec![ListOffsetsPartition { timestamp: -1, ..Default::default() }];
    ListOffsetsRequest {
        replica_id: -1,
        topics: vec![ListOffsetsTopic { name: scene.topic.name.clone(), partitions }],
        ..Default::default()
    }
}

fn offset_for_epoch(scene: &Scene) -> OffsetForLeaderEpochRequest {
    use offset_for_leader_epoch_request::*;
    let topic = OffsetForLeaderTopic { topic: scene.topic.name.clone(), partitions: vec![Default::default()] };
    OffsetForLeaderEpochRequest { replica_id: -1, topics: vec![topic] }
}

fn delete_records(scene: &Scene) -> DeleteRecordsRequest {
    use delete_records_request::*;
    let topic = DeleteRecordsTopic { name: scene.topic.name.clone(), partitions: vec![Default::default()] };
    DeleteRecordsRequest { topics: vec![topic], timeout_ms: 30_000 }
}

fn describe_producers(scene: &Scene) -> DescribeProducersRequest {
    let topic = describe_producers_request::TopicRequest { name: scene.topic.name.clone(), partition_indexes: vec![0] };
    DescribeProducersRequest { topics: vec![topic] }
}
