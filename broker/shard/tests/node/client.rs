//! What a connection would do, without the socket.

use std::ops::ControlFlow;
use std::rc::Rc;
use std::time::Duration;

use bobbin_cluster::NewTopic;
use bobbin_protocol::batch::{self, BatchBuilder, Compression};
use bobbin_protocol::{LeaderEpoch, Offset, Str};
use bobbin_settings::BrokerSettings;
use bobbin_shard::fetch::{self, Limits, Want};
use bobbin_shard::produce::{self, Batch, Terms};
use bobbin_shard::{PartitionError, Route, Shard, controller};
use bytes::Bytes;

pub const TOPIC: &str = "events";
const TERMS: Terms = Terms { version: 12, wait_for_all: true, timeout: Duration::from_secs(30) };

/// Without retention, since every record here has the timestamp 0.
pub fn settings(durability: &str) -> BrokerSettings {
    let pairs = [("log.dirs", "/data"), ("log.durability", durability), ("log.retention.ms", "-1")];
    BrokerSettings::from_pairs(&pairs).unwrap()
}

pub async fn create_topic(shard: &Rc<Shard>, partitions: i32, configs: &[(&'static str, &'static str)]) {
    let configs = configs.iter().map(|(key, value)| (Str::from(*key), Some(Str::from(*value)))).collect();
    let topic = NewTopic { name: TOPIC.into(), partitions: Some(partitions), configs, ..NewTopic::default() };
    controller::create_topics(shard, vec![topic], false).await.unwrap().remove(0).1.unwrap();
}

pub fn route(shard: &Shard, index: i32) -> Route {
    Route::to_leader(shard.metadata.image().topic(TOPIC).unwrap(), index, shard.node).unwrap()
}

/// One record from an idempotent producer. Its key is its sequence number.
pub fn numbered(producer: i64, sequence: i32, value_bytes: usize) -> Bytes {
    let mut builder = BatchBuilder::new(Compression::None);
    builder.producer(producer, 0, sequence);
    builder.push(0, Some(&sequence.to_be_bytes()), Some(&vec![7; value_bytes]), &[]);
    builder.finish()
}

/// Starts at once, as a pipelined request does.
pub fn send(
    shard: &Rc<Shard>,
    index: i32,
    records: Bytes,
) -> impl Future<Output = Result<Offset, PartitionError>> + use<> {
    let receipts = produce::start(shard, [Batch { route: route(shard, index), records }].into(), TERMS, None);
    async move { Ok(receipts.await.remove(0).stored?.base_offset) }
}

pub fn want(shard: &Shard, index: i32, offset: i64) -> Want {
    Want { route: route(shard, index), offset: Offset(offset), last_epoch: LeaderEpoch::UNKNOWN, max_bytes: 1 << 20 }
}

pub fn limits(min_bytes: usize, max_wait: Duration) -> Limits {
    Limits { max_bytes: 50 << 20, min_bytes, max_wait, is_read_committed: false }
}

/// The sequence number at each offset of a partition.
pub async fn read_all(shard: &Rc<Shard>, index: i32) -> Vec<i32> {
    let mut numbers = Vec::new();
    loop {
        let wants = [want(shard, index, numbers.len() as i64)];
        let found = fetch::read(shard, &wants, limits(1, Duration::ZERO)).await.remove(0).unwrap();
        if found.records.is_empty() {
            assert_eq!(found.high_watermark, Offset(numbers.len() as i64));
            return numbers;
        }
        for batch in batch::batches(&found.records.concat()) {
            let visit = |record: batch::Record| {
                assert_eq!(record.offset, Offset(numbers.len() as i64));
                numbers.push(i32::from_be_bytes(record.key.unwrap().try_into().unwrap()));
                ControlFlow::Continue(())
            };
            batch::for_each_record(batch.unwrap().1, usize::MAX, visit).unwrap();
        }
    }
}
