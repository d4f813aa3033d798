//! Lag on a simulated cluster, where time is exact.

use std::ops::Range;

use bobbin_cluster::{NewTopic, OFFSETS_TOPIC};
use bobbin_protocol::batch::{BatchBuilder, Compression, Marker, ProducerRef};
use bobbin_protocol::messages::OffsetCommitRequest;
use bobbin_protocol::messages::offset_commit_request::{OffsetCommitRequestPartition, OffsetCommitRequestTopic};
use bobbin_protocol::{ErrorCode, NodeId, Offset, ShardId, Str};
use bobbin_storage::sim::{Operation, Sim};
use futures_util::future::join_all;

use super::*;
use crate::sim::{Layout, SimCluster};
use crate::wire::Purpose;
use crate::{Partition, Route, controller, groups, replication};

const TOPIC: &str = "events";
const SECOND: Duration = Duration::from_secs(1);
const PRODUCER: ProducerRef = ProducerRef { id: 7, epoch: 0 };
const NODES: [NodeId; 2] = [NodeId(1), NodeId(2)];

/// Two nodes of two shards. Node 1 coordinates every group and leads the even partitions, and node 2 the odd ones.
struct Rig {
    sim: Sim,
    cluster: SimCluster,
}

impl Rig {
    fn new(partitions: i32) -> Rig {
        Rig::with(partitions, &[("log.retention.ms", "-1")])
    }

    fn with(partitions: i32, settings: &[(&str, &str)]) -> Rig {
        let sim = Sim::new(0);
        let layout = Layout { controllers: vec![1], brokers: vec![1, 2] };
        let rig = Rig { cluster: SimCluster::new(&sim, layout, 2, settings), sim };
        rig.cluster.start();
        for (name, count) in [(OFFSETS_TOPIC, 1), (TOPIC, partitions)] {
            let assignments = (0..count).map(|index| (index, vec![NodeId(1 + index % 2).into()])).collect();
            let topic = NewTopic { name: name.into(), assignments, ..NewTopic::default() };
            let created = rig.sim.block_on(controller::create_topics(&rig.shards(NODES[0])[0], vec![topic], false));
            created.unwrap().remove(0).1.unwrap();
        }
        rig.sim.run_for(SECOND);
        rig
    }

    fn shards(&self, node: NodeId) -> Vec<Rc<Shard>> {
        self.cluster.machine(node).serving().unwrap().shards.clone()
    }

    fn partition(&self, index: i32) -> Rc<Partition> {
        let shards = self.shards(NodeId(1 + index % 2));
        let route = Route::to_leader(shards[0].metadata.image().topic(TOPIC).unwrap(), index, shards[0].node).unwrap();
        shards[route.shard.index()].partitions.at(route).unwrap()
    }

    fn now_ms(&self) -> i64 {
        self.shards(NODES[0])[0].env.runtime.wall_clock_ms()
    }

    fn append(&self, index: i32, batch: &[u8]) {
        let partition = self.partition(index);
        self.sim.block_on(partition.committed(partition.append(batch).unwrap().end_offset)).unwrap();
    }

    /// One batch, written so many seconds ago.
    fn produce(&self, index: i32, records: usize, age_s: i64) {
        self.produce_with(BatchBuilder::new(Compression::None), index, records, self.now_ms() - age_s * 1000);
    }

    fn produce_with(&self, mut batch: BatchBuilder, index: i32, records: usize, timestamp: i64) {
        (0..records).for_each(|_| _ = batch.push(timestamp, Some(b"key"), Some(b"value"), &[]));
        self.append(index, &batch.finish());
    }

    /// A batch of one record for each sequence number, in partition 1.
    fn produce_in_transaction(&self, sequences: Range<i32>, age_s: i64) {
        for sequence in sequences {
            let mut batch = BatchBuilder::new(Compression::None);
            batch.in_transaction(Some(PRODUCER)).producer(PRODUCER.id, PRODUCER.epoch, sequence);
            self.produce_with(batch, 1, 1, self.now_ms() - age_s * 1000);
        }
    }

    fn end_transaction(&self, is_commit: bool) {
        self.append(1, &Marker { producer: PRODUCER, coordinator_epoch: 0, is_commit }.to_batch(self.now_ms()));
    }

    fn commit(&self, group: &str, offsets: impl IntoIterator<Item = (i32, i64)>) {
        let partitions = offsets.into_iter().map(|(partition_index, committed_offset)| OffsetCommitRequestPartition {
            partition_index,
            committed_offset,
            ..Default::default()
        });
        let topic =
            OffsetCommitRequestTopic { name: TOPIC.into(), partitions: partitions.collect(), ..Default::default() };
        let request =
            OffsetCommitRequest { group_id: Str::copy_from(group), topics: vec![topic], ..Default::default() };
        let response = self.sim.block_on(groups::commit_offsets(&self.shards(NODES[0])[0], request, 9));
        assert!(response.topics[0].partitions.iter().all(|it| it.error_code == ErrorCode::NONE));
    }

