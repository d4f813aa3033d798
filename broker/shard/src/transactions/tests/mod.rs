//! Transactions on whole clusters in the simulator.

mod client;
mod failing;
mod outcomes;
mod races;

use std::collections::BTreeSet;
use std::ops::ControlFlow;
use std::rc::Rc;
use std::time::Duration;

use bobbin_cluster::{NewTopic, OFFSETS_TOPIC, TRANSACTIONS_TOPIC};
use bobbin_protocol::batch::{self, Marker};
use bobbin_protocol::{ErrorCode, LeaderEpoch, NodeId, Offset, Str};
use bobbin_storage::sim::Sim;

use crate::fetch::{self, Found, Limits, Want};
use crate::sim::{Layout, SimCluster, SimMachine};
use crate::{Partition, Route, Shard, controller};
use client::Producer;

const TOPIC: &str = "events";
const ID: &str = "writer";
const CONTROLLER: i32 = 9;
const SECOND: Duration = Duration::from_secs(1);

/// Brokers 1 to 3, of two shards each, under a controller that no fault touches.
///
/// At first node 1 coordinates transactions and node 3 groups. Nodes 1, 2 and 3 lead partitions 0, 1 and 2.
struct Rig {
    sim: Sim,
    cluster: SimCluster,
}

/// Runs `test` once for each protocol, with a producer that has its id.
fn in_both_protocols(test: impl Fn(&Rig, Producer)) {
    coordinated_on(&[1, 2, 3], test);
}

/// The same, with these replicas of the coordinator's log.
fn coordinated_on(replicas: &[i32], test: impl Fn(&Rig, Producer)) {
    for is_v2 in [false, true] {
        let rig = Rig::with(is_v2.into(), replicas, &[]);
        test(&rig, rig.producer(ID, is_v2));
    }
}

impl Rig {
    fn new() -> Rig {
        Rig::with(0, &[1, 2, 3], &[])
    }

    fn with(seed: u64, coordinators: &[i32], settings: &[(&str, &str)]) -> Rig {
        let sim = Sim::new(seed);
        let layout = Layout { controllers: vec![CONTROLLER], brokers: vec![1, 2, 3] };
        let usual = [("replica.lag.time.max.ms", "8000"), ("log.retention.ms", "-1"), ("min.insync.replicas", "2")];
        let rig = Rig { cluster: SimCluster::new(&sim, layout, 2, &[&usual, settings].concat()), sim };
        rig.cluster.start();
        rig.create(TRANSACTIONS_TOPIC, &[coordinators]);
        rig.create(OFFSETS_TOPIC, &[&[3, 1, 2]]);
        rig.create(TOPIC, &[&[1, 2, 3], &[2, 3, 1], &[3, 1, 2]]);
        rig
    }

    fn create(&self, name: &'static str, replicas: &[&[i32]]) {
        let places = |nodes: &&[i32]| nodes.iter().map(|&node| NodeId(node).into()).collect();
        let assignments = (0..).zip(replicas.iter().map(places)).collect();
        let topic = NewTopic { name: name.into(), assignments, ..NewTopic::default() };
        self.run(controller::create_topics(&self.admin(), vec![topic], false)).unwrap().remove(0).1.unwrap();
        self.sim.run_for(SECOND / 2);
    }

    fn run<T>(&self, work: impl Future<Output = T>) -> T {
        self.sim.block_on(work)
    }

    async fn sleep(&self, time: Duration) {
        self.admin().env.runtime.sleep(time).await;
    }

    #[track_caller]
    fn until(&self, is_done: impl Fn() -> bool) {
        let began = self.sim.now();
        while !is_done() {
            assert!(self.sim.now() - began < 60 * SECOND, "it never came to that");
            self.sim.run_for(Duration::from_millis(10));
        }
    }

    fn machine(&self, node: NodeId) -> &SimMachine {
        self.cluster.machine(node)
    }

    fn admin(&self) -> Rc<Shard> {
        self.machine(NodeId(CONTROLLER)).serving().unwrap().shards[0].clone()
    }

    fn state(&self, topic: &str, index: i32) -> bobbin_cluster::Partition {
        self.admin().metadata.image().topic(topic).unwrap().partition(index).unwrap().clone()
    }

