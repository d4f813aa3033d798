//! A flipped bit is reported or harmless. It is never served, and nothing acknowledged is cut in silence.

use std::cell::Cell;
use std::path::Path;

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
        assert!(errors.len() <= 1 || path.starts_with("/data/journal"), "{errors:?}");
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
