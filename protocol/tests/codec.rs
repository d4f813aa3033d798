//! The rules of the codec that random messages do not reach, one to a test.

use bobbin_protocol::frame::{self, RequestHeader};
use bobbin_protocol::messages::fetch_request::{FetchPartition, FetchTopic};
use bobbin_protocol::messages::fetch_response::{FetchableTopicResponse, PartitionData};
use bobbin_protocol::messages::produce_request::{PartitionProduceData, TopicProduceData};
use bobbin_protocol::messages::*;
use bobbin_protocol::{ApiKey, DecodeError, ErrorCode, Message, Reader, Writer};
use bytes::{Buf, Bytes};

fn decode<M: Message>(bytes: &[u8], version: i16) -> Result<M, DecodeError> {
    M::decode(&mut Reader::new(Bytes::copy_from_slice(bytes)), version)
}

fn encode(message: &impl Message, version: i16) -> Bytes {
    let mut writer = Writer::default();
    message.encode(&mut writer, version);
    writer.into_bytes()
}

fn header(bytes: &'static [u8]) -> Result<RequestHeader, DecodeError> {
    RequestHeader::decode(&mut Reader::new(bytes.into()))
}

#[test]
fn null_is_refused_at_a_version_that_does_not_allow_it() {
    assert_eq!(decode::<MetadataRequest>(&[0xff; 4], 0), Err(DecodeError::UnexpectedNull));
    assert_eq!(decode::<MetadataRequest>(&[0xff; 4], 1).unwrap().topics, None);
}

#[test]
fn none_is_written_as_empty_at_a_version_that_does_not_allow_null() {
    let request = MetadataRequest { topics: None, ..Default::default() };
    assert_eq!(encode(&request, 0), [0; 4][..]);
    assert_eq!(encode(&request, 1), [0xff; 4][..]);
}

#[test]
fn bad_utf8_is_replaced_as_java_replaces_it() {
    let key =
        |bytes: &[u8]| decode::<FindCoordinatorRequest>(&[&[0, bytes.len() as u8], bytes].concat(), 0).unwrap().key;
    assert_eq!(key(b"a\xff\xfeb\xe8\xaa"), "a\u{fffd}\u{fffd}b\u{fffd}");
    assert_eq!(key(b"\xed\xa0\x80!\xed\xa0!"), "\u{fffd}!\u{fffd}!");
}

#[test]
fn a_long_string_is_cut_at_a_character() {
    let request = FindCoordinatorRequest { key: "é".repeat(20_000).into(), ..Default::default() };
    for version in [0, 3] {
        let decoded: FindCoordinatorRequest = decode(&encode(&request, version), version).unwrap();
        assert_eq!(decoded.key, *"é".repeat(16_383));
    }
}

#[test]
fn a_compact_string_may_not_be_longer_than_a_plain_one() {
    let bytes = [&[0x81, 0x80, 0x02][..], &[b'a'; 32_768], &[0, 0]].concat();
    assert_eq!(decode::<FindCoordinatorRequest>(&bytes, 3), Err(DecodeError::LongString));
}

#[test]
fn a_count_is_bounded_by_the_bytes_left() {
    assert_eq!(decode::<MetadataRequest>(&[0x7f, 0xff, 0xff, 0xff], 1), Err(DecodeError::LongArray(0x7fff_ffff)));
    assert_eq!(decode::<MetadataRequest>(&[0x80; 6], 9), Err(DecodeError::LongVarint));
}

#[test]
fn arrays_and_tags_are_limited_as_in_kafka() {
    // An assignment of one topic with an empty name, and no user data.
    let assignment =
        |count: usize| [&[0, 0, 0, 1, 0, 0][..], &(count as u32).to_be_bytes(), &vec![0; 4 * count + 4]].concat();
    assert!(decode::<ConsumerProtocolAssignment>(&assignment(1_000_000), 0).is_ok());
    assert_eq!(decode::<ConsumerProtocolAssignment>(&assignment(1_000_001), 0), Err(DecodeError::LongArray(1_000_001)));

    let tagged = |count: [u8; 2]| [&count[..], &[0; 20_002]].concat();
    assert!(decode::<ListGroupsRequest>(&tagged([0x90, 0x4e]), 3).is_ok());
    assert_eq!(decode::<ListGroupsRequest>(&tagged([0x91, 0x4e]), 3), Err(DecodeError::TooManyTags(10_001)));
}

#[test]
fn unknown_tags_are_skipped_and_a_known_one_is_read() {
    // Tags 9 and 200 are unknown; tag 1 is the epoch of the finalized features.
    let tags = [&[3, 9, 2, 0xaa, 0xbb, 1, 8][..], &42i64.to_be_bytes(), &[0xc8, 0x01, 0]].concat();
    let response = decode(&[&[0, 0, 1, 0, 0, 0, 0][..], &tags].concat(), 3);
    assert_eq!(response, Ok(ApiVersionsResponse { finalized_features_epoch: 42, ..Default::default() }));
}

