//! The data folder that the targets edit, made once by the engine itself.
//!
//! | log | has |
//! |---|---|
//! | 0 | idempotent producers, epochs, rolls, a seek index, a start within a segment, a truncation |
//! | 1 | committed, aborted and open transactions, and compacted segments |
//! | 2 | an extent over a roll |
//! | 3 | no folder: only the journal knows it |
//!
//! The journal also has the last entries of a deleted log and of a released one.

use std::cell::Cell;
use std::sync::LazyLock;
use std::time::Duration;

use bobbin_protocol::batch::{BatchBuilder, Compression, Marker, ProducerRef};
use bobbin_protocol::{LeaderEpoch, Offset};
use bobbin_storage::{Compaction, Log, LogConfig, Preface, Store};

use super::node::{LOGS, Node, UPKEEP_INTERVAL};
use super::reading::{self, Served};
use crate::disk::checksums;
use crate::disk::folder::{Folder, has_ending};

/// Where a folder keeps log 0's preface. The engine never looks there.
pub const PREFACE: &str = "/preface";

/// After a crash, after a clean stop, and after a recovery that found log 3 damaged.
pub static HISTORY: LazyLock<[Moment; 3]> = LazyLock::new(|| {
    let crashed = crashed();
    let (stopped, mut noted) = (restarted(&crashed, &crashed.folder), restarted(&crashed, &spoilt(&crashed.folder)));
    noted.served[3] = None;
    [crashed, stopped, noted]
});

pub struct Moment {
    pub folder: Folder,
    pub is_crashed: bool,
    /// What each log acknowledged, unless it is offline.
    pub served: Vec<Option<Served>>,
    pub preface_start: Offset,
}

struct Run<'a> {
    node: &'a Node,
    store: Store,
    logs: Vec<Log>,
    /// Gives each batch a length of its own, so that no edit can put one in the place of another.
    count: &'a Cell<usize>,
    epoch: Cell<i32>,
}

impl<'a> Run<'a> {
    fn start(node: &'a Node, count: &'a Cell<usize>, epoch: i32) -> Run<'a> {
        let store = node.start().unwrap();
        let logs: Vec<_> = (0..LOGS + 2).map(|index| node.open(&store, index).unwrap()).collect();
        for (log, segment_bytes) in logs.iter().zip([72_000, 700, 200_000]) {
            log.set_config(LogConfig { segment_bytes, ..LogConfig::default() });
        }
        Run { node, store, logs, count, epoch: epoch.into() }
    }

    fn append(&self, log: usize, batch: &[u8]) {
        assert!(!self.logs[log].append(batch, LeaderEpoch(self.epoch.get())).unwrap().repeat);
    }

    fn put(&self, log: usize, key: u8, value_bytes: usize, shape: impl FnOnce(&mut BatchBuilder)) {
        let number = self.count.replace(self.count.get() + 1);
        let mut builder = BatchBuilder::new(if key == b'z' { Compression::Lz4 } else { Compression::None });
        shape(&mut builder);
        builder.push(1000 + number as i64, Some(&[key]), Some(&vec![number as u8 | 0x80; value_bytes + number]), &[]);
        builder.push(990, Some(&[key + 1]), None, &[]);
        self.append(log, &builder.finish());
    }

    fn numbered(&self, id: i64, sequence: i32, value_bytes: usize) {
        self.put(0, b'a', value_bytes, |batch| _ = batch.producer(id, 0, sequence));
    }

    /// A letter is a record with that key. A digit chooses the producer, and `+` and `-` end its transaction.
    fn transact(&self, script: &str) {
        let mut producer = None;
        for letter in script.bytes() {
            match letter {
                b'0'..=b'9' => producer = (letter > b'0').then(|| ProducerRef { id: letter.into(), epoch: 1 }),
                b'+' | b'-' => {
                    let marker =
                        Marker { producer: producer.unwrap(), coordinator_epoch: 2, is_commit: letter == b'+' };
                    self.append(1, &marker.to_batch(1000));
                }
                key => self.put(1, key, 0, |batch| _ = batch.in_transaction(producer)),
            }
        }
    }

    fn settle(&self) {
        self.logs.iter().for_each(|log| self.node.settle(&self.store, log));
    }
}

