use std::cell::Cell;
use std::collections::BTreeSet;
use std::path::Path;
use std::sync::Arc;
use std::time::Duration;

use bobbin_cluster::Image;
use bobbin_protocol::{NodeId, PartitionId};
use bobbin_storage::env::{BLOCK_BYTES, Caching, Env, Open, Written};
use bobbin_storage::sim::{Operation, Sim, SimDisk};
use futures_util::FutureExt;
use futures_util::future::join_all;

use super::error::Fault;
use super::*;
use crate::sim::SimNode;

const LOG: &str = "/metadata.log";

fn founding(shard_count: u16) -> Founding {
    let (dir, cluster_id) = ("/".into(), "cluster".into());
    Founding { dir, cluster_id, folder_id: Uuid([1; 16]), endpoints: Vec::new(), rack: None, shard_count }
}

async fn open(env: &Env) -> Result<Driver, StartError> {
    Driver::start(env, NodeId(1), founding(2), &["/".into()]).await
}

fn reopen(sim: &Sim, disk: &SimDisk) -> Result<Driver, StartError> {
    sim.block_on(open(&sim.process(disk).env()))
}

fn new_topic(name: &str, partitions: i32) -> NewTopic {
    NewTopic { name: Str::copy_from(name), partitions: Some(partitions), ..NewTopic::default() }
}

async fn create(driver: &mut Driver, env: &Env, topic: NewTopic) -> Result<(), Fault> {
    let defaults = TopicDefaults { partitions: 1, replication_factor: 1 };
    let results = driver.controller.create_topics(vec![topic], defaults, false, || env.runtime.random());
    assert!(results[0].1.is_ok());
    driver.commit().await.map(drop)
}

/// A topic whose record takes `blocks` of the log, at little cost in a debug build.
fn bulky_topic(name: &str, blocks: usize) -> NewTopic {
    let padded = format!("{}1000", " ".repeat(blocks * BLOCK_BYTES));
    NewTopic { configs: vec![("retention.ms".into(), Some(padded.into()))], ..new_topic(name, 2) }
}

fn names(image: &Image) -> Vec<&str> {
    image.topics().map(|topic| &*topic.name).collect()
}

/// A disk with a log of three topics, the second of which spans several blocks.
fn disk_with_topics(sim: &Sim) -> SimDisk {
    let disk = sim.disk();
    let env = sim.process(&disk).env();
    sim.block_on(async {
        let mut driver = open(&env).await.unwrap();
        for topic in [new_topic("a", 1), bulky_topic("b", 2), new_topic("c", 1)] {
            create(&mut driver, &env, topic).await.unwrap();
        }
    });
    disk
}

fn overwrite(sim: &Sim, disk: &SimDisk, path: &str, position: usize, bytes: Vec<u8>) {
    let env = sim.process(disk).env();
    sim.block_on(async {
        let file = env.disk.open(Path::new(path), Open::OrCreate, Caching::Buffered).await.unwrap();
        file.write_at(position as u64, vec![bytes.into()], Written::Durably).await.unwrap();
    });
}

/// Starts a node, then creates and deletes topics for ever, noting each image that a client could have seen.
async fn churn(env: Env, acknowledged: Rc<RefCell<Arc<Image>>>) {
    let mut driver = open(&env).await.unwrap();
    loop {
        acknowledged.replace(driver.image());
        driver.snapshot_if_due().await.unwrap();
        let image = driver.image();
        let oldest = image.topics().next().filter(|_| image.topics().len() > 2);
        driver.controller.delete_topics(oldest.map(|topic| TopicRef::Id(topic.id)).into_iter().collect());
        let blocks = [0, 0, 1, 3][env.runtime.random() as usize % 4];
        create(&mut driver, &env, bulky_topic(&format!("t{:06}", image.version), blocks)).await.unwrap();
    }
}

/// Each change deletes at most the oldest topic and adds a newer one, and at most one can be unacknowledged.
fn assert_keeps(acknowledged: &Image, recovered: &Image, seed: u64) {
    let (before, after) = (names(acknowledged), names(recovered));
    let added: Vec<_> = after.iter().filter(|name| !before.contains(name)).collect();
    let lost: Vec<_> = before.iter().filter(|name| !after.contains(name)).collect();
    assert!(added.len() <= 1 && added.iter().all(|name| Some(*name) > before.last()), "seed {seed}: {after:?}");
    assert_eq!(lost.len(), added.len() * usize::from(before.len() > 2), "seed {seed}: {before:?} became {after:?}");
    assert!(recovered.version > acknowledged.version, "seed {seed}");
    for (old, new) in acknowledged.topics().filter_map(|old| Some((old, recovered.topic(&old.name)?))) {
        assert_eq!((old.id, &old.configs), (new.id, &new.configs), "seed {seed}");
        assert!(new.partitions[0].leader_epoch > old.partitions[0].leader_epoch, "seed {seed}");
    }
}

