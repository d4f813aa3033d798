//! Has a real broker store one of everything, over three starts.

use std::fs;

use bobbin_client::Connection;
use bobbin_protocol::ErrorCode;
use bobbin_protocol::batch::{BatchBuilder, Compression, batches};
use bobbin_protocol::messages::DeleteTopicsRequest;
use bobbin_protocol::messages::create_topics_request::{CreatableTopic, CreatableTopicConfig, CreateTopicsRequest};
use bobbin_protocol::messages::delete_records_request::{
    DeleteRecordsPartition, DeleteRecordsRequest, DeleteRecordsTopic,
};
use bobbin_protocol::messages::incremental_alter_configs_request::{
    AlterConfigsResource, AlterableConfig, IncrementalAlterConfigsRequest,
};
use bobbin_tests::groups::TestGroup;
use bobbin_tests::records::{fetch, produce_batch};
use bobbin_tests::transactions::Protocol;
use bobbin_tests::{Node, wait_for};
use bytes::Bytes;

use crate::survey::{BROKER_RESOURCE, EARLIEST, TOPIC_RESOURCE, list_offset, new_producer_id, survey};
use crate::transactions::{self, ABANDONED, SETTLED};
use crate::{
    DIRS, GROUP, PRODUCER_ID, TIMELESS, TIMESTAMP, access, archive, golden_dir, idempotent_batch, layouts, log_dirs,
    members, topic,
};

const TIMEOUT_MS: i32 = 30_000;
const SMALL_SEGMENTS: (&str, &str) = ("internal.segment.bytes", "1024");
const IDEMPOTENT_SEGMENT: &str = "idempotent-0/00000000000000000000.log";
const A_THOUSAND_YEARS_MS: &str = "31536000000000";

/// Large enough to pass the journal by, as an extent, and to need an index.
const BULK_BYTES: usize = 600_000;

#[test]
#[ignore = "writes into the source tree; see scripts/write-golden"]
fn write_this_versions_folder() {
    // The folder records where it was, so that should say nothing about whose machine this is.
    let root = tempfile::Builder::new().prefix("bobbin-golden-").tempdir_in("/var/tmp").unwrap();
    let dirs = log_dirs(root.path());
    let eager = [("log.dirs", &*dirs), ("log.cleaner.enable", "true"), ("log.cleaner.backoff.ms", "50")];
    let mut node = Node::builder().overrides(&TIMELESS).overrides(&eager).start();
    first_start(&node);
    node.terminate();
    node.restart(&[]);
    second_start(&node);
    node.terminate();
    node.restart(&TIMELESS);
    last_start(&node);
    let text = survey(&node);
    assert_eq!(transactions::ends(&node, ABANDONED), (0, 1), "it has timed out too soon");
    node.kill();

    let segment = DIRS.iter().find_map(|dir| fs::read(root.path().join(dir).join(IDEMPOTENT_SEGMENT)).ok()).unwrap();
    let in_segment = segment.windows(4).filter(|bytes| bytes == b"once").count();
    assert_eq!(in_segment, 2, "the producer would expire unless only the journal has its last batch");
    let parts = ["folder a:", "folder b:", "delete horizon", "codec 4", "epoch 2", "log.retention.ms=-1", "group "];
    let more = ["member two", "member one", "timeout.ms=60000", "acl on", "user in-snapshot: m", "quota of"];
    parts.iter().chain(&more).for_each(|part| assert!(text.contains(part), "no {part:?} in:\n{text}"));
    assert!(!text.contains("deleted"));
    let version = env!("CARGO_PKG_VERSION");
    archive::pack(root.path(), &DIRS, &golden_dir().join(format!("{version}.tar.zst")));
    fs::write(golden_dir().join(format!("{version}.txt")), text).unwrap();
    let declared: String = layouts::declared().into_iter().map(|line| line + "\n").collect();
    fs::write(golden_dir().join(format!("{version}.layouts")), declared).unwrap();
}

fn first_start(node: &Node) {
    let connection = &mut node.connect();
    let node_id = connection.call(&bobbin_protocol::messages::MetadataRequest::default(), 12).unwrap().controller_id;
    set(connection, BROKER_RESOURCE, "", ("log.retention.ms", "-1"));
    set(connection, BROKER_RESOURCE, &node_id.to_string(), ("message.max.bytes", "2000000"));
    create(connection, "codecs", 2, &[]);
    create(connection, "rolled", 1, &[SMALL_SEGMENTS]);
    create(connection, "retained", 1, &[SMALL_SEGMENTS, ("retention.bytes", "1500")]);
    create(connection, "compacted", 1, &[SMALL_SEGMENTS, ("delete.retention.ms", A_THOUSAND_YEARS_MS)]);
    for name in ["bulk", "idempotent", "deleted", SETTLED, ABANDONED] {
        create(connection, name, 1, &[]);
    }
    assert_eq!(new_producer_id(connection), PRODUCER_ID);
    write_round(node, 0);
    (0..12).for_each(|number| append(connection, "retained", 0, batch(Compression::None, number, 100)));
    for (number, codec) in (0..20).zip(Compression::ALL.into_iter().cycle()) {
        let (mut builder, key) =
            (BatchBuilder::new(codec), format!("key {}", if number % 4 == 1 { number } else { 0 }));
        builder.push(TIMESTAMP + number, Some(key.as_bytes()), Some(&[b'v'; 100]), &[]);
        builder.push(TIMESTAMP + number, Some(b"gone"), (number < 6).then_some(b"here"), &[]);
        append(connection, "compacted", 0, builder.finish());
    }
    set(connection, TOPIC_RESOURCE, "compacted", ("cleanup.policy", "compact"));
    // This rolls the segment with the last tombstone.
    let mut last = BatchBuilder::new(Compression::None);
    set(connection, TOPIC_RESOURCE, "compacted", ("min.cleanable.dirty.ratio", "0"));
    append(connection, "compacted", 0, last.push(TIMESTAMP, Some(b"last"), Some(&[b'v'; 900]), &[]).finish());
    wait_for("compaction", || (count_records(connection, "compacted") == 8).then_some(()));
}

