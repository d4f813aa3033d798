//! Whole clusters in the simulator, each put into one chosen situation.

mod acknowledging;
mod catching_up;
mod repairing;
mod replacing;

use std::ops::ControlFlow;
use std::rc::Rc;
use std::time::Duration;

use bobbin_cluster::{Alteration, Command, ConfigOwner, NewTopic, Place, Reassignment, Reply};
use bobbin_protocol::batch::{self, BatchBuilder, Compression};
use bobbin_protocol::{ErrorCode, NodeId, Offset, PartitionId, ShardId, Str};
use bobbin_settings::Edit;
use bobbin_storage::ReadRequest;
use bobbin_storage::sim::Sim;

use crate::produce::{self, Batch, Terms};
use crate::sim::{Layout, SimCluster, SimMachine};
use crate::{Partition, Route, Shard, controller};

const TOPIC: &str = "events";
const CONTROLLER: i32 = 9;
const SECOND: Duration = Duration::from_secs(1);
const ALL: Terms = Terms { version: 12, wait_for_all: true, timeout: Duration::from_secs(30) };
const ONE: Terms = Terms { wait_for_all: false, ..ALL };

/// Brokers 1 to 3, of two shards each, under a controller of its own that no fault touches.
struct Rig {
    sim: Sim,
    cluster: SimCluster,
}

/// Runs `test` from a few seeds, on a topic with a partition for each list of replicas.
fn scenario(replicas: &[&[i32]], configs: &[(&'static str, &'static str)], test: impl Fn(&Rig)) {
    scenario_in("/data", replicas, configs, test);
}

/// The same, with these `log.dirs`.
fn scenario_in(dirs: &str, replicas: &[&[i32]], configs: &[(&'static str, &'static str)], test: impl Fn(&Rig)) {
    for seed in 0..3 {
        let sim = Sim::new(seed);
        let layout = Layout { controllers: vec![CONTROLLER], brokers: vec![1, 2, 3] };
        let settings = [("replica.lag.time.max.ms", "3000"), ("log.retention.ms", "-1"), ("log.dirs", dirs)];
        let rig = Rig { cluster: SimCluster::new(&sim, layout, 2, &settings), sim };
        rig.cluster.start();
        let assignments = (0..).zip(replicas.iter().map(|nodes| places(nodes))).collect();
        let configs = configs.iter().map(|(key, value)| (Str::from(*key), Some(Str::from(*value)))).collect();
        let topic = NewTopic { name: TOPIC.into(), assignments, configs, ..NewTopic::default() };
        rig.sim.block_on(controller::create_topics(&rig.admin(), vec![topic], false)).unwrap().remove(0).1.unwrap();
        rig.sim.run_for(SECOND);
        test(&rig);
    }
}

fn places(nodes: &[i32]) -> Vec<Place> {
    nodes.iter().map(|&node| NodeId(node).into()).collect()
}

fn files_of_topic(rig: &Rig, node: i32) -> Vec<String> {
    let files = rig.machine(node).disk().files().into_iter().map(|path| path.to_string_lossy().into_owned());
    files.filter(|path| path.contains(TOPIC)).collect()
}

fn stop(rig: &Rig, node: i32) {
    rig.machine(node).shut_down();
    rig.until(|| rig.machine(node).running().is_none());
}

impl Rig {
    fn machine(&self, node: i32) -> &SimMachine {
        self.cluster.machine(NodeId(node))
    }

    fn admin(&self) -> Rc<Shard> {
        self.machine(CONTROLLER).serving().unwrap().shards[0].clone()
    }

    fn id(&self, index: i32) -> PartitionId {
        PartitionId { topic: self.admin().metadata.image().topic(TOPIC).unwrap().id, index }
    }

    fn state(&self, index: i32) -> bobbin_cluster::Partition {
        self.admin().metadata.image().partition(self.id(index)).unwrap().clone()
    }

    fn in_sync(&self, index: i32) -> Vec<i32> {
        let mut nodes: Vec<_> = self.state(index).in_sync.iter().map(|node| node.0).collect();
        nodes.sort_unstable();
        nodes
    }

    fn replica(&self, node: i32, index: i32) -> Option<Rc<Partition>> {
        self.machine(node).running()?.shards.iter().find_map(|shard| shard.partitions.get(self.id(index)))
    }

    fn end(&self, node: i32, index: i32) -> i64 {
        self.replica(node, index).map_or(-1, |replica| replica.log().end_offset().0)
    }

    fn total(&self, node: i32, figure: impl Fn(super::Totals) -> u64) -> u64 {
        self.machine(node).running().unwrap().shards.iter().map(|shard| figure(shard.replication.totals())).sum()
    }

