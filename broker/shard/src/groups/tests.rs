//! Coordinators on a simulated node, with real logs.

use std::cell::Cell;
use std::net::Ipv4Addr;
use std::pin::pin;
use std::time::Duration;

use bobbin_cluster::{Growth, NewTopic, OFFSETS_TOPIC, TopicRef};
use bobbin_protocol::Str;
use bobbin_protocol::messages::join_group_request::JoinGroupRequestProtocol;
use bobbin_protocol::messages::offset_commit_request::{OffsetCommitRequestPartition, OffsetCommitRequestTopic};
use bobbin_protocol::messages::offset_fetch_request::OffsetFetchRequestGroup;
use bobbin_protocol::messages::{JoinGroupRequest, JoinGroupResponse, OffsetCommitRequest, SyncGroupRequest};
use bobbin_settings::BrokerSettings;
use bobbin_storage::env::Priority;
use bobbin_storage::sim::{Operation, Sim, SimDisk};
use futures_util::future::{self, FutureExt, join_all};

use super::*;
use crate::controller;
use crate::sim::SimNode;

const TOPIC: &str = "t";
const SESSION: Duration = Duration::from_secs(10);

struct World {
    sim: Sim,
    disk: SimDisk,
    node: SimNode,
    settings: BrokerSettings,
}

impl World {
    /// Two shards, and one topic.
    fn new(seed: u64, partitions: i32, overrides: &[(&str, &str)]) -> World {
        let pairs = [&[("log.dirs", "/data"), ("offsets.topic.num.partitions", "4")], overrides].concat();
        let settings = BrokerSettings::from_pairs(&pairs).unwrap();
        let sim = Sim::new(seed);
        let disk = sim.disk();
        let node = SimNode::start(&sim, &disk, settings.clone(), 2).unwrap();
        sim.block_on(controller::create_internal_topic(&node.shards[0], OFFSETS_TOPIC)).unwrap();
        let world = World { sim, disk, node, settings };
        world.create_topic(partitions);
        world
    }

    fn shard(&self) -> &Rc<Shard> {
        &self.node.shards[0]
    }

    fn create_topic(&self, partitions: i32) {
        let (assignments, configs) = Default::default();
        let topic = NewTopic {
            name: TOPIC.into(),
            partitions: Some(partitions),
            replication_factor: None,
            assignments,
            configs,
        };
        let mut created = self.sim.block_on(controller::create_topics(self.shard(), vec![topic], false)).unwrap();
        created.remove(0).1.unwrap();
    }

    fn lose_power(&mut self, shard_count: u16) {
        self.disk.power_loss();
        self.disk.heal();
        self.node = SimNode::start(&self.sim, &self.disk, self.settings.clone(), shard_count).unwrap();
    }

    fn offsets(&self, group: &'static str) -> Result<Vec<i64>, ErrorCode> {
        let request = OffsetFetchRequestGroup { group_id: group.into(), topics: None, ..Default::default() };
        let topics = self.sim.block_on(fetch_offsets(self.shard(), request, 9, false))?;
        Ok(topics.iter().flat_map(|topic| &topic.partitions).map(|partition| partition.committed_offset).collect())
    }

    fn partition_of(&self, group: &str) -> Rc<crate::Partition> {
        let route = hosting::route::<Coordinator>(self.shard(), group).unwrap();
        self.node.shards[route.shard.index()].partitions.at(route).unwrap()
    }

    fn state(&self) -> (Str, usize) {
        let group = self.sim.block_on(describe(self.shard(), "g".into())).unwrap().unwrap();
        (group.group_state, group.members.len())
    }
}

/// Commits `offset` for the topic's first `partitions`, and gives the first error.
async fn commit(shard: &Shard, group: &'static str, partitions: i32, offset: i64) -> Result<(), ErrorCode> {
    let partitions = (0..partitions).map(|partition_index| OffsetCommitRequestPartition {
        partition_index,
        committed_offset: offset,
        committed_metadata: Some("m".repeat(100).into()),
        ..Default::default()
    });
    let topic = OffsetCommitRequestTopic { name: TOPIC.into(), partitions: partitions.collect(), ..Default::default() };
    let request = OffsetCommitRequest { group_id: group.into(), topics: vec![topic], ..Default::default() };
    let response = commit_offsets(shard, request, 9).await;
    response.topics[0]
        .partitions
        .iter()
        .map(|partition| partition.error_code)
        .find(|code| code.is_error())
        .map_or(Ok(()), Err)
}

