//! The metadata log of a node alone, with nothing else of the node running.

use std::cell::{Cell, RefCell};
use std::path::Path;
use std::rc::Rc;
use std::sync::Arc;
use std::time::Duration;

use bobbin_cluster::{Command, Controller, Endpoint, Image, NewTopic, Node, TopicRef};
use bobbin_protocol::Str;
use bobbin_settings::BrokerSettings;
use bobbin_storage::env::{BLOCK_BYTES, Caching, Open, Written};
use bobbin_storage::sim::{Operation, Sim, SimDisk};

use super::super::error::Fault;
use super::super::*;
use crate::quorum::term::Deposed;
use crate::sim::SimNode;

const LOG: &str = "/metadata.log";

fn process(sim: &Sim, disk: &SimDisk, overrides: &[(&str, &str)]) -> SimNode {
    SimNode::new(sim, disk, BrokerSettings::from_pairs(&[&[("log.dirs", "/")], overrides].concat()).unwrap(), 1)
}

struct Leader {
    first: Rc<Shard>,
    term: Rc<Term>,
    controller: Controller,
}

impl Leader {
    async fn start(first: Rc<Shard>) -> Result<Leader, StartError> {
        start(&first).await?;
        let term = next_term(&first).await.unwrap();
        let mut controller = Controller::new(Image::clone(&term.image()));
        controller.found(&first.identity.cluster_id).unwrap();
        let endpoint =
            Endpoint { listener: "PLAINTEXT".into(), host: "here".into(), port: 9092, is_shard_aware: false };
        let node = Node { id: first.node, shard_count: 1, run_id: 1, endpoints: vec![endpoint], ..Node::default() };
        controller.register(node, false).unwrap();
        controller.unfence(first.node);
        Ok(Leader { first, term, controller })
    }

    fn decide(&mut self, command: Command) {
        let first = &self.first;
        self.controller.execute(first.node, command, &first.settings.current(), || first.env.runtime.random());
    }

    async fn commit(&mut self, command: Command) -> Result<(), Deposed> {
        self.decide(command);
        self.term.commit(self.controller.take_change()).await.map(drop)
    }
}

fn reopen(sim: &Sim, disk: &SimDisk) -> Result<Leader, StartError> {
    sim.block_on(Leader::start(process(sim, disk, &[]).shards[0].clone()))
}

/// A topic whose record takes `blocks` of the log, at little cost in a debug build.
fn create(name: &str, blocks: usize) -> Command {
    let padded = format!("{}1000", " ".repeat(blocks * BLOCK_BYTES));
    let configs = vec![("retention.ms".into(), Some(padded.into()))];
    let topic = NewTopic { name: Str::copy_from(name), configs, ..NewTopic::default() };
    Command::CreateTopics { topics: vec![topic], validate_only: false }
}

fn names(image: &Image) -> Vec<&str> {
    image.topics().map(|topic| &*topic.name).collect()
}

