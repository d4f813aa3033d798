//! What a repair announces is what is lost, and the node serves all the rest.

use std::cell::Cell;
use std::collections::BTreeMap;
use std::path::{Path, PathBuf};
use std::time::Duration;

use bobbin_protocol::Offset;
use bobbin_protocol::batch::{self, BatchBuilder, Compression};
use bobbin_storage::env::{Caching, Open};
use bobbin_storage::inspect::{self, Doubt, Finding, Scope};
use bobbin_storage::{Compaction, LogSpec};
use fastrand::Rng;

use crate::rig::{Rig, batch, for_seeds, spec, spec_with_segments, timed_batch};

const LOGS: i32 = 3;

/// A log's batches, by base offset.
type Batches = BTreeMap<i64, Vec<u8>>;

struct Node {
    rig: Rig,
    stored: Vec<Batches>,
}

fn by_offset(bytes: &[u8]) -> Batches {
    let all = batch::batches(bytes).map(Result::unwrap).filter(|(header, _)| header.record_count > 0);
    all.map(|(header, bytes)| (header.base_offset.0, bytes.to_vec())).collect()
}

fn scope() -> Scope {
    Scope { dirs: vec!["/data".into()], logs: Some((0..LOGS).map(spec).collect()) }
}

impl Node {
    /// Two logs with closed segments, extents and rolls since their checkpoints, and one that only the journal has.
    fn new(seed: u64, is_crashed: bool) -> Node {
        let (mut rig, mut stored) = (Rig::new(seed), vec![Batches::new(); LOGS as usize]);
        rig.config.journal_bytes = 2 << 20;
        let first_run = [&[10, 9000, 10, 30_000, 50, 10][..], &[500, 20_000, 20_000, 10], &[]];
        let second_run = [&[10, 20_000, 10, 30_000, 500][..], &[10, 140_000, 10, 140_000, 70, 900], &[10, 3000, 2500]];
        for (run, sizes) in [first_run, second_run].into_iter().enumerate() {
            let store = rig.start();
            for (index, (sizes, stored)) in (0..).zip(sizes.iter().zip(&mut stored)) {
                let log = rig.open(&store, spec_with_segments(index, if index == 1 { 300_000 } else { 70_000 }));
                for &size in *sizes {
                    stored.extend(by_offset(&rig.produce(&store, &log, &timed_batch(index as u64 + 1, &[5, 6], size))));
                }
            }
            rig.pause();
            if run == 1 && !is_crashed {
                rig.sim.block_on(store.close());
            }
        }
        rig.process.kill();
        Node { rig, stored }
    }

    fn files(&self) -> Vec<(Vec<u8>, PathBuf)> {
        self.rig.disk.files().into_iter().map(|path| (self.rig.disk.contents(&path), path)).collect()
    }

    fn verify(&mut self) -> Vec<Finding> {
        let (env, before, mut findings) = (self.rig.new_process(), self.files(), Vec::new());
        self.rig.sim.block_on(inspect::verify(&env, &scope(), &mut |finding| findings.push(finding))).unwrap();
        assert!(self.files() == before, "verify changes nothing");
        findings
    }

    fn repair(&mut self) -> Vec<Finding> {
        let (env, mut findings) = (self.rig.new_process(), Vec::new());
        self.rig.sim.block_on(inspect::repair(&env, &scope(), &mut |finding| findings.push(finding))).unwrap();
        findings.retain(|finding| !matches!(finding, Finding::Kept { .. }));
        findings
    }

    /// Repairs the node, checks it against what was announced, and gives that.
    fn mend(&mut self) -> Vec<Finding> {
        let (announced, before) = (self.verify(), self.files());
        assert_eq!(self.repair(), announced);
        self.rig.disk.power_loss();
        self.check(&announced);
        self.check_kept(&announced, &before);
        announced
    }

    fn check_kept(&self, announced: &[Finding], before: &[(Vec<u8>, PathBuf)]) {
        let after = self.files();
        for (bytes, path) in before.iter().filter(|(_, path)| !path.ends_with("damaged")) {
            if announced.iter().any(|finding| matches!(finding, Finding::Damaged { file, .. } if file == path)) {
                let is_copy = |(kept, at): &(Vec<u8>, PathBuf)| kept == bytes && at.starts_with("/data/damaged");
                let was_kept = path.extension().is_some_and(|extension| extension == "kept");
                assert!(was_kept || after.iter().any(is_copy), "{path:?} is not kept");
            }
        }
    }

