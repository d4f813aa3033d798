//! Produce: what is accepted, what is refused and with which code, and what the broker changes in a batch.

use bobbin_client::Connection;
use bobbin_protocol::batch::{BatchBuilder, BatchHeader, Compression, HEADER_BYTES};
use bobbin_protocol::messages::produce_request::PartitionProduceData;
use bobbin_protocol::messages::produce_response::PartitionProduceResponse;
use bobbin_protocol::messages::{ApiVersionsRequest, ProduceRequest};
use bobbin_protocol::{ErrorCode, LeaderEpoch, Offset, Request, Uuid};
use bobbin_tests::records::{
    PRODUCE_VERSION, batch_of, consume_all, fetch, now_ms, produce, produce_batch, produce_request,
};
use bobbin_tests::{Target, TestTopic, unique_name, wait_for};
use bytes::Bytes;

const HOUR_MS: i64 = 60 * 60 * 1000;

/// A topic of one partition, and a connection to its leader.
pub struct Partition {
    pub topic: TestTopic,
    pub connection: Connection,
}

impl Partition {
    pub fn new(configs: &[(&str, &str)]) -> Partition {
        Partition { topic: Target::get().create_topic(1, configs), connection: Target::get().connect() }
    }

    pub fn produce(&mut self, batch: impl Into<Bytes>) -> PartitionProduceResponse {
        produce_batch(&mut self.connection, &self.topic, 0, batch.into())
    }

    pub fn produce_at(&mut self, version: i16, batch: Bytes) -> PartitionProduceResponse {
        self.call(&produce_request(&self.topic, 0, batch), version)
    }

    fn call(&mut self, request: &ProduceRequest, version: i16) -> PartitionProduceResponse {
        self.connection.call(request, version).unwrap().responses.remove(0).partition_responses.remove(0)
    }

    /// Produces a batch that must be accepted, and returns it as the log holds it.
    #[track_caller]
    pub fn store(&mut self, batch: Bytes) -> Bytes {
        let answer = self.produce(batch);
        assert_eq!(answer.error_code, ErrorCode::NONE, "{:?}", answer.error_message);
        fetch(&mut self.connection, &self.topic, 0, answer.base_offset).records.unwrap().into_bytes()
    }

    pub fn end_offset(&mut self) -> i64 {
        fetch(&mut self.connection, &self.topic, 0, 0).high_watermark
    }
}

/// Keyless records with these timestamps.
pub fn timed(codec: Compression, timestamps: &[i64]) -> Bytes {
    let mut builder = BatchBuilder::new(codec);
    for &timestamp in timestamps {
        builder.push(timestamp, None, Some(b"value"), &[]);
    }
    builder.finish()
}

/// Changes a batch, and makes its length and CRC fit again.
pub fn edited(batch: &[u8], edit: impl FnOnce(&mut BatchHeader, &mut Vec<u8>)) -> Bytes {
    let (mut header, mut bytes) = (BatchHeader::parse(batch).unwrap(), batch.to_vec());
    edit(&mut header, &mut bytes);
    header.seal(&mut bytes);
    bytes.into()
}

/// One record, in a batch of exactly this size.
pub fn batch_sized(size_bytes: usize) -> Bytes {
    let near = |value_bytes| batch_of(&[vec![b'x'; value_bytes]]);
    let batch = near(2 * size_bytes - near(size_bytes).len());
    assert_eq!(batch.len(), size_bytes, "too near a size at which a varint grows");
    batch
}

fn faulty_indexes(answer: &PartitionProduceResponse) -> Vec<i32> {
    assert!(answer.error_message.is_some());
    assert!(answer.record_errors.iter().all(|error| error.batch_index_error_message.is_some()));
    answer.record_errors.iter().map(|error| error.batch_index).collect()
}