async fn join_anew(shard: &Shard) -> Result<JoinGroupResponse, ErrorCode> {
    let request = JoinGroupRequest {
        group_id: "g".into(),
        session_timeout_ms: SESSION.as_millis() as i32,
        rebalance_timeout_ms: 60_000,
        protocol_type: "consumer".into(),
        protocols: vec![JoinGroupRequestProtocol { name: "range".into(), ..Default::default() }],
        ..Default::default()
    };
    join(shard, request, 3, "client".into(), Ipv4Addr::LOCALHOST.into()).await
}

#[test]
fn an_acknowledged_offset_survives_power_loss_at_any_point() {
    const GROUPS: [&str; 4] = ["a", "b", "c", "d"];
    let mut total = 0;
    for seed in 0..20 {
        let mut world = World::new(seed, 1, &[]);
        let acknowledged = GROUPS.map(|_| Rc::new(Cell::new(0)));
        for (group, acknowledged) in GROUPS.into_iter().zip(acknowledged.clone()) {
            let shard = world.shard().clone();
            let committer = async move {
                while commit(&shard, group, 1, acknowledged.get() + 1).await.is_ok() {
                    acknowledged.set(acknowledged.get() + 1);
                }
            };
            world.shard().env.runtime.spawn(Priority::Foreground, Box::pin(committer));
        }
        world.sim.run_steps(100 + 37 * seed as usize);
        world.lose_power(1 + seed as u16 % 3);
        for (group, acknowledged) in GROUPS.into_iter().zip(acknowledged.map(|cell| cell.get())) {
            let kept = world.offsets(group).unwrap().pop().unwrap_or(0);
            assert!(kept == acknowledged || kept == acknowledged + 1, "seed {seed}: {kept} after {acknowledged}");
            total += acknowledged;
        }
    }
    assert!(total > 100, "only {total} commits were acknowledged");
}

#[test]
fn concurrent_commits_share_disk_writes() {
    let world = World::new(0, 1, &[]);
    let bytes_for = |commits| {
        let before = world.disk.bytes_written();
        let outcomes = world.sim.block_on(join_all((0..commits).map(|offset| commit(world.shard(), "g", 1, offset))));
        assert!(outcomes.iter().all(Result::is_ok));
        world.disk.bytes_written() - before
    };
    bytes_for(1);
    let (one, hundred) = (bytes_for(1), bytes_for(100));
    assert!(hundred < 25 * one, "{hundred} bytes for a hundred commits, {one} for one");
    assert_eq!(world.offsets("g"), Ok(vec![99]));
}

#[test]
fn a_commit_larger_than_a_batch_is_split_and_read_back_in_many_reads() {
    let mut world = World::new(0, 40, &[("message.max.bytes", "1000")]);
    for offset in 0..50 {
        assert_eq!(world.sim.block_on(commit(world.shard(), "g", 40, offset)), Ok(()));
    }
    let partition = world.partition_of("g");
    let (from, below) = (partition.log().start_offset(), partition.log().end_offset());
    let everything = bobbin_storage::ReadRequest { from, below, max_bytes: 20_000, at_least_one: true };
    let bytes = world.sim.block_on(partition.log().read(&everything)).unwrap().concat();
    let sizes = bobbin_protocol::batch::batches(&bytes).map(|batch| batch.unwrap().0.size_bytes);
    assert!((800..=1000).contains(&sizes.max().unwrap()));
    world.lose_power(2);
    assert_eq!(world.offsets("g"), Ok(vec![49; 40]));
}

#[test]
fn compressed_offsets_are_read_back() {
    let mut world = World::new(0, 3, &[("offsets.topic.compression.codec", "3")]);
    assert_eq!(world.sim.block_on(commit(world.shard(), "g", 3, 5)), Ok(()));
    world.lose_power(2);
    assert_eq!(world.offsets("g"), Ok(vec![5; 3]));
}

#[test]
fn an_offset_whose_write_failed_is_never_shown_and_parked_requests_are_released() {
    let mut world = World::new(0, 1, &[]);
    assert_eq!(world.sim.block_on(commit(world.shard(), "g", 1, 5)), Ok(()));
    world.disk.fail(|operation, _| matches!(operation, Operation::Write | Operation::Sync));
    let (committed, joined) =
        world.sim.block_on(future::join(commit(world.shard(), "g", 1, 6), join_anew(world.shard())));
    assert_eq!((committed, joined), (Err(ErrorCode::NOT_COORDINATOR), Err(ErrorCode::NOT_COORDINATOR)));
    for _ in 0..3 {
        assert_eq!(world.offsets("g"), Err(ErrorCode::NOT_COORDINATOR));
        world.sim.run_for(Duration::from_secs(20));
    }
    world.lose_power(2);
    assert!(matches!(world.offsets("g").unwrap()[..], [5 | 6]));
}

