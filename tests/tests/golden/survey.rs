//! All that a node has stored, as a client sees it, in lines of text.

use std::path::Path;

use bobbin_client::Connection;
use bobbin_protocol::batch::{batches, crc32c, verify_crc};
use bobbin_protocol::messages::describe_configs_request::{DescribeConfigsRequest, DescribeConfigsResource};
use bobbin_protocol::messages::list_offsets_request::{ListOffsetsPartition, ListOffsetsRequest, ListOffsetsTopic};
use bobbin_protocol::messages::offset_for_leader_epoch_request::{
    OffsetForLeaderEpochRequest, OffsetForLeaderPartition, OffsetForLeaderTopic,
};
use bobbin_protocol::messages::{DescribeLogDirsRequest, InitProducerIdRequest, MetadataRequest};
use bobbin_protocol::{ErrorCode, Str};
use bobbin_tests::groups::TestGroup;
use bobbin_tests::records::fetch;
use bobbin_tests::{Node, TestTopic, configs};

use crate::transactions::ABANDONED;
use crate::{GROUP, TIMESTAMP, access, members};

pub const TOPIC_RESOURCE: i8 = 2;
pub const BROKER_RESOURCE: i8 = 4;

/// Where a setting comes from.
const TOPIC_SOURCE: i8 = 1;
const BROKER_SOURCE: i8 = 2;
const ALL_BROKERS_SOURCE: i8 = 3;
const GROUP_SOURCE: i8 = 8;

pub const EARLIEST: i64 = -2;
const LATEST: i64 = -1;

/// The epochs that have ended when the folder is written.
const ENDED_EPOCHS: [i32; 2] = [0, 1];

pub fn survey(node: &Node) -> String {
    let connection = &mut node.connect();
    let mut metadata = connection.call(&MetadataRequest { topics: None, ..Default::default() }, 12).unwrap();
    metadata.topics.sort_by(|a, b| a.name.cmp(&b.name));
    let mut lines = vec![format!("cluster {}", metadata.cluster_id.unwrap())];
    for broker in [Str::default(), metadata.brokers[0].node_id.to_string().into()] {
        lines.push(format!("broker {:?}: {}", &*broker, settings(connection, BROKER_RESOURCE, &broker)));
    }
    let mut group = TestGroup::named(node.address(), GROUP.into());
    lines.extend(
        group.offsets().iter().map(|(name, index, offset)| format!("group {GROUP}: {name}-{index} at {offset}")),
    );
    lines.extend(members::survey(node));
    lines.extend(access::survey(connection));
    for found in &metadata.topics {
        let topic = TestTopic { name: found.name.clone().unwrap(), id: found.topic_id };
        lines.push(format!("topic {} {}: {}", topic.name, topic.id, settings(connection, TOPIC_RESOURCE, &topic.name)));
        // The coordinator adds to these two as soon as it starts.
        if ![ABANDONED, "__transaction_state"].contains(&&*topic.name) {
            (0..).take(found.partitions.len()).for_each(|index| partition(connection, &topic, index, &mut lines));
        }
    }
    lines.extend(placement(connection));
    lines.join("\n") + "\n"
}

pub fn settings(connection: &mut Connection, resource_type: i8, name: &Str) -> String {
    let resource = DescribeConfigsResource { resource_type, resource_name: name.clone(), configuration_keys: None };
    let request = DescribeConfigsRequest { resources: vec![resource], ..Default::default() };
    let result = connection.call(&request, 4).unwrap().results.remove(0);
    assert_eq!(result.error_code, ErrorCode::NONE);
    let own_source = match resource_type {
        TOPIC_RESOURCE => TOPIC_SOURCE,
        configs::GROUP => GROUP_SOURCE,
        _ if name.is_empty() => ALL_BROKERS_SOURCE,
        _ => BROKER_SOURCE,
    };
    let stored = result.configs.iter().filter(|config| config.config_source == own_source);
    let mut pairs: Vec<_> = stored.map(|it| format!("{}={}", it.name, it.value.as_deref().unwrap_or(""))).collect();
    pairs.sort();
    pairs.join(" ")
}

fn partition(connection: &mut Connection, topic: &TestTopic, index: i32, lines: &mut Vec<String>) {
    let [start, end, timed] = [EARLIEST, LATEST, TIMESTAMP + 3].map(|at| list_offset(connection, topic, index, at));
    // The next start begins an epoch, so those without records are left out.
    let ends = ENDED_EPOCHS.map(|epoch| epoch_end(connection, topic, index, epoch));
    let epoch_ends: Vec<_> = ends.into_iter().filter(|offset| (0..end).contains(offset)).collect();
    lines.push(format!("  partition {index}: {start}..{end}, by time {timed}, epochs end at {epoch_ends:?}"));
    let mut next = start;
    while next < end {
        let answer = fetch(connection, topic, index, next);
        let bytes = answer.records.map(|records| records.into_bytes()).unwrap_or_default();
        assert!(!bytes.is_empty(), "{}-{index} at {next}: {:?}", topic.name, answer.error_code);
        for (header, batch) in batches(&bytes).map(Result::unwrap) {
            verify_crc(batch).unwrap();
            let (first, last, count) = (header.base_offset, header.last_offset(), header.record_count);
            let (epoch, codec) = (header.leader_epoch, header.compression() as u8);
            let horizon = if header.delete_horizon().is_some() { ", delete horizon" } else { "" };
            let crc = crc32c(batch);
            lines.push(format!(
                "    {first}..={last}: {count} records, epoch {epoch}, codec {codec}, {crc:08x}{horizon}"
            ));
            next = last.0 + 1;
        }
    }
}

pub fn list_offset(connection: &mut Connection, topic: &TestTopic, partition_index: i32, timestamp: i64) -> i64 {
    let partitions = vec![ListOffsetsPartition { partition_index, timestamp, ..Default::default() }];
    let topics = vec![ListOffsetsTopic { name: topic.name.clone(), partitions }];
    let response = connection.call(&ListOffsetsRequest { replica_id: -1, topics, ..Default::default() }, 7).unwrap();
    let answer = &response.topics[0].partitions[0];
    assert_eq!(answer.error_code, ErrorCode::NONE, "{}-{partition_index}", topic.name);
    answer.offset
}

fn epoch_end(connection: &mut Connection, topic: &TestTopic, partition: i32, leader_epoch: i32) -> i64 {
    let partitions = vec![OffsetForLeaderPartition { partition, leader_epoch, current_leader_epoch: -1 }];
    let topics = vec![OffsetForLeaderTopic { topic: topic.name.clone(), partitions }];
    let response = connection.call(&OffsetForLeaderEpochRequest { replica_id: -1, topics }, 4).unwrap();
    response.topics[0].partitions[0].end_offset
}

fn placement(connection: &mut Connection) -> Vec<String> {
    let mut lines = Vec::new();
    for dir in connection.call(&DescribeLogDirsRequest { topics: None }, 4).unwrap().results {
        let folder = Path::new(&*dir.log_dir).file_name().unwrap().display();
        for topic in &dir.topics {
            let name = &topic.name;
            lines.extend(topic.partitions.iter().map(|it| format!("folder {folder}: {name}-{}", it.partition_index)));
        }
    }
    lines.sort();
    lines
}

pub fn new_producer_id(connection: &mut Connection) -> i64 {
    let request = InitProducerIdRequest { transactional_id: None, ..Default::default() };
    let answer = connection.call(&request, 4).unwrap();
    assert_eq!(answer.error_code, ErrorCode::NONE);
    answer.producer_id
}