    fn check(&mut self, announced: &[Finding]) {
        assert_eq!(self.verify(), [], "after {announced:?}");
        let store = self.rig.start();
        self.rig.sim.block_on(store.remove_strays(|_, _| true));
        for (index, stored) in (0..).zip(&self.stored) {
            let log = self.rig.open(&store, spec(index));
            let (name, end) = (format!("topic-{index}"), log.end_offset());
            let is_lost = |offset: i64| {
                announced.iter().any(|finding| match finding {
                    Finding::Lost { partition, offsets } => *partition == name && offsets.contains(&Offset(offset)),
                    Finding::Unbounded(Doubt::End { partition, from }) => *partition == name && offset >= from.0,
                    Finding::Unbounded(Doubt::Journal { .. }) => offset >= end.0,
                    Finding::Unbounded(Doubt::Owner { .. }) => end == Offset(0),
                    _ => false,
                })
            };
            let left: Batches = stored.clone().into_iter().filter(|(offset, _)| !is_lost(*offset)).collect();
            let found = by_offset(&self.rig.read_all(&log).unwrap());
            assert_eq!(Vec::from_iter(found.keys()), Vec::from_iter(left.keys()), "{name} after {announced:?}");
            assert!(found == left, "{name} differs after {announced:?}");
            if !announced.iter().any(|finding| matches!(finding, Finding::Unbounded(_))) {
                assert!(stored.keys().all(|&offset| offset < end.0), "{name} would reuse offsets");
            }
            let added = self.rig.produce(&store, &log, &batch(0, 10));
            assert!(self.rig.read_all(&log).unwrap().ends_with(&added));
        }
        self.rig.pause();
        assert_eq!(self.verify(), []);
    }

    /// Flips a bit near something that is not padding, often in a header.
    fn flip_in(&self, suffix: &str, rng: &mut Rng) {
        let is_used = |path: &PathBuf| self.rig.disk.contents(path).iter().take(64).any(|&byte| byte != 0);
        let path = rng.choice(self.rig.files_ending(suffix).into_iter().filter(is_used).collect::<Vec<_>>()).unwrap();
        let contents = self.rig.disk.contents(&path);
        let is_batch = |at: &usize| contents.get(at + 12..at + 17) == Some(&[0, 0, 0, 3, 2]);
        let is_write = |at: &usize| contents.get(at + 4..at + 8) == Some(b"BBJW");
        let from = rng.usize(..contents.iter().rposition(|&byte| byte != 0).unwrap() + 1);
        let header = (0..from).rfind(|at| is_batch(at) || is_write(at)).filter(|_| rng.u8(..4) > 0);
        let span = if rng.bool() { 24 } else { 120 };
        let byte = header.map_or(from, |at| at + rng.usize(..span)).min(contents.len() - 1);
        self.rig.disk.flip_bit(&path, byte as u64 * 8 + rng.u64(..8));
    }

    /// Flips a bit in the records of a batch, in every file with this suffix that has it.
    fn spoil(&self, suffix: &str, index: usize, offset: i64) {
        let head = &self.stored[index][&offset][..61];
        for path in self.rig.files_ending(suffix) {
            if let Some(at) = self.rig.disk.contents(&path).windows(61).position(|bytes| bytes == head) {
                self.rig.disk.flip_bit(&path, (at as u64 + 70) * 8);
            }
        }
    }

    fn remove(&mut self, path: impl AsRef<Path>) {
        let disk = self.rig.new_process().disk;
        self.rig.sim.block_on(disk.remove_file(path.as_ref())).unwrap();
    }

    fn shorten(&mut self, path: impl AsRef<Path>, len: u64) {
        let disk = self.rig.new_process().disk;
        let file = self.rig.sim.block_on(disk.open(path.as_ref(), Open::Existing, Caching::Buffered)).unwrap();
        self.rig.sim.block_on(file.set_len(len)).unwrap();
        self.rig.sim.block_on(file.sync()).unwrap();
    }
}