#[test]
fn a_topic_made_again_starts_without_offsets() {
    let mut world = World::new(0, 1, &[]);
    assert_eq!(world.sim.block_on(commit(world.shard(), "g", 1, 5)), Ok(()));
    world.sim.block_on(controller::delete_topics(world.shard(), vec![TopicRef::Name(TOPIC.into())])).unwrap();
    world.create_topic(1);
    assert_eq!(world.offsets("g"), Ok(vec![]));
    world.lose_power(2);
    assert_eq!(world.offsets("g"), Ok(vec![]));
}

#[test]
fn a_restored_member_expires_though_no_request_arrives() {
    let mut world = World::new(0, 1, &[]);
    let JoinGroupResponse { member_id, generation_id, .. } = world.sim.block_on(join_anew(world.shard())).unwrap();
    let request = SyncGroupRequest { group_id: "g".into(), member_id, generation_id, ..Default::default() };
    assert_eq!(world.sim.block_on(sync(world.shard(), request)).unwrap().error_code, ErrorCode::NONE);
    world.lose_power(3);
    assert_eq!(world.state(), ("Stable".into(), 1));
    world.lose_power(2);
    world.sim.run_for(2 * SESSION);
    assert_eq!(world.state(), ("Empty".into(), 0));
}

#[test]
fn a_join_whose_future_is_dropped_holds_nobody_up() {
    let world = World::new(0, 1, &[]);
    assert_eq!(world.offsets("g"), Ok(vec![]));
    for shard in &world.node.shards {
        assert!(join_anew(shard).now_or_never().is_none());
    }
    assert_eq!(world.sim.block_on(join_anew(world.shard())).unwrap().generation_id, 1);
    assert_eq!(world.state(), ("CompletingRebalance".into(), 3));
}

#[test]
fn a_coordinator_has_a_task_only_while_it_has_groups() {
    let world = World::new(0, 1, &[("offsets.retention.check.interval.ms", "1000")]);
    let tasks = || -> usize {
        let tasks_of = |shard: &Rc<Shard>| {
            shard.groups.hosts.by_partition.borrow().values().map(|host| Rc::strong_count(host) - 1).sum::<usize>()
        };
        world.node.shards.iter().map(tasks_of).sum()
    };
    world.sim.run_for(SESSION);
    assert_eq!(tasks(), 0);
    world.sim.block_on(join_anew(world.shard())).unwrap();
    world.sim.run_for(SESSION / 2);
    assert_eq!(tasks(), 1);
    world.sim.run_for(SESSION);
    assert_eq!(tasks(), 0);
}

#[test]
fn stopping_releases_parked_requests() {
    let world = World::new(0, 1, &[]);
    let stop_soon = async {
        world.shard().env.runtime.sleep(Duration::from_secs(1)).await;
        world.node.shards.iter().for_each(|shard| stop(shard));
    };
    let (joined, ()) = world.sim.block_on(future::join(join_anew(world.shard()), stop_soon));
    assert_eq!(joined, Err(ErrorCode::NOT_COORDINATOR));
}

#[test]
fn offsets_expire_across_a_restart_though_no_request_arrives_and_stay_gone() {
    let brief = [("offsets.retention.minutes", "1"), ("offsets.retention.check.interval.ms", "5000")];
    let mut world = World::new(0, 3, &brief);
    assert_eq!(world.sim.block_on(commit(world.shard(), "old", 3, 5)), Ok(()));
    world.sim.run_for(Duration::from_secs(40));
    assert_eq!(world.sim.block_on(commit(world.shard(), "new", 3, 6)), Ok(()));
    world.lose_power(3);
    world.sim.run_for(Duration::from_secs(30));
    // With the clock set back, only tombstones can keep the offsets away.
    world.sim.shift_wall_clock(-70_000);
    world.lose_power(2);
    assert_eq!((world.offsets("old"), world.offsets("new")), (Ok(vec![]), Ok(vec![6; 3])));
    assert_eq!(world.sim.block_on(list(world.shard())).unwrap().len(), 1);
}

#[test]
fn an_acknowledged_deletion_survives_power_loss() {
    for seed in 0..5 {
        let mut world = World::new(seed, 40, &[("message.max.bytes", "400")]);
        assert_eq!(world.sim.block_on(commit(world.shard(), "g", 40, 5)), Ok(()));
        assert_eq!(world.sim.block_on(delete(world.shard(), "g".into())), Ok(()));
        world.lose_power(2);
        assert_eq!(world.sim.block_on(describe(world.shard(), "g".into())).map(Result::ok), Ok(None));
    }
}

