//! Appending to a log and fetching from its tail. The store is on the simulator, since valgrind cannot run io_uring.
//!
//! Neither operation waits, so no step of the simulator is measured.

use std::hint::black_box;
use std::path::PathBuf;

use bobbin_protocol::messages::fetch_request::FetchRequest;
use bobbin_protocol::messages::fetch_response::{FetchResponse, FetchableTopicResponse, PartitionData};
use bobbin_protocol::{LeaderEpoch, Offset, PartitionId, ShardId, TopicId, Uuid, Writer, frame};
use bobbin_storage::sim::Sim;
use bobbin_storage::{Log, LogConfig, LogSpec, ReadRequest, Store, StoreConfig, recover};
use bytes::Bytes;

use crate::wire::batch;
use crate::{Case, REPEATS};

const FETCH_VERSION: i16 = 18;
const TOPIC: Uuid = Uuid([1; 16]);

/// An empty log, with what keeps it alive.
struct Fixture {
    log: Log,
    _store: Store,
    _sim: Sim,
}

impl Fixture {
    fn new() -> Fixture {
        let sim = Sim::new(0);
        let env = sim.process(&sim.disk()).env();
        let (store, log) = sim.block_on(async {
            let config = StoreConfig::new(vec![PathBuf::from("/data")], ShardId::FIRST, 1);
            env.disk.create_dir(&config.dirs[0]).await.expect("a data folder");
            recover(&env, &config).await.expect("nothing to recover");
            let store = Store::open(env.clone(), config).await.expect("a store");
            let id = PartitionId { topic: TopicId(TOPIC), index: 0 };
            let spec = LogSpec { id, incarnation: 1, topic_name: "topic".into(), config: LogConfig::default() };
            let log = store.open_log(spec).await.expect("a log");
            (store, log)
        });
        Fixture { log, _store: store, _sim: sim }
    }

    fn append(&self, batches: &[Bytes]) {
        for batch in batches {
            assert!(!self.log.append(black_box(batch), LeaderEpoch(0)).expect("room for a batch").repeat);
        }
    }

    fn read(&self, from: Offset, below: Offset) -> Vec<Bytes> {
        let request = ReadRequest { from, below, max_bytes: 1 << 20, at_least_one: true };
        self.log.read_cached(black_box(&request)).expect("a batch in the tail cache")
    }
}

fn batches(records: usize) -> Vec<Bytes> {
    (0..REPEATS).map(|index| batch(records, index)).collect()
}

pub fn append(records: usize) -> Case {
    let (fixture, batches) = (Fixture::new(), batches(records));
    Box::new(move || fixture.append(&batches))
}

/// Follows the log a batch at a time, as a consumer that keeps up does, and encodes each reply.
pub fn fetch(records: usize) -> Case {
    let (fixture, batches) = (Fixture::new(), batches(records));
    fixture.append(&batches);
    let (mut writer, mut parts) = (Writer::default(), Vec::new());
    Box::new(move || {
        for (index, batch) in batches.iter().enumerate() {
            let (from, below) = (Offset((index * records) as i64), Offset(((index + 1) * records) as i64));
            let response = response(fixture.read(from, below), below);
            frame::write_response::<FetchRequest>(&mut writer, 1, FETCH_VERSION, &response);
            assert!(writer.len() > batch.len());
            writer.drain_into(&mut parts);
            black_box(&mut parts).clear();
        }
    })
}

fn response(records: Vec<Bytes>, end: Offset) -> FetchResponse {
    let partition = PartitionData { high_watermark: end.0, records: Some(records.into()), ..Default::default() };
    let topic = FetchableTopicResponse { topic_id: TOPIC, partitions: vec![partition], ..Default::default() };
    FetchResponse { responses: vec![topic], ..Default::default() }
}
