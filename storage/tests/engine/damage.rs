//! A flipped bit is reported or harmless. It is never served, and nothing acknowledged is cut in silence.

use std::cell::Cell;
use std::path::Path;
use std::time::Duration;

use bobbin_storage::env::{Caching, Open};
use bobbin_storage::{LogError, StoreError};
use fastrand::Rng;

use crate::rig::{Rig, batch, for_seeds, spec, spec_with_segments};

/// Two logs, each with checkpointed segments, an extent, and batches that only the journal has.
fn crashed_node(seed: u64) -> (Rig, [Vec<u8>; 2]) {
    let mut rig = Rig::new(seed);
    rig.config.journal_bytes = 2 << 20;
    let mut stored = [Vec::new(), Vec::new()];
    for sizes in [&[40_000, 10, 40_000, 10, 400_000, 10][..], &[10, 300_000, 10, 500, 5000]] {
        let store = rig.start();
        for (index, stored) in (0..).zip(&mut stored) {
            let log = rig.open(&store, spec_with_segments(index, 450_000));
            sizes.iter().for_each(|&size| stored.extend(rig.produce(&store, &log, &batch(size as u64, size))));
        }
        rig.pause();
    }
    rig.process.kill();
    (rig, stored)
}

/// Flips a bit near something that is not padding, often in a header.
fn flip_somewhere(rig: &Rig, path: &Path, rng: &mut Rng) {
    let contents = rig.disk.contents(path);
    let is_batch = |at: usize| contents.get(at + 12..at + 17) == Some(&[0, 0, 0, 3, 2]);
    let is_write = |at: usize| contents.get(at + 4..at + 8) == Some(b"BBJW");
    let used = contents.iter().rposition(|&byte| byte != 0).unwrap_or(0) + 1;
    let from = rng.usize(..used);
    let header = (from.saturating_sub(50_000)..from).rfind(|&at| is_batch(at) || is_write(at)).filter(|_| rng.bool());
    let byte = header.map_or(from, |at| at + rng.usize(..24));
    rig.disk.flip_bit(path, byte as u64 * 8 + rng.u64(..8));
}

/// The damage that a start and a read of everything report. They may not give wrong or too few bytes.
fn reported(rig: &mut Rig, stored: &[Vec<u8>; 2]) -> Vec<LogError> {
    let store = match rig.try_start() {
        Err(StoreError::Dir { cause, .. }) => return vec![cause.clone(), cause],
        started => started.unwrap(),
    };
    let check = |(index, stored): (i32, &Vec<u8>)| {
        let log = rig.sim.block_on(store.open_log(spec(index)))?;
        let found = rig.read_all(&log).inspect_err(|error| assert_eq!(log.failure().as_ref(), Some(error)))?;
        assert!(found == *stored, "log {index} differs");
        Ok(())
    };
    (0..).zip(stored).map(check).filter_map(Result::err).collect()
}

fn flip_in(suffix: &str, seeds: u64) -> usize {
    let reports = Cell::new(0);
    for_seeds(seeds, |seed| {
        let ((mut rig, stored), mut rng) = (crashed_node(seed), Rng::with_seed(seed));
        let is_used = |path: &&std::path::PathBuf| rig.disk.contents(path).iter().take(64).any(|&byte| byte != 0);
        let path = rng.choice(rig.files_ending(suffix).iter().filter(is_used).cloned().collect::<Vec<_>>()).unwrap();
        flip_somewhere(&rig, &path, &mut rng);
        let errors = reported(&mut rig, &stored);
        assert!(errors.iter().all(|error| matches!(error, LogError::Damaged { .. })), "{errors:?}");
        assert!(errors.len() <= 1 || path.to_string_lossy().starts_with("/data/journal"), "{errors:?}");
        assert_eq!(reported(&mut rig, &stored).len(), errors.len(), "a restart does not hide it");
        reports.set(reports.get() + errors.len());
    });
    reports.get()
}

#[test]
fn flipped_bit_in_the_journal() {
    assert!(flip_in(".journal", 40) + flip_in(".control", 2) > 0);
}

#[test]
fn flipped_bit_in_a_segment() {
    assert!(flip_in(".log", 30) > 0);
}

#[test]
fn flipped_bit_in_a_checkpoint() {
    assert!(flip_in(".checkpoint", 5) > 0);
}

#[test]
fn flipped_bit_in_an_index_is_harmless() {
    assert_eq!(flip_in(".seek", 8), 0);
}