fn lost(findings: &[Finding]) -> Vec<(&str, i64, i64)> {
    let ranges = findings.iter().filter_map(|finding| match finding {
        Finding::Lost { partition, offsets } => Some((&**partition, offsets.start.0, offsets.end.0)),
        _ => None,
    });
    ranges.collect()
}

fn has_doubt(findings: &[Finding]) -> bool {
    findings.iter().any(|finding| matches!(finding, Finding::Unbounded(_)))
}

fn flip_and_mend(suffix: &str, seeds: u64, judge: impl Fn(&[Finding])) {
    let reports = Cell::new(0);
    for_seeds(seeds, |seed| {
        let mut rng = Rng::with_seed(seed);
        let mut node = Node::new(seed, suffix == ".journal" || rng.bool());
        node.flip_in(suffix, &mut rng);
        if rng.bool() {
            // The operator learns of the damage from a start.
            drop(node.rig.try_start());
        }
        let announced = node.mend();
        reports.set(reports.get() + announced.len());
        judge(&announced);
    });
    assert!(reports.get() > 0);
}

#[test]
fn sound_node_is_clean_however_it_ended() {
    for is_crashed in [false, true] {
        assert_eq!(Node::new(0, is_crashed).mend(), []);
    }
}

#[test]
fn power_loss_in_the_middle_of_writing_is_no_damage() {
    for_seeds(20, |seed| {
        let (mut node, mut rng) = (Node::new(seed, false), Rng::with_seed(seed));
        let store = node.rig.start();
        let log = node.rig.open(&store, spec_with_segments(0, 400_000));
        for salt in 0..rng.u64(1..12) {
            let size = *rng.choice(&[10, 5000, 100_000, 300_000]).unwrap();
            log.append(&batch(salt, size), crate::rig::EPOCH).unwrap();
            node.rig.sim.run_steps(rng.usize(..60));
        }
        node.rig.disk.power_loss();
        assert_eq!(node.verify(), []);
    });
}

#[test]
fn flipped_bit_in_a_segment_costs_one_batch_at_most() {
    flip_and_mend(".log", 24, |announced| {
        assert!(lost(announced).iter().map(|(_, start, end)| end - start).sum::<i64>() <= 2, "{announced:?}");
    });
}

#[test]
fn flipped_bit_in_the_journal() {
    flip_and_mend(".journal", 24, |announced| assert!(lost(announced).len() <= 1, "{announced:?}"));
}

#[test]
fn flipped_bit_in_a_checkpoint_or_control_file_costs_no_record() {
    for suffix in [".checkpoint", ".control"] {
        flip_and_mend(suffix, 6, |announced| assert!(has_doubt(announced) && lost(announced).is_empty()));
    }
}

#[test]
fn damaged_last_batch_keeps_its_offsets() {
    for (suffix, is_crashed) in [(".log", false), (".journal", true)] {
        let mut node = Node::new(0, is_crashed);
        node.spoil(suffix, 2, 4);
        let announced = node.mend();
        assert_eq!((lost(&announced), has_doubt(&announced)), (vec![("topic-2", 4, 6)], false));
    }
}

#[test]
fn missing_or_short_segment_costs_the_batches_that_it_lacks() {
    let first = "/data/topic-0/00000000000000000000.log";
    let mut node = Node::new(0, true);
    node.remove(first);
    assert_eq!(lost(&node.mend()), [("topic-0", 0, 6)]);
    let mut node = Node::new(0, true);
    node.shorten(first, 1000);
    assert_eq!(lost(&node.mend()), [("topic-0", 2, 6)]);
}

#[test]
fn missing_segment_is_noticed_without_a_checkpoint() {
    let mut node = Node::new(0, false);
    let files = node.rig.disk.files().into_iter().filter(|path| path.starts_with("/data/topic-0"));
    let is_wanted =
        |path: &PathBuf| path.ends_with("00000000000000000006.log") || path.extension().unwrap() == "checkpoint";
    files.filter(is_wanted).for_each(|path| node.remove(path));
    assert!(matches!(lost(&node.mend())[..], [("topic-0", 6, _)]));
}