    fn scrape(&self, node: NodeId) -> Report {
        let reports = self.sim.block_on(join_all(self.shards(node).iter().map(report)));
        Report::merge(reports.iter().map(|report| &**report))
    }

    /// Each group's records and whole seconds, by a survey that starts now.
    fn lag(&self) -> Vec<(u64, u64)> {
        self.sim.run_for(REST_MIN);
        self.scrape(NODES[0]).topics.iter().map(|lag| (lag.records, lag.delay.as_secs())).collect()
    }

    /// Leaves node 2 with nothing in its cache.
    fn restart_second(&self) {
        let machine = self.cluster.machine(NODES[1]);
        machine.shut_down();
        while machine.running().is_some() {
            self.sim.run_for(Duration::from_millis(10));
        }
        self.cluster.start();
        self.sim.run_for(SECOND);
    }

    /// Counts node 2's reads of its disk from now on.
    fn count_reads(&self) -> Rc<Cell<usize>> {
        let reads = Rc::new(Cell::new(0));
        let counter = reads.clone();
        self.cluster.machine(NODES[1]).disk().fail(move |operation, _| {
            counter.update(|count| count + usize::from(operation == Operation::Read));
            false
        });
        reads
    }
}

#[test]
fn records_add_up_and_the_oldest_gives_the_delay_wherever_the_leader_is() {
    let rig = Rig::new(4);
    for index in 0..4 {
        rig.produce(index, 10, 900);
        rig.produce(index, 10, 100 * i64::from(index + 1));
    }
    for (index, group) in (0..).zip(["a", "b", "c", "d"]) {
        rig.commit(group, [(index, 13)]);
    }
    rig.commit("e", [(0, 10), (1, 19), (2, 20), (3, -1)]);
    assert_eq!(rig.lag(), [(7, 100), (7, 200), (7, 300), (7, 400), (11, 200)]);
    assert_eq!(rig.scrape(NODES[0]).states, [("Empty", 5)].into());
    assert!(rig.scrape(NODES[1]).topics.is_empty());
}

#[test]
fn the_delay_grows_only_while_a_record_waits() {
    let rig = Rig::new(2);
    rig.produce(1, 5, 3600);
    rig.commit("g", [(0, 0), (1, 5)]);
    assert_eq!(rig.lag(), [(0, 0)]);
    rig.produce(1, 1, 0);
    assert_eq!(rig.lag(), [(1, 0)]);
    rig.sim.run_for(5 * SECOND);
    assert_eq!(rig.lag(), [(1, 5)]);
    rig.commit("g", [(1, i64::MAX)]);
    assert_eq!(rig.lag(), [(0, 0)]);
}

#[test]
fn a_record_with_no_time_or_one_to_come_has_no_age() {
    let rig = Rig::new(2);
    rig.produce_with(BatchBuilder::new(Compression::None), 0, 1, -1);
    rig.produce_with(BatchBuilder::new(Compression::None), 1, 1, i64::MAX);
    rig.commit("g", [(0, 0), (1, 0)]);
    assert_eq!(rig.lag(), [(2, 0)]);
}

#[test]
fn records_that_were_removed_do_not_wait() {
    let rig = Rig::new(2);
    rig.produce(1, 10, 500);
    rig.produce(1, 10, 50);
    rig.commit("g", [(1, 2)]);
    for (start, lag) in [(15, (5, 50)), (20, (0, 0))] {
        rig.sim.block_on(rig.partition(1).log().advance_start(Offset(start))).unwrap();
        assert_eq!(rig.lag(), [lag]);
    }
}

#[test]
fn a_commit_in_a_gap_of_compaction_waits_for_the_next_record_that_is_left() {
    let rig = Rig::with(2, &[("log.cleanup.policy", "compact"), ("log.roll.ms", "1000")]);
    for age_s in [9000, 6000, 3000, 0] {
        rig.produce(1, 5, age_s);
        rig.sim.run_for(2 * SECOND);
    }
    // The cleaner's first delay, and then its pause between looks.
    rig.sim.run_for(50 * SECOND);
    for (committed, lag) in [(0, (20, 3)), (7, (13, 3)), (14, (6, 3)), (15, (5, 0))] {
        rig.commit("g", [(1, committed)]);
        assert_eq!(rig.lag().iter().map(|(records, seconds)| (*records, seconds / 1000)).collect::<Vec<_>>(), [lag]);
    }
}