#[test]
fn power_loss_or_a_kill_at_any_point_loses_nothing_acknowledged() {
    let mut topics_seen = 0;
    for seed in 0..150 {
        let sim = Sim::new(seed);
        let (disk, acknowledged) = (sim.disk(), Rc::new(RefCell::default()));
        for _ in 0..4 {
            let process = sim.process(&disk);
            let runtime = process.env().runtime;
            runtime.spawn(Priority::Foreground, Box::pin(churn(process.env(), acknowledged.clone())));
            sim.run_steps(runtime.random() as usize % 120);
            match runtime.random() % 3 {
                0 => process.kill(),
                _ => disk.power_loss(),
            }
        }
        let recovered = reopen(&sim, &disk).unwrap_or_else(|error| panic!("seed {seed}: {error}")).image();
        assert_keeps(&acknowledged.borrow(), &recovered, seed);
        topics_seen += acknowledged.borrow().topics().len();
    }
    assert!(topics_seen > 150, "most runs get as far as creating topics");
}

#[test]
fn power_loss_during_a_snapshot_leaves_the_old_log_or_the_new() {
    for seed in 0..30 {
        let sim = Sim::new(seed);
        let disk = disk_with_topics(&sim);
        let env = sim.process(&disk).env();
        let mut driver = sim.block_on(open(&env)).unwrap();
        for _ in 0..130 {
            driver.controller.allocate_producer_ids();
            sim.block_on(driver.commit()).unwrap();
        }
        let long_bytes = disk.contents(LOG).len();
        let snapshot = async move { driver.snapshot_if_due().await.unwrap() };
        env.runtime.spawn(Priority::Foreground, Box::pin(snapshot));
        if !sim.run_steps(seed as usize) {
            assert!(disk.contents(LOG).len() < long_bytes / 10, "a snapshot shortens the log");
        }
        disk.power_loss();
        let mut driver = reopen(&sim, &disk).unwrap();
        assert_eq!(names(&driver.image()), ["a", "b", "c"], "seed {seed}");
        assert_eq!(driver.controller.allocate_producer_ids().start, 130_000, "seed {seed}");
    }
}

#[test]
fn the_log_stays_bounded() {
    let sim = Sim::new(1);
    let disk = sim.disk();
    let mut driver = reopen(&sim, &disk).unwrap();
    for _ in 0..600 {
        driver.controller.allocate_producer_ids();
        sim.block_on(async { driver.commit().await.and(driver.snapshot_if_due().await) }).unwrap();
    }
    assert!(disk.contents(LOG).len() < 2 << 20);
    assert_eq!(disk.files(), [Path::new(LOG)]);
}

#[test]
fn a_flipped_bit_is_reported_unless_it_hit_nothing_that_was_acknowledged() {
    let blocks = disk_with_topics(&Sim::new(0)).contents(LOG).len() / BLOCK_BYTES;
    for seed in 0..blocks * 12 {
        let sim = Sim::new(seed as u64);
        let disk = disk_with_topics(&sim);
        let (block, random) = (seed % blocks, sim.process(&disk).env().runtime.random() as usize);
        let contents = disk.contents(LOG);
        let used_bytes = contents[block * BLOCK_BYTES..][..BLOCK_BYTES].iter().rposition(|byte| *byte != 0).unwrap();
        disk.flip_bit(LOG, (block * BLOCK_BYTES * 8 + random % (used_bytes * 8)) as u64);
        let damaged = disk.contents(LOG);
        match reopen(&sim, &disk) {
            Ok(driver) => {
                assert_eq!(block, blocks - 1, "seed {seed}: only the last seal may go");
                assert_eq!(names(&driver.image()), ["a", "b", "c"]);
            }
            Err(error) => {
                assert!(error.to_string().starts_with("metadata log \"/metadata.log\": damaged at byte"), "{error}");
                assert_eq!(disk.contents(LOG), damaged, "a damaged log is left as it is");
            }
        }
    }
}

#[test]
fn a_stale_copy_of_a_frame_in_the_tail_is_not_taken_for_damage() {
    let sim = Sim::new(1);
    let disk = disk_with_topics(&sim);
    let contents = disk.contents(LOG);
    overwrite(&sim, &disk, LOG, contents.len() + BLOCK_BYTES, contents);
    assert_eq!(names(&reopen(&sim, &disk).unwrap().image()), ["a", "b", "c"]);
}

#[test]
fn a_newer_format_is_refused() {
    let sim = Sim::new(1);
    let disk = disk_with_topics(&sim);
    let mut header = disk.contents(LOG)[..40].to_vec();
    header[8] = 2;
    header.extend(bobbin_protocol::batch::crc32c(&header).to_le_bytes());
    overwrite(&sim, &disk, LOG, 0, header);
    assert!(matches!(reopen(&sim, &disk).err().unwrap().fault, Fault::Version { version: 2 }));
}

#[test]
fn the_log_of_another_node_or_cluster_is_refused() {
    let sim = Sim::new(1);
    let env = sim.process(&disk_with_topics(&sim)).env();
    let fault = |node, founding| sim.block_on(Driver::start(&env, NodeId(node), founding, &[])).err().unwrap().fault;
    assert!(matches!(fault(2, founding(1)), Fault::Foreign(_)));
    assert!(matches!(fault(1, Founding { cluster_id: "other".into(), ..founding(1) }), Fault::OtherCluster(_)));
}

