//! Writes Produce requests into buffers that are used again and again.
//!
//! At full load a request has the same layout as the one that its buffer held before, so the values stay where they
//! are and only the stamps, keys and headers change.

use std::ops::ControlFlow;

use anyhow::Result;
use bobbin_protocol::batch::{self, BatchBuilder, BatchHeader, Compression, HEADER_BYTES};
use bobbin_protocol::messages::produce_request::{ProduceRequest, TopicProduceData};
use bobbin_protocol::{ApiKey, Writer, frame};

use super::clock::{MILLISECOND, Nanos};
use super::link::REQUEST_TIMEOUT;
use super::stamp::Stamp;
use super::values::{VARIETY_BYTES, Values};
use crate::admin::{CLIENT_ID, Topic};
use crate::workload::{Keys, Rate, Workload};

/// The length of OpenMessaging's keys.
const KEY_BYTES: usize = 10;
const CORRELATION_ID_AT: usize = 8;
const MAX_BUFFERS: usize = 1024;

/// What all requests of one producer to one broker share.
pub struct Envelope {
    /// The frame up to its list of partitions.
    head: Vec<u8>,
    flexible: bool,
    topic_partitions: u32,
    writer: u32,
    /// The id and epoch of an idempotent producer.
    identity: Option<(i64, i16)>,
}

impl Envelope {
    pub fn new(topic: &Topic, version: i16, acks: i16, writer: u32, identity: Option<(i64, i16)>) -> Envelope {
        let data = TopicProduceData { name: topic.name.clone(), topic_id: topic.id, partition_data: Vec::new() };
        let timeout_ms = (REQUEST_TIMEOUT / MILLISECOND) as i32;
        let request = ProduceRequest { transactional_id: None, acks, timeout_ms, topic_data: vec![data] };
        let mut encoded = Writer::default();
        frame::write_request(&mut encoded, 0, Some(CLIENT_ID), version, &request);
        let mut head = encoded.into_bytes().to_vec();
        let flexible = ApiKey::PRODUCE.is_flexible(version);
        // Off comes the empty list, and with it the topic's and the request's empty tags.
        head.truncate(head.len() - if flexible { 3 } else { 4 });
        Envelope { head, flexible, topic_partitions: topic.partitions.len() as u32, writer, identity }
    }
}

/// Where one record's parts are in a batch. A shorter batch is the start of a longer one.
#[derive(Clone, Copy)]
struct Place {
    key_at: usize,
    value_at: usize,
    end: usize,
}

#[derive(Clone, Default)]
struct Buffer {
    bytes: Vec<u8>,
    /// Where each batch of the last request started and ended.
    batches: Vec<(usize, usize)>,
}

pub struct Encoder {
    /// A batch of the greatest length.
    template: Vec<u8>,
    places: Vec<Place>,
    values: Values,
    keys: Keys,
    random: fastrand::Rng,
    keys_written: u32,
    keeps_values: bool,
    buffers: Vec<Buffer>,
    current: usize,
    position: usize,
    batches_written: usize,
}

impl Encoder {
    pub fn new(workload: &Workload) -> Result<Encoder> {
        let (template, places) = template(workload)?;
        let request_bytes = template.len() * workload.batches_per_request as usize;
        let keeps_values = workload.rate == Rate::Full;
        let buffers = if keeps_values { VARIETY_BYTES.div_ceil(request_bytes).min(MAX_BUFFERS) } else { 1 };
        Ok(Encoder {
            template,
            places,
            values: Values::new(&workload.payload, workload.record_bytes)?,
            keys: workload.keys,
            random: fastrand::Rng::new(),
            keys_written: 0,
            keeps_values,
            buffers: vec![Buffer::default(); buffers],
            current: 0,
            position: 0,
            batches_written: 0,
        })
    }

    /// Starts a request. Exactly `batches` calls of [`batch`](Self::batch) must follow.
    pub fn begin(&mut self, envelope: &Envelope, correlation_id: i32, batches: usize) {
        self.current = (self.current + 1) % self.buffers.len();
        (self.position, self.batches_written) = (0, 0);
        let head = self.claim(envelope.head.len());
        head.copy_from_slice(&envelope.head);
        head[CORRELATION_ID_AT..][..4].copy_from_slice(&correlation_id.to_be_bytes());
        self.put_length(batches, envelope.flexible);
    }