#[test]
fn every_version_appends_at_the_end() {
    let Partition { topic, mut connection } = Partition::new(&[]);
    for (version, base_offset) in ProduceRequest::VERSIONS.zip((0..).step_by(2)) {
        let response = connection.call(&produce_request(&topic, 0, batch_of(&["a", "b"])), version).unwrap();
        let [answered] = &response.responses[..] else { panic!("v{version}: {response:?}") };
        assert!(if version < 13 { answered.name == topic.name } else { answered.topic_id == topic.id });
        let log_start_offset = if version < 5 { -1 } else { 0 };
        let expected = PartitionProduceResponse { base_offset, log_start_offset, ..Default::default() };
        assert_eq!(answered.partition_responses, [expected], "v{version}");
    }
}

#[test]
fn a_batch_is_stored_as_sent_but_for_its_offset_and_epoch() {
    let mut partition = Partition::new(&[]);
    let epoch = BatchHeader::parse(&partition.store(batch_of(&["first"]))).unwrap().leader_epoch;
    let mut builder = BatchBuilder::new(Compression::None);
    builder.push(now_ms(), Some(b"key"), None, &[("trace", Some(b"1")), ("trace", None), ("", Some(b""))]);
    let sent = builder.push(now_ms() - 5, Some(b""), Some(b""), &[]).finish();
    let stored = partition.store(edited(&sent, |header, _| header.leader_epoch = LeaderEpoch(77)));
    assert_eq!(stored, edited(&sent, |header, _| (header.base_offset, header.leader_epoch) = (Offset(1), epoch)));
    assert_eq!(epoch, LeaderEpoch(0));
}

#[test]
fn acks_must_be_zero_one_or_all() {
    let mut partition = Partition::new(&[]);
    let request = produce_request(&partition.topic, 0, batch_of(&["a"]));
    for acks in [2, -2] {
        let answer = partition.call(&ProduceRequest { acks, ..request.clone() }, PRODUCE_VERSION);
        assert_eq!((answer.error_code, answer.base_offset), (ErrorCode::INVALID_REQUIRED_ACKS, -1));
    }
    let answer = partition.call(&ProduceRequest { acks: 1, ..request }, PRODUCE_VERSION);
    assert_eq!((answer.error_code, answer.base_offset), (ErrorCode::NONE, 0));
}

#[test]
fn acks_zero_gets_no_response() {
    let Partition { topic, mut connection } = Partition::new(&[]);
    let request = ProduceRequest { acks: 0, ..produce_request(&topic, 0, batch_of(&["quiet"])) };
    for version in ProduceRequest::VERSIONS {
        connection.send_unanswered(&request, version).unwrap();
    }
    assert_eq!(produce(&mut connection, &topic, 0, &["loud"]), ProduceRequest::VERSIONS.count() as i64);
}

#[test]
fn acks_zero_reports_a_failure_by_closing_the_connection() {
    let mut partition = Partition::new(&[]);
    let mut request = ProduceRequest { acks: 0, ..produce_request(&partition.topic, 0, batch_of(&["kept"])) };
    let unknown = PartitionProduceData { index: 9, records: Some(batch_of(&["lost"]).into()) };
    request.topic_data[0].partition_data.push(unknown);
    let mut connection = Target::get().connect();
    connection.send_unanswered(&request, PRODUCE_VERSION).unwrap();
    assert!(connection.receive_raw().unwrap_err().is_closed());
    wait_for("the good partition's record", || (partition.end_offset() == 1).then_some(()));
}

#[test]
fn each_partition_of_a_request_has_its_own_outcome() {
    let (topic, other) = (Target::get().create_topic(3, &[]), Target::get().create_topic(1, &[]));
    let good = batch_of(&["a"]);
    let mut request = produce_request(&other, 0, good.clone());
    request.topic_data.extend(produce_request(&topic, 2, good.clone()).topic_data);
    for (index, batch) in [(0, good.clone()), (1, good.slice(..60)), (3, good.clone()), (-1, good)] {
        request.topic_data[1].partition_data.push(PartitionProduceData { index, records: Some(batch.into()) });
    }
    let response = Target::get().connect().call(&request, PRODUCE_VERSION).unwrap();
    let outcomes = |topic: &TestTopic| {
        let answers = response.responses.iter().filter(|answered| answered.name == topic.name);
        let mut outcomes: Vec<_> = answers.flat_map(|answered| &answered.partition_responses).collect();
        outcomes.sort_by_key(|answer| answer.index);
        outcomes.iter().map(|answer| (answer.index, answer.error_code, answer.base_offset)).collect::<Vec<_>>()
    };
    let (none, invalid, unknown) = (ErrorCode::NONE, ErrorCode::INVALID_RECORD, ErrorCode::UNKNOWN_TOPIC_OR_PARTITION);
    assert_eq!(outcomes(&topic), [(-1, unknown, -1), (0, none, 0), (1, invalid, -1), (2, none, 0), (3, unknown, -1)]);
    assert_eq!(outcomes(&other), [(0, none, 0)]);
}