/// Leaves its logs with checkpoints, and gives the preface.
fn first_run(run: &Run) -> Preface {
    let (sim, logs) = (&run.node.sim, &run.logs);
    for (number, value_bytes) in (0..).zip([10, 33_000, 20, 33_000, 30, 6000, 10, 20]) {
        run.epoch.set(1 + number / 3);
        run.numbered(i64::from(number % 2), number / 2 * 2, value_bytes);
    }
    run.transact("0acz1e2g1-2+0aa1k-0z");
    run.put(2, b'a', 10, |_| {});
    run.settle();
    logs[1].set_config(LogConfig { segment_bytes: 700, compaction: Some(Compaction::default()), ..Default::default() });
    sim.run_for(2 * UPKEEP_INTERVAL);
    assert!(run.store.stats().compactions > 0);
    logs[1].set_config(LogConfig { segment_bytes: 700, ..LogConfig::default() });
    run.transact("1a2c0e1-0mo2-1q+3s1u-");
    sim.block_on(logs[0].advance_start(Offset(1))).unwrap();
    sim.block_on(logs[0].truncate(Offset(14))).unwrap();
    let preface = sim.block_on(logs[0].preface()).unwrap();
    sim.block_on(run.store.close());
    preface
}

/// Leaves much that only the journal has.
fn second_run(run: &Run) {
    let (sim, logs) = (&run.node.sim, &run.logs);
    [0, 3, 4, 5].into_iter().for_each(|log| run.put(log, b'a', 10, |_| {}));
    run.transact("3c2a");
    run.settle();
    sim.block_on(logs[4].delete()).unwrap();
    sim.block_on(logs[5].release()).unwrap();
    (0..3).for_each(|_| run.put(2, b'a', 90_000, |_| {}));
    run.settle();
    run.epoch.set(5);
    run.numbered(7, 0, 5000);
    run.transact("3-0z2e1g+");
    run.settle();
    [2, 3].into_iter().for_each(|log| run.put(log, b'c', 10, |_| {}));
    run.settle();
    // Long enough for the closing write.
    sim.run_for(Duration::from_millis(300));
}

fn crashed() -> Moment {
    let (node, count) = (Node::new(0, &Folder::default()), Cell::new(0));
    let preface = first_run(&Run::start(&node, &count, 1));
    // Writes of the first run would only dilute the edits.
    let mut folder = Folder::read(&node.disk);
    folder.0.retain(|path, _| !has_ending(path, &[".journal"]));
    let node = Node::new(1, &folder);
    let run = Run::start(&node, &count, 4);
    second_run(&run);
    let mut folder = Folder::read(&node.disk);
    folder.add(PREFACE, preface.bytes);
    checksums::assert_known(&folder);
    let served = run.logs[..LOGS as usize].iter().map(|log| Some(node.sim.block_on(reading::everything(log)).unwrap()));
    Moment { folder, is_crashed: true, served: served.collect(), preface_start: preface.start }
}

fn restarted(earlier: &Moment, folder: &Folder) -> Moment {
    let node = Node::new(2, folder);
    let store = node.start().unwrap();
    (0..LOGS).for_each(|index| drop(node.open(&store, index)));
    node.sim.block_on(store.close());
    Moment { folder: Folder::read(&node.disk), is_crashed: false, served: earlier.served.clone(), ..*earlier }
}

/// With a flipped bit in the journal's last batch.
fn spoilt(folder: &Folder) -> Folder {
    let mut folder = folder.clone();
    let is_used = |path, batches: &[usize]| has_ending(path, &[".journal"]) && !batches.is_empty();
    let (path, file) = folder.0.iter().rfind(|(path, file)| is_used(path, &file.batches)).unwrap();
    let (path, mut bytes) = (path.clone(), file.bytes.to_vec());
    bytes[file.batches.last().unwrap() + 70] ^= 1;
    folder.add(path, bytes);
    folder
}