#[test]
fn any_one_file_can_be_missing() {
    for is_crashed in [false, true] {
        for path in Node::new(0, is_crashed).rig.disk.files() {
            let mut node = Node::new(0, is_crashed);
            node.remove(&path);
            node.mend();
        }
    }
}

#[test]
fn short_journal_file_is_a_loss_that_cannot_be_named() {
    let mut node = Node::new(0, true);
    node.shorten("/data/journal/0.0.journal", 8192);
    assert!(node.mend().contains(&Finding::Unbounded(Doubt::Journal { dir: "/data".into(), shard: 0 })));
}

#[test]
fn interrupted_repair_ends_as_a_whole_one_would() {
    for_seeds(24, |seed| {
        let (mut node, mut rng) = (Node::new(seed, true), Rng::with_seed(seed));
        node.spoil(".log", 0, 2);
        node.spoil(".journal", 2, 2);
        if rng.bool() {
            node.rig.disk.flip_bit("/data/journal.0.control", 80);
        }
        let (announced, before) = (node.verify(), node.files());
        assert_eq!(lost(&announced), [("topic-0", 2, 4), ("topic-2", 2, 4)]);
        for _ in 0..3 {
            let env = node.rig.new_process();
            let repair = async move { drop(inspect::repair(&env, &scope(), &mut drop).await) };
            node.rig.process.env().runtime.spawn(bobbin_storage::env::Priority::Foreground, Box::pin(repair));
            node.rig.sim.run_steps(rng.usize(..700));
            if rng.bool() {
                node.rig.disk.power_loss();
            }
        }
        node.repair();
        node.check(&announced);
        node.check_kept(&announced[..].iter().filter(|it| is_in_a_segment(it)).cloned().collect::<Vec<_>>(), &before);
    });
}

fn is_in_a_segment(finding: &Finding) -> bool {
    matches!(finding, Finding::Damaged { file, .. } if file.extension().is_some_and(|extension| extension == "log"))
}

fn compacted_node(seed: u64) -> Node {
    compacted_within(i64::MAX, seed)
}

fn compacted_within(max_lag_ms: i64, seed: u64) -> Node {
    let mut rig = Rig::new(seed);
    let store = rig.start();
    let mut spec: LogSpec = spec_with_segments(0, 2000);
    spec.config.compaction = Some(Compaction { min_dirty_ratio: 0.0, max_lag_ms, ..Compaction::default() });
    let log = rig.open(&store, spec);
    for number in 0..60_u8 {
        let key = [if number % 3 == 1 { number } else { 0 }];
        let mut builder = BatchBuilder::new(Compression::None);
        rig.produce(&store, &log, &builder.push(5, Some(&key), Some(&[number; 100]), &[]).finish());
    }
    rig.sim.run_for(Duration::from_secs(120));
    let stored = by_offset(&rig.read_all(&log).unwrap());
    assert!(stored.len() < 40);
    rig.process.kill();
    Node { rig, stored: vec![stored] }
}

#[test]
fn gaps_of_compaction_are_no_damage_and_need_no_checkpoint() {
    // The short lag rolls the idle log, so that its last file is a compacted one.
    for max_lag_ms in [i64::MAX, 1000] {
        assert_eq!(compacted_within(max_lag_ms, 0).mend(), []);
        let mut node = compacted_within(max_lag_ms, 0);
        node.remove(node.rig.files_ending(".checkpoint").remove(0));
        assert_eq!(lost(&node.mend()), []);
    }
}

#[test]
fn flipped_bit_in_a_compacted_segment() {
    for_seeds(40, |seed| {
        let mut node = compacted_node(seed);
        node.flip_in(".log", &mut Rng::with_seed(seed));
        if node.verify().iter().any(|finding| matches!(finding, Finding::Unbounded(Doubt::Place { .. }))) {
            node.repair();
            let store = node.rig.start();
            let found = by_offset(&node.rig.read_all(&node.rig.open(&store, spec(0))).unwrap());
            assert!(found.values().map(|batch| &batch[8..]).eq(node.stored[0].values().map(|batch| &batch[8..])));
        } else {
            node.mend();
        }
    });
}
