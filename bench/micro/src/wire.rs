//! Decoding a produce request, and validating its batch.

use std::hint::black_box;

use bobbin_protocol::batch::{self, BatchBuilder, Compression, Rules};
use bobbin_protocol::frame::{self, RequestHeader};
use bobbin_protocol::messages::produce_request::{PartitionProduceData, ProduceRequest, TopicProduceData};
use bobbin_protocol::{Message, Reader, Uuid, Writer};
use bytes::Bytes;

use crate::{Case, REPEATS};

const PRODUCE_VERSION: i16 = 13;
const NOW_MS: i64 = 1_700_000_000_000;

/// An idempotent producer's batch number `index`, with values of 100 bytes.
pub(crate) fn batch(records: usize, index: usize) -> Bytes {
    let mut builder = BatchBuilder::new(Compression::None);
    builder.producer(1, 0, (index * records) as i32);
    for _ in 0..records {
        builder.push(NOW_MS, None, Some(&[b'v'; 100]), &[]);
    }
    builder.finish()
}

pub fn decode(partitions: usize) -> Case {
    let partition = |index| PartitionProduceData { index: index as i32, records: Some(batch(1, 0).into()) };
    let partition_data = (0..partitions).map(partition).collect();
    let topic_data = vec![TopicProduceData { topic_id: Uuid([1; 16]), partition_data, ..Default::default() }];
    let request = ProduceRequest { transactional_id: None, acks: -1, timeout_ms: 30_000, topic_data };
    let mut writer = Writer::default();
    frame::write_request(&mut writer, 1, Some("producer-1"), PRODUCE_VERSION, &request);
    let frame = writer.into_bytes().slice(frame::SIZE_PREFIX_BYTES..);
    Box::new(move || {
        for _ in 0..REPEATS {
            let mut reader = Reader::new(black_box(frame.clone()));
            let header = RequestHeader::decode(&mut reader).expect("a header");
            let request = ProduceRequest::decode(&mut reader, header.version).expect("a request");
            assert_eq!(black_box(&request).topic_data[0].partition_data.len(), partitions);
        }
    })
}

pub fn validate(records: usize) -> Case {
    let (batch, rules) = (batch(records, 0), Rules::default());
    Box::new(move || {
        for _ in 0..REPEATS {
            let valid = batch::validate(black_box(batch.clone()), black_box(&rules), PRODUCE_VERSION, NOW_MS);
            assert_eq!(valid.expect("a valid batch").header.record_count as usize, records);
        }
    })
}
