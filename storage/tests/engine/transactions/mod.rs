//! Transactions in one log: what is stable, what a `read_committed` consumer sees, and what all that survives.

mod cleaning;
mod index;
mod state;

use std::ops::ControlFlow;
use std::time::Duration;

use bobbin_protocol::Offset;
use bobbin_protocol::batch::{self, BatchBuilder, Compression, Marker, ProducerRef};
use bobbin_storage::{Log, LogConfig, LogSpec, ReadRequest, Store};
use bytes::Bytes;

use crate::rig::{self, EPOCH, Rig, spec};

const A: ProducerRef = ProducerRef { id: 1, epoch: 0 };
const B: ProducerRef = ProducerRef { id: 2, epoch: 0 };

const BACKOFF: Duration = Duration::from_millis(100);

/// One record, which reads as `<key>=<value>`. A sequence of -1 is none.
fn record(producer: Option<ProducerRef>, sequence: i32, text: &str) -> Bytes {
    let (mut builder, (key, value)) = (BatchBuilder::new(Compression::None), text.split_once('=').unwrap());
    builder.in_transaction(producer).push(1000, Some(key.as_bytes()), Some(value.as_bytes()), &[]);
    producer.into_iter().for_each(|it| _ = builder.producer(it.id, it.epoch, sequence));
    builder.finish()
}

fn marker(producer: ProducerRef, coordinator_epoch: i32, is_commit: bool) -> Bytes {
    Marker { producer, coordinator_epoch, is_commit }.to_batch(1000)
}

fn texts(bytes: &[u8]) -> Vec<String> {
    let mut texts = Vec::new();
    for (_, batch) in batch::batches(bytes).map(Result::unwrap).filter(|(header, _)| !header.is_control()) {
        let visit = |record: batch::Record| {
            let [key, value] = [record.key, record.value].map(|part| String::from_utf8_lossy(part.unwrap()));
            texts.push(format!("{key}={value}"));
            ControlFlow::Continue(())
        };
        batch::for_each_record(batch, usize::MAX, visit).unwrap();
    }
    texts
}

/// All that a `read_committed` consumer gets, in fetches of `max_bytes`.
async fn consume(log: &Log, max_bytes: usize) -> Vec<String> {
    let (mut seen, mut from, below) = (Vec::new(), log.start_offset(), log.last_stable_offset());
    while from < below {
        let (bytes, aborted) = rig::fetch(log, ReadRequest { below, ..rig::request(from, max_bytes) }).await.unwrap();
        seen.extend(texts(&rig::visible(&bytes, &aborted)));
        from = rig::headers(&bytes).last().unwrap().last_offset() + 1;
    }
    seen
}

struct Case {
    rig: Rig,
    store: Store,
    log: Log,
    config: LogConfig,
}

impl Case {
    fn new(seed: u64, config: LogConfig) -> Case {
        let mut rig = Rig::new(seed);
        rig.config.cleaner.backoff = BACKOFF;
        let store = rig.start();
        let log = rig.open(&store, LogSpec { config, ..spec(0) });
        Case { rig, store, log, config }
    }

    fn restart(&mut self) {
        self.store = self.rig.start();
        self.log = self.open(0);
    }

    fn open(&self, index: i32) -> Log {
        self.rig.open(&self.store, LogSpec { config: self.config, ..spec(index) })
    }

    fn close(&self) {
        self.rig.sim.block_on(self.store.close());
    }

    fn put(&self, producer: impl Into<Option<ProducerRef>>, text: &str) {
        self.log.append(&record(producer.into(), -1, text), EPOCH).unwrap();
    }

    fn commit(&self, producer: ProducerRef) {
        self.log.append(&marker(producer, 0, true), EPOCH).unwrap();
    }

    fn abort(&self, producer: ProducerRef) {
        self.log.append(&marker(producer, 0, false), EPOCH).unwrap();
    }

    /// Makes all of `log` durable and committed.
    fn settle(&self, log: &Log) {
        self.rig.sim.block_on(rig::settled(&self.store, log)).unwrap();
        log.set_committed(log.end_offset());
    }

    fn truncate(&self, to: i64) {
        self.rig.sim.block_on(self.log.truncate(Offset(to))).unwrap();
    }

    /// What a consumer sees of `log`, which must not depend on the size of its fetches.
    fn seen_in(&self, log: &Log) -> Vec<String> {
        self.settle(log);
        let [by_batch, at_once] = [0, 1 << 20].map(|max_bytes| self.rig.sim.block_on(consume(log, max_bytes)));
        assert_eq!(by_batch, at_once);
        at_once
    }

    fn seen(&self) -> Vec<String> {
        self.seen_in(&self.log)
    }
}