    /// `dues` yields a time for each of the `records`.
    pub fn batch(
        &mut self,
        envelope: &Envelope,
        partition: i32,
        first_sequence: u64,
        records: u32,
        now: Nanos,
        dues: impl Iterator<Item = Nanos>,
    ) {
        let size_bytes = self.places[records as usize - 1].end;
        self.claim(4).copy_from_slice(&partition.to_be_bytes());
        self.put_length(size_bytes, envelope.flexible);
        let span = (self.position, self.position + size_bytes);
        self.claim(size_bytes);
        self.lay_out(span, records as usize);
        if self.keys != Keys::None {
            self.write_keys(span.0, records as usize, partition as u32, envelope.topic_partitions);
        }
        let batch = &mut self.buffers[self.current].bytes[span.0..span.1];
        for ((place, due), sequence) in self.places.iter().zip(dues).zip(first_sequence..) {
            Stamp { due, sequence, writer: envelope.writer }.write(&mut batch[place.value_at..]);
        }
        header(envelope.identity, first_sequence, records, now).seal(batch);
        self.put_empty_tags(1, envelope.flexible);
    }

    /// The whole frame.
    pub fn finish(&mut self, envelope: &Envelope) -> &[u8] {
        self.put_empty_tags(2, envelope.flexible);
        let buffer = &mut self.buffers[self.current];
        buffer.batches.truncate(self.batches_written);
        let size_bytes = (self.position - frame::SIZE_PREFIX_BYTES) as u32;
        buffer.bytes[..frame::SIZE_PREFIX_BYTES].copy_from_slice(&size_bytes.to_be_bytes());
        &buffer.bytes[..self.position]
    }

    fn lay_out(&mut self, span: (usize, usize), records: usize) {
        let (buffer, index) = (&mut self.buffers[self.current], self.batches_written);
        self.batches_written += 1;
        match buffer.batches.get_mut(index) {
            Some(before) if *before == span && self.keeps_values => return,
            Some(before) => *before = span,
            None => buffer.batches.push(span),
        }
        let batch = &mut buffer.bytes[span.0..span.1];
        let mut done = HEADER_BYTES;
        for place in &self.places[..records] {
            let value = self.values.take();
            batch[done..place.value_at].copy_from_slice(&self.template[done..place.value_at]);
            done = place.value_at + value.len();
            batch[place.value_at..done].copy_from_slice(value);
        }
        batch[done..].copy_from_slice(&self.template[done..span.1 - span.0]);
    }

    /// Key number `k` belongs to partition `k` modulo the number of partitions.
    fn write_keys(&mut self, batch_at: usize, records: usize, partition: u32, partitions: u32) {
        let batch = &mut self.buffers[self.current].bytes[batch_at..];
        for place in &self.places[..records] {
            self.keys_written = self.keys_written.wrapping_add(1);
            let round = match self.keys {
                Keys::Random(keys) => self.random.u32(..(keys / partitions).max(1)),
                Keys::RoundRobin(keys) => self.keys_written / partitions % (keys / partitions).max(1),
                Keys::None => 0,
            };
            let mut number = round * partitions + partition;
            for digit in batch[place.key_at..][..KEY_BYTES].iter_mut().rev() {
                *digit = b'0' + (number % 10) as u8;
                number /= 10;
            }
        }
    }

    fn put_length(&mut self, length: usize, flexible: bool) {
        if !flexible {
            return self.claim(4).copy_from_slice(&(length as u32).to_be_bytes());
        }
        let mut rest = length + 1;
        while rest >= 0x80 {
            self.claim(1)[0] = rest as u8 | 0x80;
            rest >>= 7;
        }
        self.claim(1)[0] = rest as u8;
    }

    fn put_empty_tags(&mut self, count: usize, flexible: bool) {
        if flexible {
            self.claim(count).fill(0);
        }
    }

    #[inline]
    fn claim(&mut self, size_bytes: usize) -> &mut [u8] {
        let (bytes, start) = (&mut self.buffers[self.current].bytes, self.position);
        self.position += size_bytes;
        if bytes.len() < self.position {
            bytes.resize(self.position, 0);
        }
        &mut bytes[start..self.position]
    }
}

