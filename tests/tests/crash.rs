//! `kill -9` under load, with another shard count at each start: every acknowledged record is there once, in order.
//!
//! `BOBBIN_TEST_SEED` chooses other batches and other moments. A seed does not fix the threads' timing, so it makes a
//! failure likely again, not certain.

use std::collections::VecDeque;
use std::net::SocketAddr;
use std::sync::atomic::{AtomicUsize, Ordering};
use std::time::Duration;
use std::{env, thread};

use bobbin_client::{ClientError, Connection};
use bobbin_protocol::ErrorCode;
use bobbin_protocol::batch::{BatchBuilder, Compression};
use bobbin_protocol::messages::{InitProducerIdRequest, ProduceRequest};
use bobbin_tests::records::{PRODUCE_VERSION, consume_all, now_ms, produce_request};
use bobbin_tests::{Node, PATIENCE, TestTopic, wait_for};
use bytes::Bytes;
use fastrand::Rng;

const PRODUCERS: usize = 4;
/// Not a multiple of any shard count above 1, so that shards get uneven shares.
const PARTITIONS: usize = 5;
const KILLS: usize = 8;
/// The most for which a broker must recognize a retry.
const REQUESTS_IN_FLIGHT: usize = 5;
/// Kafka's smallest, so that kills meet rolls.
const SEGMENT_BYTES: usize = 1 << 20;
const INIT_PRODUCER_ID_VERSION: i16 = 4;

#[test]
fn acknowledged_records_survive_kills_in_fsync_mode() {
    survive_kills("fsync");
}

#[test]
fn acknowledged_records_survive_kills_in_page_cache_mode() {
    survive_kills("page-cache");
}

fn survive_kills(durability: &str) {
    let seed = env::var("BOBBIN_TEST_SEED").map_or(1, |seed| seed.parse().expect("BOBBIN_TEST_SEED is a number"));
    eprintln!("BOBBIN_TEST_SEED={seed}");
    let mut rng = Rng::with_seed(seed);
    let mut shards = 2;
    let mut node = Node::start(&[("log.durability", durability), ("num.shards", &shards.to_string())]);
    let topic = node.create_topic(PARTITIONS as i32, &[("segment.bytes", &SEGMENT_BYTES.to_string())]);
    let mut producers: Vec<_> = (0..PRODUCERS).map(|_| Producer::new(&node, &topic, rng.fork())).collect();
    let mut other_shard_count = |rng: &mut Rng| {
        shards = (shards + rng.usize(0..3)) % 4 + 1;
        eprintln!("starting with {shards} shards");
        shards.to_string()
    };

    for _ in 0..KILLS {
        kill_under_load(&mut node, &mut producers, &mut rng);
        if rng.bool() {
            node.begin_restart(&[("num.shards", &other_shard_count(&mut rng))]);
            thread::sleep(Duration::from_millis(rng.u64(..200)));
            node.kill();
        }
        node.restart(&[("num.shards", &other_shard_count(&mut rng))]);
    }

    for producer in &mut producers {
        producer.settle(&mut node.connect()).expect("the last retries");
    }
    check_logs(&node, &topic, &producers);
    node.terminate();
    node.restart(&[("num.shards", &other_shard_count(&mut rng))]);
    check_logs(&node, &topic, &producers);
}

/// The moment is counted in acknowledgements, so that a slow machine tests as much as a fast one.
fn kill_under_load(node: &mut Node, producers: &mut [Producer], rng: &mut Rng) {
    let (address, acknowledged) = (node.address(), &AtomicUsize::new(0));
    let moment = rng.usize(1..500);
    // Bounds the data if the killing thread is kept waiting for a CPU.
    let limit = moment + 500;
    thread::scope(|scope| {
        let threads: Vec<_> = producers
            .iter_mut()
            .map(|producer| scope.spawn(move || producer.run(address, acknowledged, limit)))
            .collect();
        wait_for("acknowledgements", || {
            let stopped = threads.iter().any(|thread| thread.is_finished());
            let due = acknowledged.load(Ordering::Relaxed) >= moment;
            assert!(due || !stopped, "a producer stopped before the kill");
            due.then_some(())
        });
        node.kill();
    });
}

/// Each log must be exactly the acknowledged batches, at the offsets that they were acknowledged with.
fn check_logs(node: &Node, topic: &TestTopic, producers: &[Producer]) {
    for partition in 0..PARTITIONS {
        let log = consume_all(&mut node.connect(), topic, partition as i32);
        let mut acknowledged = 0;
        for producer in producers {
            let sent = &producer.acknowledged[partition];
            assert!(sent.is_sorted_by(|a, b| a.offset < b.offset), "partition {partition} reordered a producer");
            for (sequence, &Acknowledged { offset, value_bytes }) in sent.iter().enumerate() {
                let found = log.get(offset as usize).filter(|record| record.offset == offset);
                let expected = value(producer.id, partition, sequence, value_bytes);
                assert!(
                    found.is_some_and(|record| record.value == Some(expected)),
                    "partition {partition} lacks record {sequence} of producer {} at offset {offset}",
                    producer.id
                );
            }
            acknowledged += sent.len();
        }
        assert_eq!(log.len(), acknowledged, "partition {partition} holds a record twice");
        let log_bytes: usize = log.iter().filter_map(|record| record.value.as_ref()).map(Vec::len).sum();
        assert!(log_bytes > SEGMENT_BYTES, "too little load: partition {partition} never rolled");
    }
}