    /// Gives how long it took, which is at most a minute.
    #[track_caller]
    fn until(&self, is_done: impl Fn() -> bool) -> Duration {
        let began = self.sim.now();
        while !is_done() {
            assert!(self.sim.now() - began < 60 * SECOND, "it never came to that: {:?}", self.state(0));
            self.sim.run_for(Duration::from_millis(10));
        }
        self.sim.now() - began
    }

    /// Waits until `node` leads by its own account.
    #[track_caller]
    fn until_led_by(&self, node: i32, index: i32) {
        self.until(|| self.replica(node, index).is_some_and(|replica| replica.is_leader()));
        self.sim.run_for(SECOND / 10);
    }

    /// Starts at once. The record's key is `number`, which is also its sequence number unless `producer` is negative.
    fn send(
        &self,
        (node, index): (i32, i32),
        (producer, number): (i64, i32),
        size_bytes: usize,
        terms: Terms,
    ) -> impl Future<Output = Result<i64, ErrorCode>> + use<> {
        let mut builder = BatchBuilder::new(Compression::None);
        if producer >= 0 {
            builder.producer(producer, 0, number);
        }
        builder.push(0, Some(&number.to_be_bytes()), Some(&vec![7; size_bytes]), &[]);
        let shards = &self.machine(node).running().unwrap().shards;
        let route = Route::to_leader(shards[0].metadata.image().topic(TOPIC).unwrap(), index, NodeId(node)).unwrap();
        let receipts = produce::start(
            &shards[route.shard.index()],
            [Batch { route, records: builder.finish() }].into(),
            terms,
            None,
        );
        async move { receipts.await.remove(0).stored.map(|stored| stored.base_offset.0).map_err(|error| error.code()) }
    }

    /// Has producer 1 write these numbers, each acknowledged before the next.
    fn fill(&self, place: (i32, i32), numbers: std::ops::Range<i32>, size_bytes: usize) {
        for number in numbers {
            self.sim.block_on(self.send(place, (1, number), size_bytes, ALL)).unwrap();
        }
    }

    /// The key of each record in a replica's log, committed or not.
    fn numbers(&self, node: i32, index: i32) -> Vec<i32> {
        let log = self.replica(node, index).unwrap().log().clone();
        let (mut numbers, mut from) = (Vec::new(), log.start_offset());
        while from < log.end_offset() {
            let request = ReadRequest { from, below: Offset(i64::MAX), max_bytes: 1 << 20, at_least_one: true };
            for (header, batch) in batch::batches(&self.sim.block_on(log.read(&request)).unwrap().concat()).flatten() {
                let visit = |record: batch::Record| {
                    numbers.push(i32::from_be_bytes(record.key.unwrap().try_into().unwrap()));
                    ControlFlow::Continue(())
                };
                batch::for_each_record(batch, usize::MAX, visit).unwrap();
                from = header.last_offset() + 1;
            }
        }
        numbers
    }

    fn isolate(&self, node: i32, from: &[i32]) {
        for &other in from {
            self.cluster.network.cut(NodeId(node), NodeId(other));
            self.cluster.network.cut(NodeId(other), NodeId(node));
        }
    }

    fn reassign(&self, index: i32, target: Vec<Place>) {
        let partitions = vec![(TOPIC.into(), vec![Reassignment { index, target: Some(target) }])];
        let command = Command::Reassign { partitions, allow_replication_factor_change: true };
        let reply = self.sim.block_on(controller::ask(&self.admin(), command, 10 * SECOND));
        assert_eq!(reply, Ok(Reply::Reassign(vec![(TOPIC.into(), vec![(index, Ok(()))])])));
    }

    fn configure(&self, owner: ConfigOwner, key: &'static str, edit: Edit) {
        let alteration = Alteration { owner, replaces_all: false, edits: vec![(key.into(), edit)] };
        self.sim.block_on(controller::alter_configs(&self.admin(), vec![alteration], false)).remove(0).unwrap();
    }

    fn other_shard(&self, node: i32, index: i32) -> Place {
        let shard = ShardId(1 - self.state(index).replica_on(NodeId(node)).unwrap().shard.0);
        Place { node: NodeId(node), shard: Some(shard) }
    }
}

#[test]
fn the_extent_of_batches_is_found_wherever_their_parts_end() {
    let batch = |offset| {
        let mut builder = BatchBuilder::new(Compression::None);
        builder.push(0, None, Some(b"value"), &[]);
        let mut batch = builder.finish().to_vec();
        batch::stamp(&mut batch, Offset(offset), Default::default());
        batch
    };
    let bytes = bytes::Bytes::from([batch(5), batch(9)].concat());
    for part_bytes in 1..=bytes.len() {
        let parts: Vec<_> = bytes.chunks(part_bytes).map(|part| bytes.slice_ref(part)).collect();
        assert_eq!(crate::batches::extent(&parts), Some((Offset(10), bytes.len() as u32)));
    }
    assert_eq!(crate::batches::extent(&[]), None);
}