#[test]
fn records_without_a_metadata_log_stop_the_start() {
    let sim = Sim::new(1);
    let disk = sim.disk();
    sim.block_on(sim.process(&disk).env().disk.create_dir(Path::new("/orders-0"))).unwrap();
    overwrite(&sim, &disk, "/orders-0/00000000000000000000.log", 0, vec![1]);
    assert!(matches!(reopen(&sim, &disk).err().unwrap().fault, Fault::Missing { .. }));
    assert_eq!(disk.files().len(), 1);
}

#[test]
fn a_start_that_fails_at_any_disk_operation_leaves_the_log_usable() {
    for failing in 0.. {
        let sim = Sim::new(failing);
        let disk = disk_with_topics(&sim);
        let operations = Rc::new(Cell::new(0));
        let counted = operations.clone();
        disk.fail(move |_, _| counted.replace(counted.get() + 1) == failing);
        let started = reopen(&sim, &disk).is_ok();
        assert_eq!(started, operations.get() <= failing, "no failure is ignored");
        disk.heal();
        disk.power_loss();
        assert_eq!(names(&reopen(&sim, &disk).unwrap().image()), ["a", "b", "c"]);
        if started {
            break;
        }
    }
}

fn node(sim: &Sim, disk: &SimDisk, shard_count: u16) -> SimNode {
    let settings = [("log.dirs", "/data"), ("offsets.topic.num.partitions", "5")];
    SimNode::start(sim, disk, BrokerSettings::from_pairs(&settings).unwrap(), shard_count).unwrap()
}

fn assert_served(node: &SimNode, name: &str) {
    for shard in &node.shards {
        let image = shard.metadata.image();
        let topic = image.topic(name).unwrap();
        for (partition, index) in topic.partitions.iter().zip(0..) {
            let is_here = partition.replicas[0].shard == shard.id;
            assert_eq!(shard.partitions.get(PartitionId { topic: topic.id, index }).is_some(), is_here);
        }
    }
}

#[test]
fn a_topic_is_served_by_every_shard_when_its_creation_is_answered() {
    let sim = Sim::new(1);
    let disk = sim.disk();
    let first = node(&sim, &disk, 3);
    sim.block_on(create_topics(&first.shards[2], vec![new_topic("wide", 3000)], false)).unwrap();
    assert_served(&first, "wide");
    disk.power_loss();
    assert_served(&node(&sim, &disk, 2), "wide");
}

#[test]
fn a_change_outlives_its_caller() {
    let sim = Sim::new(1);
    let node = node(&sim, &sim.disk(), 2);
    for (shard, name) in node.shards.iter().zip(["near", "far"]) {
        assert!(create_topics(shard, vec![new_topic(name, 2)], false).now_or_never().is_none());
        sim.run_for(Duration::from_secs(1));
        assert_served(&node, name);
    }
}

#[test]
fn shards_that_race_to_create_an_internal_topic_all_find_it() {
    let sim = Sim::new(1);
    let node = node(&sim, &sim.disk(), 3);
    let results = sim.block_on(join_all(node.shards.iter().map(|shard| create_internal_topic(shard, OFFSETS_TOPIC))));
    assert_eq!(results, [Ok(()); 3]);
    let topic = node.shards[1].metadata.image().topic(OFFSETS_TOPIC).unwrap().clone();
    assert_eq!((topic.partitions.len(), &*topic.configs["cleanup.policy"]), (5, "compact"));
}

#[test]
fn producer_ids_are_unique_across_shards_and_power_losses() {
    let sim = Sim::new(1);
    let (disk, mut ids) = (sim.disk(), BTreeSet::new());
    for _ in 0..3 {
        let node = node(&sim, &disk, 2);
        for _ in 0..600 {
            let batch = sim.block_on(join_all(node.shards.iter().cycle().take(4).map(next_producer_id)));
            assert!(batch.into_iter().all(|id| ids.insert(id.unwrap())));
        }
        disk.power_loss();
    }
}

#[test]
fn a_failed_write_or_sync_stops_changes_for_good_and_publishes_nothing() {
    for failing in [Operation::Write, Operation::Sync] {
        let sim = Sim::new(1);
        let disk = sim.disk();
        let node = node(&sim, &disk, 2);
        let create = |name| sim.block_on(create_topics(&node.shards[1], vec![new_topic(name, 1)], false));
        create("before").unwrap();
        disk.fail(move |operation, _| operation == failing);
        assert_eq!(create("during").unwrap_err().code, ErrorCode::KAFKA_STORAGE_ERROR);
        disk.heal();
        assert!(create("after").unwrap_err().message.contains("metadata log failed"));
        assert_eq!(names(&node.shards[1].metadata.image()), ["before"]);
        sim.block_on(stop(&node.shards[0]));
    }
}

#[test]
fn changes_after_a_stop_are_refused() {
    let sim = Sim::new(1);
    let node = node(&sim, &sim.disk(), 2);
    sim.block_on(stop(&node.shards[0]));
    assert_eq!(sim.block_on(next_producer_id(&node.shards[1])), Err(ErrorCode::NOT_CONTROLLER));
}