/// About `value_bytes` long. It differs for every record, and can be made again to check it.
fn value(producer_id: i64, partition: usize, sequence: usize, value_bytes: usize) -> Vec<u8> {
    let name = format!("{producer_id}/{partition}/{sequence};");
    name.repeat(1 + value_bytes / name.len()).into_bytes()
}

struct Acknowledged {
    offset: i64,
    value_bytes: usize,
}

struct Batch {
    partition: usize,
    records: usize,
    value_bytes: usize,
    bytes: Bytes,
}

/// An idempotent producer that, like a real one, sends again whatever was not answered.
struct Producer {
    id: i64,
    epoch: i16,
    topic: TestTopic,
    rng: Rng,
    next_sequence: [usize; PARTITIONS],
    unanswered: VecDeque<Batch>,
    /// For each partition, in order of sequence.
    acknowledged: [Vec<Acknowledged>; PARTITIONS],
}

impl Producer {
    fn new(node: &Node, topic: &TestTopic, rng: Rng) -> Self {
        let request = InitProducerIdRequest { transactional_id: None, ..Default::default() };
        let granted = node.connect().call(&request, INIT_PRODUCER_ID_VERSION).expect("InitProducerId");
        assert_eq!(granted.error_code, ErrorCode::NONE);
        Self {
            id: granted.producer_id,
            epoch: granted.producer_epoch,
            topic: topic.clone(),
            rng,
            next_sequence: [0; PARTITIONS],
            unanswered: VecDeque::new(),
            acknowledged: Default::default(),
        }
    }

    /// Keeps the pipeline full until the broker dies, or all producers together have `limit` acknowledgements.
    fn run(&mut self, address: SocketAddr, acknowledged: &AtomicUsize, limit: usize) -> Result<(), ClientError> {
        let mut connection = Connection::connect_timeout(address, PATIENCE)?;
        self.resend(&mut connection)?;
        loop {
            while self.unanswered.len() < REQUESTS_IN_FLIGHT {
                let batch = self.next_batch();
                let request = self.request(&batch);
                self.unanswered.push_back(batch);
                connection.send(&request, PRODUCE_VERSION)?;
            }
            self.receive(&mut connection)?;
            if acknowledged.fetch_add(1, Ordering::Relaxed) >= limit {
                return Ok(());
            }
        }
    }

    /// Gets an answer for everything that was ever sent.
    fn settle(&mut self, connection: &mut Connection) -> Result<(), ClientError> {
        self.resend(connection)?;
        (0..self.unanswered.len()).try_for_each(|_| self.receive(connection))
    }

    fn resend(&self, connection: &mut Connection) -> Result<(), ClientError> {
        self.unanswered.iter().try_for_each(|batch| connection.send(&self.request(batch), PRODUCE_VERSION).map(drop))
    }

    fn request(&self, batch: &Batch) -> ProduceRequest {
        produce_request(&self.topic, batch.partition as i32, batch.bytes.clone())
    }

    fn receive(&mut self, connection: &mut Connection) -> Result<(), ClientError> {
        let response = connection.receive::<ProduceRequest>(PRODUCE_VERSION)?;
        let answer = &response.responses[0].partition_responses[0];
        let Batch { partition, records, value_bytes, .. } = self.unanswered.pop_front().expect("a batch in flight");
        assert_eq!(answer.error_code, ErrorCode::NONE, "partition {partition}: {:?}", answer.error_message);
        let offsets = (answer.base_offset..).take(records);
        self.acknowledged[partition].extend(offsets.map(|offset| Acknowledged { offset, value_bytes }));
        Ok(())
    }

    /// From a fraction of a disk block to a quarter of a segment.
    fn next_batch(&mut self) -> Batch {
        let (records, value_bytes) = match self.rng.u8(0..10) {
            0 => (self.rng.usize(1..=4), self.rng.usize(20_000..64_000)),
            1..=3 => (self.rng.usize(10..50), self.rng.usize(50..500)),
            _ => (self.rng.usize(1..=3), self.rng.usize(0..100)),
        };
        let partition = self.rng.usize(..PARTITIONS);
        let first = self.next_sequence[partition];
        self.next_sequence[partition] += records;
        let mut builder = BatchBuilder::new(Compression::None);
        builder.producer(self.id, self.epoch, first as i32);
        for sequence in first..first + records {
            builder.push(now_ms(), None, Some(&value(self.id, partition, sequence, value_bytes)), &[]);
        }
        Batch { partition, records, value_bytes, bytes: builder.finish() }
    }
}