#[test]
fn damaged_last_entry_takes_only_its_partition_offline_and_names_the_place() {
    let mut rig = Rig::new(0);
    let store = rig.start();
    let stored = [0, 1].map(|index| rig.produce(&store, &rig.open(&store, spec(index)), &batch(index as u64, 100)));
    rig.pause();
    rig.disk.power_loss();
    let path = Path::new("/data/journal/0.0.journal");
    let at = rig.disk.contents(path).windows(stored[1].len()).position(|bytes| bytes == stored[1]).unwrap() as u64;
    rig.disk.flip_bit(path, at * 8);
    let errors = reported(&mut rig, &stored);
    assert!(matches!(&errors[..], [LogError::Damaged { file, position, .. }] if file == path && *position == at));
    assert_eq!(rig.files_ending(".kept").len(), 1);
}

#[test]
fn missing_segment_or_checkpoint_is_damage_and_a_missing_index_is_not() {
    for (suffix, errors) in [(".log", 1), (".checkpoint", 1), (".seek", 0)] {
        let (mut rig, stored) = crashed_node(0);
        let env = rig.new_process();
        rig.sim.block_on(env.disk.remove_file(&rig.files_ending(suffix)[0])).unwrap();
        assert_eq!(reported(&mut rig, &stored).len(), errors, "{suffix}");
    }
}

#[test]
fn lost_or_shortened_journal_file_is_damage_and_nothing_is_removed() {
    let journal_files = crashed_node(0).0.files_ending(".journal");
    assert!(journal_files.len() > 1);
    let control = vec!["/data/journal.0.control".into()];
    let each = journal_files.iter().map(|path| vec![path.clone()]);
    for lost in each.chain([control, journal_files.clone(), Vec::new()]) {
        let (mut rig, stored) = crashed_node(0);
        let disk = rig.new_process().disk;
        lost.iter().for_each(|path| rig.sim.block_on(disk.remove_file(path)).unwrap());
        if lost == journal_files {
            rig.sim.block_on(disk.remove_file(Path::new("/data/journal/0.ballast"))).unwrap();
            rig.sim.block_on(disk.remove_dir(Path::new("/data/journal"))).unwrap();
        } else if lost.is_empty() {
            let file = rig.sim.block_on(disk.open(&journal_files[0], Open::Existing, Caching::Direct)).unwrap();
            rig.sim.block_on(file.set_len(4096)).unwrap();
        }
        let (before, blamed) = (rig.disk.files(), if lost.is_empty() { &journal_files } else { &lost });
        let errors = reported(&mut rig, &stored);
        assert!(matches!(&errors[..], [LogError::Damaged { file, .. }, _] if blamed.contains(file)), "{errors:?}");
        assert_eq!(rig.disk.files(), before);
    }
}

#[test]
fn journal_files_lost_after_a_clean_stop_are_not_missed() {
    let (mut rig, stored) = crashed_node(0);
    let store = rig.start();
    rig.sim.block_on(store.close());
    let disk = rig.new_process().disk;
    rig.files_ending(".journal").iter().for_each(|path| rig.sim.block_on(disk.remove_file(path)).unwrap());
    assert_eq!(reported(&mut rig, &stored), []);
}

#[test]
fn damage_to_a_write_that_checkpoints_cover_is_harmless() {
    let mut rig = Rig::new(0);
    let store = rig.start();
    let logs = [0, 1].map(|index| rig.open(&store, spec(index)));
    let mut stored = [Vec::new(), Vec::new()];
    // Log 0 has its checkpoint while log 1 still needs the writes from the second on, one of which is an extent.
    for (index, size, wait_s) in [(0, 10, 20), (1, 10, 0), (0, 300_000, 15), (1, 10, 1)] {
        stored[index].extend(rig.produce(&store, &logs[index], &batch(wait_s, size)));
        rig.sim.run_for(Duration::from_secs(wait_s));
    }
    rig.disk.power_loss();
    rig.disk.flip_bit("/data/journal/0.0.journal", 0);
    assert_eq!(reported(&mut rig, &stored), []);
}

#[test]
fn flipped_length_in_an_extent_is_refused_before_it_is_read() {
    let mut rig = Rig::new(0);
    let store = rig.start();
    let log = rig.open(&store, spec(0));
    for _ in 0..2 {
        (0..40).for_each(|n| drop(log.append(&batch(n, 10_000), crate::rig::EPOCH)));
        rig.pause();
    }
    rig.disk.power_loss();
    // The first checkpoint covers the first round. This adds 128 KiB to the length of the batch that follows.
    let position = 40 * batch(0, 10_000).len() as u64;
    rig.disk.flip_bit(&rig.files_ending(".log")[0], (position + 9) * 8 + 1);
    let store = rig.start();
    let error = rig.sim.block_on(store.open_log(spec(0))).err().unwrap();
    assert!(error.to_string().contains("length is impossible"), "{error}");
}