#[test]
fn markers_and_aborted_records_alone_are_no_lag() {
    let rig = Rig::new(2);
    rig.produce_in_transaction(0..1, 900);
    rig.end_transaction(true);
    rig.commit("g", [(1, 1)]);
    assert_eq!(rig.lag(), [(0, 0)]);
    rig.produce_in_transaction(1..301, 600);
    assert_eq!(rig.lag(), [(301, 600)], "an open transaction's records may yet be read");
    rig.end_transaction(false);
    rig.lag();
    assert_eq!(rig.lag(), [(0, 0)], "it takes two surveys to pass so many batches");
    rig.restart_second();
    assert_eq!(rig.lag(), [(0, 0)]);
    rig.produce_in_transaction(301..302, 30);
    rig.end_transaction(true);
    assert_eq!(rig.lag(), [(304, 30)]);
}

#[test]
fn a_commit_that_stands_still_takes_the_disk_once_and_is_no_cache_miss() {
    let rig = Rig::new(2);
    (0..40).for_each(|batch| rig.produce(1, 200, 4000 - batch * 100));
    rig.commit("g", [(1, 30 * 200 + 1)]);
    rig.restart_second();
    let reads = rig.count_reads();
    rig.sim.run_for(SECOND);
    assert_eq!(reads.get(), 0);
    let (records, seconds) = rig.lag()[0];
    assert_eq!((records, seconds / 100), (1999, 10));
    assert!(reads.take() > 0);
    assert_eq!((rig.lag()[0].0, reads.get()), (1999, 0));
    let stats = rig.shards(NODES[1]).into_iter().map(|shard| shard.partitions.store().unwrap().stats());
    assert_eq!(stats.map(|stats| stats.cold_read_bytes + stats.cached_read_bytes).sum::<u64>(), 0);
}

#[test]
fn a_silent_leader_holds_up_no_scrape_and_its_partitions_are_unknown() {
    let rig = Rig::new(2);
    (0..2).for_each(|index| rig.produce(index, 3, 0));
    rig.commit("both", [(0, 0), (1, 0)]);
    rig.commit("far", [(1, 0)]);
    assert_eq!(rig.lag(), [(6, 0), (3, 0)]);
    rig.cluster.machine(NODES[1]).pause();
    for _ in 0..2 {
        let began = rig.sim.now();
        rig.lag();
        assert!(rig.sim.now() - began < REST_MIN + 2 * PATIENCE);
        rig.sim.run_for(4 * SECOND);
    }
    let report = rig.scrape(NODES[0]);
    assert_eq!((report.topics.len(), report.topics[0].records, report.unknown_partitions), (1, 3, 2));
    rig.cluster.machine(NODES[1]).resume();
    rig.sim.run_for(15 * SECOND);
    assert_eq!(rig.lag().iter().map(|lag| lag.0).collect::<Vec<_>>(), [6, 3]);
}

#[test]
fn a_disk_that_hangs_hides_only_the_commits_that_need_it_and_gets_no_more_reads() {
    let rig = Rig::new(2);
    (0..40).for_each(|_| rig.produce(1, 200, 0));
    rig.restart_second();
    rig.produce(1, 3, 0);
    rig.commit("cold", [(1, 0)]);
    rig.commit("warm", [(1, 8000)]);
    let (disk, reads) = (rig.cluster.machine(NODES[1]).disk(), rig.count_reads());
    disk.set_slowness(1_000_000);
    let scrape_later = || {
        rig.sim.run_for(4 * SECOND);
        rig.scrape(NODES[0])
    };
    scrape_later();
    for _ in 0..3 {
        let report = scrape_later();
        assert_eq!(report.topics.iter().map(|lag| lag.records).collect::<Vec<_>>(), [3]);
        assert_eq!(report.unknown_partitions, 1);
    }
    assert!(reads.get() <= 1, "{} reads", reads.get());
    disk.set_slowness(1);
    rig.sim.run_for(600 * SECOND);
    assert_eq!(rig.lag().iter().map(|lag| lag.0).collect::<Vec<_>>(), [8003, 3]);
}

#[test]
fn many_commits_are_each_counted_once_and_earn_a_longer_rest() {
    let rig = Rig::new(70);
    (0..70).for_each(|index| rig.produce(index, 1 + index as usize, 0));
    (0..32).for_each(|group| rig.commit(&format!("g{group}"), (0..70).map(|index| (index, 0))));
    assert_eq!(rig.lag().iter().map(|lag| lag.0).collect::<Vec<_>>(), [70 * 71 / 2; 32]);
    rig.sim.run_for(SECOND);
    assert!(rig.scrape(NODES[0]).age >= SECOND);
}

#[test]
fn a_question_for_a_shard_that_is_not_there_ends_the_channel() {
    let rig = Rig::new(2);
    let shard = rig.shards(NODES[0]).remove(0);
    let node = shard.metadata.image().node(NODES[1]).unwrap().clone();
    let channel = rig.sim.block_on(replication::connect(&shard, &node, Purpose::Lag { to: ShardId::FIRST })).unwrap();
    channel.send(&link::Asked { to: 2, questions: Vec::new() }, Vec::new());
    assert!(rig.sim.block_on(channel.recv::<Vec<Option<leader::Behind>>>()).is_err());
}
