//! What a broker goes on to do with logs that have opened. Any step may fail, but none may panic or hang.

use bobbin_protocol::batch::{BatchBuilder, Compression, Marker, ProducerRef};
use bobbin_protocol::{LeaderEpoch, Offset};
use bobbin_storage::{Compaction, Log, LogConfig, Preface, Retention, Store};

use super::node::{LOGS, Node, UPKEEP_INTERVAL};
use super::reading;

/// The bits of `choice` pick a change, and where in each log it falls.
pub fn run(node: &Node, store: &Store, choice: u8, preface: &Preface) {
    let logs: Vec<_> = (0..LOGS).filter_map(|index| node.open(store, index).ok()).collect();
    // A read that finds damage takes its log offline, and so would hide what the other steps make of it.
    let reads_first = choice & 8 == 0;
    for log in &logs {
        let (start, end) = (log.start_offset(), log.end_offset());
        let within = start + (end - start) / 4 * i64::from(choice / 16);
        if reads_first {
            node.sim.block_on(look_around(log, within));
        }
        append(log);
        node.settle(store, log);
        node.sim.block_on(change(log, choice % 8, within, preface));
        append(log);
    }
    node.sim.run_for(UPKEEP_INTERVAL * 2);
    logs.iter().for_each(|log| drop(node.sim.block_on(reading::everything(log))));
    _ = (store.usage(), store.stats());
    if choice.is_multiple_of(2) {
        node.sim.block_on(store.close());
    } else if let Ok(store) = node.start() {
        (0..LOGS).for_each(|index| drop(node.open(&store, index)));
    }
}

async fn look_around(log: &Log, offset: Offset) {
    _ = (log.epoch_end(LeaderEpoch(2)), log.epoch_at(offset), log.size_bytes(), log.last_stable_offset());
    _ = log.glance(offset).await;
    _ = log.offset_for_time(1004, log.end_offset()).await;
    _ = log.max_timestamp(offset).await;
    _ = log.preface().await;
    _ = reading::everything(log).await;
}

fn append(log: &Log) {
    let epoch = log.last_epoch().unwrap_or_default().max(LeaderEpoch(6));
    log.begin_epoch(epoch);
    let known = log.producers(|id, producer| (ProducerRef { id, epoch: producer.epoch }, producer.last_sequence()));
    for (producer, sequence) in known.into_iter().take(3).chain([(ProducerRef { id: 99, epoch: 0 }, -1)]) {
        let mut batch = BatchBuilder::new(Compression::None);
        batch.producer(producer.id, producer.epoch, sequence.wrapping_add(1)).push(2000, Some(b"a"), Some(b"new"), &[]);
        _ = log.append(&batch.finish(), epoch);
        _ = log.append(&Marker { producer, coordinator_epoch: 3, is_commit: false }.to_batch(2000), epoch);
    }
}

async fn change(log: &Log, choice: u8, offset: Offset, preface: &Preface) {
    let small = LogConfig { segment_bytes: 300, ..LogConfig::default() };
    let compaction = Some(Compaction { delete_retention_ms: 0, min_dirty_ratio: 0.0, ..Compaction::default() });
    match choice {
        0 | 1 => _ = log.truncate(offset).await,
        2 => log.set_config(LogConfig { compaction, ..LogConfig::default() }),
        3 => log.set_config(LogConfig { compaction, ..small }),
        4 => log.set_config(LogConfig { retention: Some(Retention { ms: 1000, bytes: 1000 }), ..small }),
        5 => _ = log.advance_start(offset).await,
        6 => _ = log.restart(preface).await,
        _ => log.set_config(LogConfig { compaction, is_replicated: true, ..small }),
    }
}