/// A disk with a log of three topics, the second of which spans several blocks.
fn disk_with_topics(sim: &Sim) -> SimDisk {
    let disk = sim.disk();
    let mut leader = reopen(sim, &disk).unwrap();
    for command in [create("a", 0), create("b", 2), create("c", 0)] {
        sim.block_on(leader.commit(command)).unwrap();
    }
    sim.block_on(stop(&leader.first));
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
async fn churn(first: Rc<Shard>, acknowledged: Rc<RefCell<Arc<Image>>>) {
    let mut leader = Leader::start(first).await.unwrap();
    loop {
        let image = leader.term.image();
        acknowledged.replace(image.clone());
        let oldest = image.topics().next().filter(|_| image.topics().len() > 2);
        leader.decide(Command::DeleteTopics(oldest.map(|topic| TopicRef::Id(topic.id)).into_iter().collect()));
        let blocks = [0, 0, 1, 3][leader.first.env.runtime.random() as usize % 4];
        leader.commit(create(&format!("t{:06}", image.version), blocks)).await.unwrap();
    }
}

/// Each change deletes at most the oldest topic and adds a newer one, and at most one can be unacknowledged.
fn assert_keeps(acknowledged: &Image, recovered: &Image, seed: u64) {
    let (before, after) = (names(acknowledged), names(recovered));
    let added: Vec<_> = after.iter().filter(|name| !before.contains(name)).collect();
    let lost: Vec<_> = before.iter().filter(|name| !after.contains(name)).collect();
    assert!(added.len() <= 1 && added.iter().all(|name| Some(*name) > before.last()), "seed {seed}: {after:?}");
    assert_eq!(lost.len(), added.len() * usize::from(before.len() > 2), "seed {seed}: {before:?} became {after:?}");
    assert!(recovered.version >= acknowledged.version, "seed {seed}");
    for (old, new) in acknowledged.topics().filter_map(|old| Some((old, recovered.topic(&old.name)?))) {
        assert_eq!(old, new, "seed {seed}");
    }
}

#[test]
fn power_loss_or_a_kill_at_any_point_loses_nothing_acknowledged() {
    let mut topics_seen = 0;
    for seed in 0..150 {
        let sim = Sim::new(seed);
        let (disk, acknowledged) = (sim.disk(), Rc::new(RefCell::default()));
        for _ in 0..4 {
            let node = process(&sim, &disk, &[]);
            let first = &node.shards[0];
            spawn(first, churn(first.clone(), acknowledged.clone()));
            sim.run_steps(first.env.runtime.random() as usize % 160);
            match first.env.runtime.random() % 3 {
                0 => node.process.kill(),
                _ => disk.power_loss(),
            }
        }
        let recovered = reopen(&sim, &disk).unwrap_or_else(|error| panic!("seed {seed}: {error}")).term.image();
        assert_keeps(&acknowledged.borrow(), &recovered, seed);
        topics_seen += acknowledged.borrow().topics().len();
    }
    assert!(topics_seen > 150, "most runs get as far as creating topics");
}

#[test]
fn power_loss_during_a_snapshot_leaves_the_old_log_or_the_new() {
    let mut shortened = 0;
    for seed in 0..30 {
        let sim = Sim::new(seed);
        let disk = disk_with_topics(&sim);
        let mut leader = reopen(&sim, &disk).unwrap();
        sim.block_on(leader.commit(create("bulky", 200))).unwrap();
        let bulky = TopicRef::Name("bulky".into());
        sim.block_on(leader.commit(Command::DeleteTopics(vec![bulky]))).unwrap();
        sim.block_on(leader.commit(create("d", 60))).unwrap();
        let (first, long_bytes) = (leader.first.clone(), disk.contents(LOG).len());
        spawn(&first, async move { leader.commit(Command::AllocateProducerIds).await.unwrap() });
        sim.run_steps(seed as usize);
        disk.power_loss();
        shortened += usize::from(disk.contents(LOG).len() < long_bytes / 2);
        assert_eq!(names(&reopen(&sim, &disk).unwrap().term.image()), ["a", "b", "c", "d"], "seed {seed}");
    }
    assert!((1..30).contains(&shortened), "both come about");
}

#[test]
fn the_log_stays_bounded_and_nothing_wakes_an_idle_node() {
    let sim = Sim::new(1);
    let disk = sim.disk();
    let mut leader = reopen(&sim, &disk).unwrap();
    for _ in 0..600 {
        sim.block_on(leader.commit(Command::AllocateProducerIds)).unwrap();
    }
    assert!(disk.contents(LOG).len() < 2 << 20);
    assert_eq!(disk.files(), [Path::new(LOG)]);
    sim.run_for(Duration::from_millis(1));
    assert!(!sim.run_steps(1));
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
            Ok(leader) => {
                assert_eq!(block, blocks - 1, "seed {seed}: only the last seal may go");
                assert_eq!(names(&leader.term.image()), ["a", "b", "c"]);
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
    assert_eq!(names(&reopen(&sim, &disk).unwrap().term.image()), ["a", "b", "c"]);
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
    let disk = disk_with_topics(&sim);
    let fault = |setting| sim.block_on(start(&process(&sim, &disk, &[setting]).shards[0])).unwrap_err().fault;
    assert!(matches!(fault(("node.id", "27")), Fault::Foreign(_)));
    assert!(matches!(fault(("cluster.id", "MkU3OEVBNTcwNTJENDM2Qg")), Fault::OtherCluster { .. }));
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
        assert_eq!(names(&reopen(&sim, &disk).unwrap().term.image()), ["a", "b", "c"]);
        if started {
            break;
        }
    }
}

#[test]
fn a_disk_that_fills_before_storage_has_opened_only_delays_a_change() {
    for spare_blocks in 0..6 {
        let sim = Sim::new(spare_blocks as u64);
        let disk = disk_with_topics(&sim);
        let mut leader = reopen(&sim, &disk).unwrap();
        disk.set_capacity((disk.contents(LOG).len() + spare_blocks * BLOCK_BYTES) as u64);
        let (first, term) = (leader.first.clone(), leader.term.clone());
        spawn(&first, async move { leader.commit(create("d", 4)).await.unwrap() });
        sim.run_for(Duration::from_secs(1));
        assert_eq!(names(&term.image()), ["a", "b", "c"]);
        disk.set_capacity(1 << 30);
        sim.run_for(Duration::from_secs(1));
        assert_eq!(names(&term.image()), ["a", "b", "c", "d"]);
        disk.power_loss();
        assert_eq!(names(&reopen(&sim, &disk).unwrap().term.image()), ["a", "b", "c", "d"]);
    }
}

#[test]
fn a_failed_write_or_sync_is_the_end() {
    for failing in [Operation::Write, Operation::Sync] {
        let sim = Sim::new(1);
        let disk = disk_with_topics(&sim);
        let mut leader = reopen(&sim, &disk).unwrap();
        disk.fail(move |operation, _| operation == failing);
        assert_eq!(sim.block_on(leader.commit(create("d", 0))), Err(Deposed));
        disk.heal();
        assert!(matches!(sim.block_on(next_term(&leader.first)), Err(Ended::Failed(_))));
        assert_eq!(names(&leader.term.image()), ["a", "b", "c"]);
        sim.block_on(stop(&leader.first));
    }
}