    /// The shard that leads a partition, by the controller's account and its own.
    fn leader(&self, topic: &str, index: i32) -> Option<(Rc<Shard>, Route)> {
        let node = self.machine(self.state(topic, index).leader?).serving()?;
        let route = Route::to_leader(node.shards[0].metadata.image().topic(topic)?, index, node.shards[0].node).ok()?;
        Some((node.shards[route.shard.index()].clone(), route))
    }

    fn partition(&self, topic: &str, index: i32) -> Rc<Partition> {
        let (shard, route) = self.leader(topic, index).unwrap();
        shard.partitions.at(route).unwrap()
    }

    fn transaction_state(&self) -> &'static str {
        let (shard, _) = self.leader(TRANSACTIONS_TOPIC, 0).unwrap();
        self.run(super::describe(&shard, ID.into())).unwrap().unwrap().state
    }

    /// Waits until the coordinator has written all markers.
    #[track_caller]
    fn until_ended(&self) {
        self.until(|| self.transaction_state().starts_with("Complete"));
    }

    /// Waits until every broker is back in every in-sync set.
    fn recover(&self) {
        self.cluster.network.heal();
        self.cluster.start();
        let image = || self.admin().metadata.image();
        self.until(|| {
            image().topics().flat_map(|topic| topic.partitions.iter()).all(|it| it.in_sync.len() == it.replicas.len())
        });
        self.sim.run_for(SECOND / 2);
    }

    /// A `read_committed` fetch, from the shard that does not own the partition.
    async fn fetch(&self, index: i32, offset: Offset, max_wait: Duration) -> Found {
        let (owner, route) = self.leader(TOPIC, index).unwrap();
        let shard = self.machine(owner.node).serving().unwrap().shards[1 - route.shard.index()].clone();
        let want = Want { route, offset, last_epoch: LeaderEpoch::UNKNOWN, max_bytes: 300 };
        let limits = Limits { max_bytes: 1 << 20, min_bytes: 1, max_wait, is_read_committed: true };
        fetch::read(&shard, &[want], limits).await.remove(0).unwrap()
    }

    /// What a `read_committed` consumer gets from a partition, a few batches at a time.
    fn committed(&self, index: i32) -> Vec<i32> {
        let (mut numbers, mut offset) = (Vec::new(), Offset(0));
        loop {
            let found = self.run(self.fetch(index, offset, Duration::ZERO));
            if found.records.is_empty() {
                return numbers;
            }
            let (mut announced, mut aborting) = (found.aborted, BTreeSet::new());
            for (header, batch) in batch::batches(&found.records.concat()).map(Result::unwrap) {
                offset = header.last_offset() + 1;
                aborting.extend(announced.extract_if(.., |it| it.first < offset).map(|it| it.producer_id));
                if Marker::parse(&header, batch).is_some() {
                    aborting.remove(&header.producer_id);
                } else if !aborting.contains(&header.producer_id) {
                    let visit = |record: batch::Record| {
                        numbers.push(i32::from_be_bytes(record.key.unwrap().try_into().unwrap()));
                        ControlFlow::Continue(())
                    };
                    batch::for_each_record(batch, usize::MAX, visit).unwrap();
                }
            }
        }
    }

    /// Every partition of the topic shows these, and none has a transaction open.
    #[track_caller]
    fn assert_settled(&self, numbers: &[i32]) {
        for index in 0..3 {
            assert_eq!(self.committed(index), numbers, "partition {index}");
            let partition = self.partition(TOPIC, index);
            assert_eq!(partition.last_stable_offset(), partition.log().end_offset(), "partition {index}");
        }
    }

    fn write_marker(&self, index: i32, marker: Marker, is_v2: bool) -> Result<(), ErrorCode> {
        let (shard, route) = self.leader(TOPIC, index).unwrap();
        self.run(super::write_marker(&shard, route, marker, is_v2))
    }
}

fn named(topic: &'static str, indexes: impl IntoIterator<Item = i32>) -> Vec<(Str, i32)> {
    indexes.into_iter().map(|index| (topic.into(), index)).collect()
}