#[test]
fn a_tag_of_a_later_version_is_refused() {
    let mut request = FetchRequest::default();
    request.replica_state.replica_id = 1;
    // Version 14 differs from 15 in starting with the replica's id.
    let bytes = [&[0; 4], &encode(&request, 15)[..]].concat();
    assert_eq!(decode::<FetchRequest>(&bytes, 14), Err(DecodeError::TagAtWrongVersion(1)));
}

#[test]
fn a_subscription_from_the_future_reads_as_the_newest() {
    let subscription = ConsumerProtocolSubscription { rack_id: Some("a".into()), ..Default::default() };
    assert_eq!(decode(&[&encode(&subscription, 3)[..], b"more"].concat(), 9), Ok(subscription));
}

#[test]
fn the_budget_has_room_for_a_fetch_of_many_partitions() {
    let topic = FetchTopic { topic: "t".into(), partitions: vec![FetchPartition::default()], ..Default::default() };
    let request = FetchRequest { topics: vec![topic; 50_000], ..Default::default() };
    for version in [4, 12, 18] {
        assert_eq!(decode::<FetchRequest>(&encode(&request, version), version).unwrap().topics.len(), 50_000);
    }
}

#[test]
fn decoded_records_are_a_slice_of_the_frame() {
    let partition_data = vec![PartitionProduceData { index: 0, records: Some(Bytes::from("batch").into()) }];
    let topic_data = vec![TopicProduceData { partition_data, ..Default::default() }];
    let bytes = encode(&ProduceRequest { topic_data, ..Default::default() }, 9);
    let mut request = ProduceRequest::decode(&mut Reader::new(bytes.clone()), 9).unwrap();
    let records = request.topic_data[0].partition_data[0].records.take().unwrap().into_bytes();
    assert_eq!(records, "batch");
    assert!(bytes.as_ptr_range().contains(&records.as_ptr()));
}

#[test]
fn a_writer_gathers_frames_around_shared_records_and_can_be_used_again() {
    let batches = [Bytes::from(vec![1; 300]), Bytes::from(vec![2; 5])];
    let partitions = vec![PartitionData { records: Some(batches.to_vec().into()), ..Default::default() }];
    let responses = vec![FetchableTopicResponse { partitions, ..Default::default() }];
    let response = FetchResponse { responses, ..Default::default() };
    let mut writer = Writer::default();
    for version in [4, 18] {
        (0..3).for_each(|id| frame::write_response::<FetchRequest>(&mut writer, id, version, &response));
        let (size_bytes, mut parts) = (writer.len(), Vec::new());
        writer.drain_into(&mut parts);
        assert!(writer.is_empty() && parts.iter().all(|part| !part.is_empty()));
        assert_eq!(parts.iter().filter(|part| batches.iter().any(|batch| batch.as_ptr() == part.as_ptr())).count(), 6);

        let mut stream = Bytes::from(parts.concat());
        assert_eq!(stream.len(), size_bytes);
        for id in 0..3 {
            let frame_bytes = stream.get_u32() as usize;
            let mut reader = Reader::new(stream.split_to(frame_bytes));
            assert_eq!(frame::read_response::<FetchRequest>(&mut reader, version), Ok((id, response.clone())));
        }
        assert!(stream.is_empty());
    }
}

#[test]
fn a_header_may_name_an_unknown_key_or_a_version_from_the_future() {
    let unknown = header(b"\xff\xf0\0\0\0\0\0\x07\xff\xff").unwrap();
    assert_eq!(unknown, RequestHeader { api_key: ApiKey(-16), version: 0, correlation_id: 7, client_id: None });
    assert_eq!(unknown.api_key.to_string(), "ApiKey(-16)");
    assert!(unknown.api_key.versions().is_empty());

    assert_eq!(header(b"\0\x12\0\x63\0\0\0\x07\0\x01c\xff").unwrap().version, 99);
    assert_eq!(header(b"\0\x12\0\x03\0\0\0\x07\0\x01c\xff"), Err(DecodeError::Truncated));
}

/// KIP-511.
#[test]
fn a_refusal_of_api_versions_is_read_as_version_zero() {
    let refusal = ApiVersionsResponse { error_code: ErrorCode::UNSUPPORTED_VERSION, ..Default::default() };
    let mut writer = Writer::default();
    frame::write_response::<ApiVersionsRequest>(&mut writer, 7, 0, &refusal);
    let mut reader = Reader::new(writer.into_bytes().slice(frame::SIZE_PREFIX_BYTES..));
    assert_eq!(frame::read_response::<ApiVersionsRequest>(&mut reader, 99), Ok((7, refusal)));
}