#[test]
fn a_request_for_no_topics_is_answered() {
    let mut connection = Target::get().connect();
    let request = ProduceRequest { acks: -1, timeout_ms: 1000, ..Default::default() };
    assert_eq!(connection.call(&request, PRODUCE_VERSION).unwrap().responses, []);
    assert_eq!(connection.call(&ApiVersionsRequest::default(), 0).unwrap().error_code, ErrorCode::NONE);
}

#[test]
fn an_unknown_topic_is_refused_by_name_or_by_id() {
    let topic = TestTopic { name: unique_name("absent"), id: Uuid::random(|| fastrand::u64(..)) };
    let mut partition = Partition { topic, connection: Target::get().connect() };
    for version in ProduceRequest::VERSIONS {
        let expected = if version < 13 { ErrorCode::UNKNOWN_TOPIC_OR_PARTITION } else { ErrorCode::UNKNOWN_TOPIC_ID };
        assert_eq!(partition.produce_at(version, batch_of(&["a"])).error_code, expected, "v{version}");
    }
}

#[test]
fn a_partition_takes_exactly_one_batch_of_magic_two() {
    let mut partition = Partition::new(&[]);
    let good = batch_of(&["a"]);
    let with_magic = |magic| [&good[..16], &[magic], &good[17..]].concat();
    for records in [vec![], good[..5].to_vec(), good[..65].to_vec(), good.repeat(2), with_magic(0), with_magic(1)] {
        assert_eq!(partition.produce(records.clone()).error_code, ErrorCode::INVALID_RECORD, "{records:?}");
    }
    assert_eq!(partition.produce(with_magic(3)).error_code, ErrorCode::CORRUPT_MESSAGE);
    assert_eq!(partition.end_offset(), 0);
    assert_eq!(partition.store([&good[..], &good[..30]].concat().into())[16..], good[16..], "a fragment is dropped");
}

#[test]
fn a_header_that_breaks_a_rule_is_an_invalid_record() {
    type Edit = fn(&mut BatchHeader);
    let edits: [(&str, Edit); 9] = [
        ("base offset", |header| header.base_offset = Offset(5)),
        ("control", |header| header.attributes |= 0x20),
        ("offset range", |header| header.last_offset_delta = 2),
        ("negative range", |header| header.last_offset_delta = -2),
        ("no records", |header| (header.record_count, header.last_offset_delta) = (0, -1)),
        ("count too low", |header| (header.record_count, header.last_offset_delta) = (1, 0)),
        ("count too high", |header| (header.record_count, header.last_offset_delta) = (3, 2)),
        ("count huge", |header| (header.record_count, header.last_offset_delta) = (i32::MAX, i32::MAX - 1)),
        ("no sequence", |header| (header.producer_id, header.producer_epoch) = (1, 0)),
    ];
    let mut partition = Partition::new(&[]);
    for (name, edit) in edits {
        let answer = partition.produce(edited(&batch_of(&["a", "b"]), |header, _| edit(header)));
        assert_eq!((answer.error_code, answer.base_offset), (ErrorCode::INVALID_RECORD, -1), "{name}");
    }
    assert_eq!(partition.end_offset(), 0);
}