fn header(identity: Option<(i64, i16)>, first_sequence: u64, records: u32, now: Nanos) -> BatchHeader {
    let (producer_id, producer_epoch) = identity.unwrap_or((-1, -1));
    let timestamp = (now / MILLISECOND) as i64;
    BatchHeader {
        last_offset_delta: records as i32 - 1,
        base_timestamp: timestamp,
        max_timestamp: timestamp,
        producer_id,
        producer_epoch,
        base_sequence: if identity.is_some() { first_sequence as i32 & i32::MAX } else { -1 },
        record_count: records as i32,
        ..BatchHeader::default()
    }
}

fn template(workload: &Workload) -> Result<(Vec<u8>, Vec<Place>)> {
    let key = (workload.keys != Keys::None).then_some([0; KEY_BYTES].as_slice());
    let value = vec![0; workload.record_bytes];
    let mut builder = BatchBuilder::new(Compression::None);
    let ends: Vec<_> = (0..workload.records_per_batch).map(|_| builder.push(0, key, Some(&value), &[]).len()).collect();
    let template = builder.finish().to_vec();
    let position = |part: Option<&[u8]>| part.map_or(0, |part| part.as_ptr().addr() - template.as_ptr().addr());
    let mut places = Vec::new();
    batch::for_each_record(&template, 0, |record| {
        places.push(Place { key_at: position(record.key), value_at: position(record.value), end: ends[places.len()] });
        ControlFlow::Continue(())
    })?;
    Ok((template, places))
}

#[cfg(test)]
mod tests {
    use bobbin_protocol::frame::RequestHeader;
    use bobbin_protocol::{Message, Reader, Request, Uuid};
    use bytes::Bytes;

    use super::*;
    use crate::admin::Partition;

    fn decode(frame: &[u8], version: i16) -> Vec<(i32, Bytes)> {
        let mut reader = Reader::new(Bytes::copy_from_slice(frame));
        assert_eq!(reader.i32().unwrap() as usize, reader.remaining());
        assert_eq!(RequestHeader::decode(&mut reader).unwrap().correlation_id, 9);
        let mut request = ProduceRequest::decode(&mut reader, version).unwrap();
        assert_eq!(reader.remaining(), 0);
        let partitions = request.topic_data.remove(0).partition_data;
        partitions.into_iter().map(|data| (data.index, data.records.unwrap().into_bytes())).collect()
    }

    #[test]
    fn the_codec_reads_requests_of_every_version_as_their_shapes_change() {
        let partitions = vec![Partition { leader: String::new(), leader_epoch: 0, end_offset: 0 }; 3];
        let topic = Topic { name: "t".into(), id: Uuid([1; 16]), partitions };
        let workload = Workload { keys: Keys::Random(90), records_per_batch: 300, ..Workload::default() };
        let mut encoder = Encoder::new(&workload).unwrap();
        for version in ProduceRequest::VERSIONS {
            let envelope = Envelope::new(&topic, version, -1, 77, Some((5, 0)));
            for shape in [&[300, 1, 70][..], &[300, 1, 70], &[2], &[2, 1, 70], &[300, 2]] {
                encoder.begin(&envelope, 9, shape.len());
                for (&records, partition) in shape.iter().zip(0..) {
                    encoder.batch(&envelope, partition, 40, records, 0, 1_000..1_000 + u64::from(records));
                }
                let batches = decode(encoder.finish(&envelope), version);
                assert_eq!(batches.len(), shape.len());
                for ((partition, bytes), &records) in batches.iter().zip(shape) {
                    batch::verify_crc(bytes).unwrap();
                    let mut seen = 0;
                    let visited = batch::for_each_record(bytes, 0, |record| {
                        let stamp = Stamp { due: 1_000 + seen, sequence: 40 + seen, writer: 77 };
                        assert_eq!(Stamp::read(record.value.unwrap()), Some(stamp));
                        let key: i32 = str::from_utf8(record.key.unwrap()).unwrap().parse().unwrap();
                        assert!(key < 90 && key % 3 == *partition);
                        seen += 1;
                        ControlFlow::Continue(())
                    });
                    assert_eq!((visited, seen), (Ok(()), u64::from(records)));
                }
            }
        }
    }
}