fn second_start(node: &Node) {
    let connection = &mut node.connect();
    write_round(node, 1);
    access::write(connection, "in-snapshot");
    members::write(node);
    transactions::write_ended(node, Protocol::Older);
    let partitions = vec![DeleteRecordsPartition { partition_index: 0, offset: 7 }];
    let topics = vec![DeleteRecordsTopic { name: "rolled".into(), partitions }];
    let response = connection.call(&DeleteRecordsRequest { topics, timeout_ms: TIMEOUT_MS }, 2).unwrap();
    assert_eq!(response.topics[0].partitions[0].low_watermark, 7);
    wait_for("retention", || (list_offset(connection, &topic("retained"), 0, EARLIEST) > 0).then_some(()));
}

/// What this leaves is in the journal only.
fn last_start(node: &Node) {
    let connection = &mut node.connect();
    write_round(node, 2);
    access::write(connection, "in-entry");
    create(connection, "young", 1, &[]);
    append(connection, "young", 0, batch(Compression::None, 0, 10));
    let request = DeleteTopicsRequest { topic_names: vec!["deleted".into()], timeout_ms: TIMEOUT_MS, topics: vec![] };
    assert_eq!(connection.call(&request, 5).unwrap().responses[0].error_code, ErrorCode::NONE);
    transactions::write_ended(node, Protocol::V2);
    transactions::write_open(node);
}

/// What each start writes, in its own leader epoch.
fn write_round(node: &Node, round: i32) {
    let connection = &mut node.connect();
    for (number, codec) in (0..).zip(Compression::ALL) {
        append(connection, "codecs", number as i32 % 2, batch(codec, number, 200));
        append(connection, "rolled", 0, batch(Compression::None, number, 150));
    }
    for value_bytes in [BULK_BYTES / 2, 10] {
        append(connection, "bulk", 0, batch(Compression::None, 0, value_bytes));
    }
    append(connection, "idempotent", 0, idempotent_batch(round));
    append(connection, "deleted", 0, batch(Compression::None, 0, 10));
    let mut group = TestGroup::named(node.address(), GROUP.into());
    let request = group.commit_request(&topic("codecs"), &[(round % 2, i64::from(round) + 1)]);
    assert_eq!(group.commit(&request, 8), [ErrorCode::NONE]);
}

fn batch(codec: Compression, number: i64, value_bytes: usize) -> Bytes {
    let (mut builder, value) = (BatchBuilder::new(codec), vec![b'a' + number as u8; value_bytes]);
    builder.push(TIMESTAMP + number, Some(b"key"), Some(&value), &[("header", Some(b"value"))]);
    builder.push(TIMESTAMP + number, None, Some(&value), &[]).finish()
}

#[track_caller]
fn append(connection: &mut Connection, name: &'static str, partition: i32, batch: Bytes) {
    assert_eq!(produce_batch(connection, &topic(name), partition, batch).error_code, ErrorCode::NONE, "{name}");
}

fn count_records(connection: &mut Connection, name: &'static str) -> i32 {
    let (mut count, mut next) = (0, 0);
    loop {
        let answer = fetch(connection, &topic(name), 0, next);
        if next >= answer.high_watermark {
            return count;
        }
        for (header, _) in batches(&answer.records.unwrap().into_bytes()).map(Result::unwrap) {
            (count, next) = (count + header.record_count, header.last_offset().0 + 1);
        }
    }
}

fn create(connection: &mut Connection, name: &'static str, partitions: i32, configs: &[(&'static str, &'static str)]) {
    let configs =
        configs.iter().map(|&(name, value)| CreatableTopicConfig { name: name.into(), value: Some(value.into()) });
    let topic = CreatableTopic {
        name: name.into(),
        num_partitions: partitions,
        replication_factor: 1,
        configs: configs.collect(),
        ..Default::default()
    };
    let request = CreateTopicsRequest { topics: vec![topic], timeout_ms: TIMEOUT_MS, ..Default::default() };
    assert_eq!(connection.call(&request, 7).unwrap().topics[0].error_code, ErrorCode::NONE);
}

fn set(connection: &mut Connection, resource_type: i8, name: &str, (key, value): (&'static str, &'static str)) {
    let configs = vec![AlterableConfig { name: key.into(), config_operation: 0, value: Some(value.into()) }];
    let resources = vec![AlterConfigsResource { resource_type, resource_name: name.to_owned().into(), configs }];
    let response = connection.call(&IncrementalAlterConfigsRequest { resources, validate_only: false }, 1).unwrap();
    assert_eq!(response.responses[0].error_code, ErrorCode::NONE, "{:?}", response.responses[0].error_message);
}