#[test]
fn a_malformed_record_is_an_invalid_record() {
    let records: [(&str, &[u8]); 8] = [
        ("negative length", &[1, 0, 0, 0, 1, 1, 0]),
        ("length beyond the batch", &[14, 0, 0, 0, 1, 1, 0]),
        ("length beyond the fields", &[14, 0, 0, 0, 1, 1, 0, 0]),
        ("key beyond the record", &[12, 0, 0, 0, 40, 1, 0]),
        ("negative header count", &[12, 0, 0, 0, 1, 1, 1]),
        ("huge header count", &[20, 0, 0, 0, 1, 1, 0xfe, 0xff, 0xff, 0xff, 0x0f]),
        ("null header key", &[16, 0, 0, 0, 1, 1, 2, 1, 1]),
        ("endless varint", &[22, 0, 0, 0x80, 0x80, 0x80, 0x80, 0x80, 0, 1, 1, 0]),
    ];
    let holding =
        |record: &[u8]| edited(&batch_of(&["a"]), |_, bytes| *bytes = [&bytes[..HEADER_BYTES], record].concat());
    let mut partition = Partition::new(&[]);
    for (name, record) in records {
        assert_eq!(partition.produce(holding(record)).error_code, ErrorCode::INVALID_RECORD, "{name}");
    }
    assert_eq!(partition.produce(holding(&[12, 0, 0, 0, 1, 1, 0])).base_offset, 0);
}

#[test]
fn a_wrong_crc_or_an_impossible_length_is_corruption() {
    let mut partition = Partition::new(&[]);
    let good = batch_of(&["abc"]);
    let mut flipped = good.to_vec();
    flipped[good.len() - 2] ^= 1;
    let with_length = |length: i32| [&good[..8], &length.to_be_bytes(), &good[12..]].concat();
    for records in [flipped, with_length(-1), with_length(13), with_length(40)[..52].to_vec()] {
        assert_eq!(partition.produce(records.clone()).error_code, ErrorCode::CORRUPT_MESSAGE, "{records:?}");
    }
    assert_eq!(partition.end_offset(), 0);
}

#[test]
fn the_max_timestamp_comes_from_the_records() {
    let mut partition = Partition::new(&[]);
    let now = now_ms();
    for codec in Compression::ALL {
        for claimed in [-1, now + 100 * HOUR_MS] {
            let honest = timed(codec, &[now - 9, now, now - 5]);
            let stored = partition.store(edited(&honest, |header, _| header.max_timestamp = claimed));
            assert_eq!(stored[16..], honest[16..], "{codec}");
        }
    }
}

#[test]
fn log_append_time_replaces_the_producers_timestamps() {
    let mut partition = Partition::new(&[("message.timestamp.type", "LogAppendTime")]);
    for codec in Compression::ALL {
        let before_ms = now_ms();
        let answer = partition.produce(timed(codec, &[5, before_ms + 100 * HOUR_MS]));
        assert!((before_ms..=now_ms()).contains(&answer.log_append_time_ms), "{before_ms}: {answer:?}");
        let records = consume_all(&mut partition.connection, &partition.topic, 0);
        let times: Vec<_> = records[answer.base_offset as usize..].iter().map(|record| record.timestamp).collect();
        assert_eq!(times, [answer.log_append_time_ms; 2], "{codec}");
    }
    let presumptuous = edited(&batch_of(&["a"]), |header, _| header.attributes |= 0x08);
    assert_eq!(partition.produce(presumptuous).error_code, ErrorCode::INVALID_TIMESTAMP);
}

/// As from a tool that copies batches out of a topic with LogAppendTime.
fn marked_as_appended_at(time_ms: i64, codec: Compression, timestamps: &[i64]) -> Bytes {
    edited(&timed(codec, timestamps), |header, _| {
        header.attributes |= 0x08;
        header.max_timestamp = time_ms;
    })
}

#[test]
fn a_batch_that_is_sent_as_log_append_time_is_judged_by_that_time_alone() {
    let (mut partition, now) = (Partition::new(&[]), now_ms());
    for codec in [Compression::None, Compression::Lz4] {
        let stored = partition.store(marked_as_appended_at(now, codec, &[-1, now + 2 * HOUR_MS]));
        let header = BatchHeader::parse(&stored).unwrap();
        assert_eq!((header.is_log_append_time(), header.max_timestamp), (false, now));
        for time_ms in [-1, now + 2 * HOUR_MS] {
            let answer = partition.produce(marked_as_appended_at(time_ms, codec, &[now, now]));
            assert_eq!((answer.error_code, faulty_indexes(&answer)), (ErrorCode::INVALID_TIMESTAMP, vec![0, 1]));
        }
    }
}

