//! Requests about a partition's log: its offsets, epochs, producers and folder.

use bobbin_protocol::Str;
use bobbin_protocol::messages::alter_replica_log_dirs_request::{AlterReplicaLogDir, AlterReplicaLogDirTopic};
use bobbin_protocol::messages::delete_records_request::{DeleteRecordsPartition, DeleteRecordsTopic};
use bobbin_protocol::messages::describe_log_dirs_request::DescribableLogDirTopic;
use bobbin_protocol::messages::describe_producers_request::TopicRequest;
use bobbin_protocol::messages::list_offsets_request::{ListOffsetsPartition, ListOffsetsTopic};
use bobbin_protocol::messages::offset_for_leader_epoch_request::{OffsetForLeaderPartition, OffsetForLeaderTopic};
use bobbin_protocol::messages::*;

use super::{Draw, Named};
use crate::broker::TIMEOUT_MS;
use crate::pair::Exchange;
use crate::value::Value;

const LATEST: i64 = -1;
const EARLIEST: i64 = -2;
const MAX_TIMESTAMP: i64 = -3;
const CONSUMER: i32 = -1;

fn kafkas_offset(draw: &mut Draw, topic: &Str, partition_index: i32, timestamp: i64) -> i64 {
    let partitions = vec![ListOffsetsPartition { partition_index, timestamp, ..Default::default() }];
    let topics = vec![ListOffsetsTopic { name: topic.clone(), partitions }];
    let answer = draw.pair.kafka.ask(&ListOffsetsRequest { replica_id: CONSUMER, topics, ..Default::default() }, 7);
    answer.topics[0].partitions[0].offset
}

/// Mostly between zero and the end of the log.
pub fn offset(draw: &mut Draw, topic: &Str, partition_index: i32) -> i64 {
    let end = kafkas_offset(draw, topic, partition_index, LATEST).max(0);
    let usual = draw.rng.i64(0..=end);
    draw.mostly(usual, &[end, end + 1, -1, -2, i64::MAX])
}

pub fn list_offsets(draw: &mut Draw) -> Exchange {
    let topics = draw.partitions(|draw, topic, partition_index| {
        let (time, special) = (draw.timestamp(), draw.rng.i64(-7..=0));
        let mut timestamp = draw.pick(&[time, special]);
        let mut ask = |timestamp| kafkas_offset(draw, topic, partition_index, timestamp);
        // Kafka may name a record that DeleteRecords has removed.
        if timestamp == MAX_TIMESTAMP && (0..ask(EARLIEST)).contains(&ask(MAX_TIMESTAMP)) {
            timestamp = EARLIEST;
        }
        ListOffsetsPartition { partition_index, current_leader_epoch: draw.leader_epoch(), timestamp }
    });
    let topics: Vec<_> =
        topics.into_iter().map(|Named { name, partitions, .. }| ListOffsetsTopic { name, partitions }).collect();
    let isolation_level = draw.pick(&[0, 1]);
    draw.send(ListOffsetsRequest { replica_id: CONSUMER, isolation_level, topics, timeout_ms: TIMEOUT_MS })
}

pub fn epoch_end(draw: &mut Draw) -> Exchange {
    let topics = draw.partitions(|draw, _, partition| OffsetForLeaderPartition {
        partition,
        current_leader_epoch: draw.leader_epoch(),
        leader_epoch: draw.pick(&[0, 0, 1, -1, -2]),
    });
    let topics = topics.into_iter().map(|it| OffsetForLeaderTopic { topic: it.name, partitions: it.partitions });
    draw.send(OffsetForLeaderEpochRequest { replica_id: CONSUMER, topics: topics.collect() })
}

pub fn delete_records(draw: &mut Draw) -> Exchange {
    let topics = draw.partitions(|draw, topic, partition_index| DeleteRecordsPartition {
        partition_index,
        offset: offset(draw, topic, partition_index),
    });
    let topics = topics.into_iter().map(|Named { name, partitions, .. }| DeleteRecordsTopic { name, partitions });
    draw.send(DeleteRecordsRequest { topics: topics.collect(), timeout_ms: TIMEOUT_MS })
}

pub fn describe_producers(draw: &mut Draw) -> Exchange {
    let topics = draw.indexes().into_iter().map(|it| TopicRequest { name: it.name, partition_indexes: it.partitions });
    draw.send(DescribeProducersRequest { topics: topics.collect() })
}

pub fn describe_dirs(draw: &mut Draw) -> Exchange {
    let topic = |it: Named<i32>| DescribableLogDirTopic { topic: it.name, partitions: it.partitions };
    let topics = draw.chance(70).then(|| draw.indexes().into_iter().map(topic).collect());
    draw.send(DescribeLogDirsRequest { topics })
}

/// Each broker has one folder, so nothing moves: a move ends when the broker pleases.
pub fn alter_dirs(draw: &mut Draw) -> Exchange {
    const OWN: &str = "its own";
    let topic = |Named { name, partitions, .. }| AlterReplicaLogDirTopic { name, partitions };
    let topics = draw.indexes().into_iter().map(topic).collect();
    let dirs =
        vec![AlterReplicaLogDir { path: draw.pick(&[OWN, OWN, "/no/such/folder", "relative", ""]).into(), topics }];
    let version = draw.version::<AlterReplicaLogDirsRequest>();
    draw.pair.send_with(&AlterReplicaLogDirsRequest { dirs }, version, |broker, request| {
        let mut request = request.clone();
        request.dirs.iter_mut().filter(|dir| &*dir.path == OWN).for_each(|dir| dir.path = broker.log_dir.clone());
        Ok(Value::of(&broker.connection.call(&request, version)?))
    })
}