#[test]
fn groups_keep_their_offsets_when_the_offsets_topic_grows() {
    const GROUPS: [&str; 6] = ["a", "b", "c", "d", "e", "f"];
    let mut world = World::new(0, 1, &[]);
    for group in GROUPS {
        assert_eq!(world.sim.block_on(commit(world.shard(), group, 1, 5)), Ok(()));
    }
    for count in [7, 9] {
        let growth = vec![Growth { name: OFFSETS_TOPIC.into(), count, assignments: None }];
        let grown = world.sim.block_on(controller::create_partitions(world.shard(), growth, false));
        assert_eq!(grown, Ok(vec![(OFFSETS_TOPIC.into(), Ok(()))]));
        // The first start reads the records of the change, and the second a snapshot.
        for shard_count in [3, 2, 2] {
            assert_eq!(GROUPS.map(|group| world.offsets(group)), GROUPS.map(|_| Ok(vec![5])));
            world.lose_power(shard_count);
        }
        assert_eq!(world.shard().metadata.image().topic(OFFSETS_TOPIC).unwrap().partitions.len(), count as usize);
    }
}

const EAGER_CLEANER: &[(&str, &str)] = &[
    ("log.roll.ms", "50"),
    ("log.cleaner.backoff.ms", "20"),
    ("log.cleaner.min.cleanable.ratio", "0.01"),
    ("log.cleaner.delete.retention.ms", "100"),
    ("log.cleaner.dedupe.buffer.size", "1048576"),
];

#[test]
fn offsets_are_loaded_whole_from_a_log_that_is_being_compacted() {
    for seed in 0..4 {
        let mut world = World::new(seed, 10, EAGER_CLEANER);
        // These three names share a partition.
        assert_eq!(world.sim.block_on(commit(world.shard(), "c", 10, 77)), Ok(()));
        for offset in 0..12 {
            for group in ["g", "k"] {
                assert_eq!(world.sim.block_on(commit(world.shard(), group, 10, offset)), Ok(()));
                world.sim.run_for(Duration::from_millis(60));
            }
            assert_eq!(world.sim.block_on(delete(world.shard(), "k".into())), Ok(()));
            world.sim.run_steps(7 * offset as usize + seed as usize);
            world.lose_power(2);
            let loaded = ["c", "g", "k"].map(|group| world.offsets(group));
            assert_eq!(loaded, [Ok(vec![77; 10]), Ok(vec![offset; 10]), Ok(vec![])], "seed {seed}");
        }
        let size_bytes = world.partition_of("g").log().size_bytes();
        assert!(size_bytes < 20_000, "{size_bytes} bytes are left of about 45,000");
    }
}

#[test]
fn a_deleted_group_stays_gone_when_its_tombstones_are_cleaned_away_ahead_of_the_load() {
    let world = World::new(0, 10, &[EAGER_CLEANER, &[("log.cleaner.min.compaction.lag.ms", "2000")]].concat());
    let pause = || world.sim.run_for(Duration::from_millis(60));
    assert_eq!(world.sim.block_on(commit(world.shard(), "k", 10, 1)), Ok(()));
    // More than one read's worth lies between the offsets and their tombstones.
    world.sim.block_on(join_all((0..150).map(|offset| commit(world.shard(), "g", 10, offset))));
    pause();
    assert_eq!(world.sim.block_on(delete(world.shard(), "k".into())), Ok(()));
    pause();
    assert_eq!(world.sim.block_on(commit(world.shard(), "g", 1, 0)), Ok(()));

    let (partition, reads) = (world.partition_of("k"), Cell::new(0));
    let count_read = || {
        reads.set(reads.get() + 1);
        true
    };
    let mut load =
        pin!(hosting::load::replay::<bobbin_coordinator::Replay>(&*world.shard().env.runtime, &partition, count_read));
    while reads.get() < 2 {
        assert!(load.as_mut().now_or_never().is_none());
        world.sim.run_steps(1);
    }
    world.sim.run_for(Duration::from_secs(10));
    let (replay, _) = world.sim.block_on(load).unwrap();
    let now = bobbin_coordinator::Now { monotonic: Duration::ZERO, wall_clock_ms: 0 };
    let groups = replay.finish(Default::default(), now).list().reply;
    assert_eq!(groups.iter().map(|group| &*group.group_id).collect::<Vec<_>>(), ["g"]);
}