#[test]
fn the_records_of_such_a_batch_get_its_time_only_if_it_is_recompressed() {
    let mut partition = Partition::new(&[("compression.type", "lz4")]);
    for codec in [Compression::Lz4, Compression::Gzip, Compression::None] {
        partition.store(marked_as_appended_at(30, codec, &[10, 20]));
    }
    let records = consume_all(&mut partition.connection, &partition.topic, 0);
    assert_eq!(records.iter().map(|record| record.timestamp).collect::<Vec<_>>(), [10, 20, 30, 30, 30, 30]);
}

#[test]
fn by_default_timestamps_may_be_an_hour_ahead_and_any_time_behind() {
    let mut partition = Partition::new(&[]);
    let now = now_ms();
    for codec in [Compression::None, Compression::Lz4] {
        assert_eq!(partition.produce(timed(codec, &[0, -1, now + HOUR_MS / 2])).error_code, ErrorCode::NONE);
        let answer = partition.produce(timed(codec, &[now, now + 2 * HOUR_MS, now, now + 3 * HOUR_MS]));
        assert_eq!((answer.error_code, faulty_indexes(&answer)), (ErrorCode::INVALID_TIMESTAMP, vec![1, 3]));
    }
}

#[test]
fn a_topic_sets_its_own_timestamp_limits() {
    let limits = [("message.timestamp.before.max.ms", "3600000"), ("message.timestamp.after.max.ms", "36000000")];
    let now = now_ms();
    let batch = timed(Compression::None, &[now - 2 * HOUR_MS, -1, now + 9 * HOUR_MS, now + 11 * HOUR_MS]);
    let answer = Partition::new(&limits).produce(batch);
    assert_eq!((answer.error_code, faulty_indexes(&answer)), (ErrorCode::INVALID_TIMESTAMP, vec![0, 3]));
}

#[test]
fn a_compacted_topic_demands_keys() {
    let mut partition = Partition::new(&[("cleanup.policy", "compact,delete")]);
    for codec in Compression::ALL {
        let mut builder = BatchBuilder::new(codec);
        builder.push(now_ms(), Some(b""), None, &[]);
        assert_eq!(partition.produce(builder.clone().finish()).error_code, ErrorCode::NONE);
        let answer = partition.produce(builder.push(now_ms(), None, Some(b"a"), &[]).finish());
        assert_eq!((answer.error_code, faulty_indexes(&answer)), (ErrorCode::INVALID_RECORD, vec![1]), "{codec}");
    }
}

#[test]
fn the_size_limit_is_exact() {
    for (configs, limit_bytes) in [(&[][..], 1_048_588), (&[("max.message.bytes", "1000")], 1000)] {
        let mut partition = Partition::new(configs);
        let batch = |size_bytes: usize| batch_of(&[vec![0; size_bytes - if size_bytes > 1 << 13 { 72 } else { 70 }]]);
        assert_eq!(partition.produce(batch(limit_bytes + 1)).error_code, ErrorCode::MESSAGE_TOO_LARGE);
        assert_eq!(partition.store(batch(limit_bytes)).len(), limit_bytes);
    }
}

#[test]
fn a_batch_must_fit_in_a_segment() {
    let mut partition = Partition::new(&[("max.message.bytes", "3000000"), ("segment.bytes", "1048576")]);
    assert_eq!(partition.produce(batch_sized(2_000_000)).error_code, ErrorCode::RECORD_LIST_TOO_LARGE);
}

#[test]
fn min_insync_replicas_is_capped_at_the_number_of_replicas() {
    let mut partition = Partition::new(&[("min.insync.replicas", "2")]);
    assert_eq!(partition.produce(batch_of(&["a"])).error_code, ErrorCode::NONE);
    assert_eq!(partition.end_offset(), 1);
}
