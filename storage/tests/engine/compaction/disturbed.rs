//! What may befall a log while a pass is under way.

use std::path::Path;
use std::time::Duration;

use bobbin_protocol::Offset;
use bobbin_storage::sim::Operation;
use bobbin_storage::{Compaction, LogConfig};

use super::{Case, EAGER, Entry, latest, values};
use crate::rig::for_seeds;

/// A small log, `steps` after its first pass has begun to read.
fn within_a_pass(seed: u64, rules: Compaction, steps: u64) -> Case {
    let mut case = Case::new(seed, 600);
    case.fill(10, 8, 20);
    case.compact(rules);
    let deadline = case.rig.sim.now() + Duration::from_secs(60);
    while case.store.stats().compaction_read_bytes == 0 {
        assert!(case.rig.sim.run_steps(1) && case.rig.sim.now() < deadline);
    }
    case.rig.sim.run_steps(steps as usize);
    case
}

#[test]
fn a_crash_at_any_step_of_a_pass_loses_nothing() {
    for steps in 0.. {
        let mut case = within_a_pass(steps % 3, Compaction { delete_retention_ms: 0, ..EAGER }, steps);
        let was_over = case.store.stats().compactions > 0;
        if steps % 4 > 0 {
            case.rig.disk.power_loss();
        }
        case.restart();
        case.check();
        case.clean_all();
        assert_eq!(case.stored(), values(&case.written), "after {steps} steps");
        case.check_files();
        if was_over {
            break;
        }
    }
}

#[test]
fn appends_reads_truncations_and_crashes_may_come_during_passes() {
    for_seeds(12, |seed| {
        let mut case = Case::new(seed, 1500);
        case.limit_map([200, 1 << 20][seed as usize % 2]);
        case.compact(Compaction { delete_retention_ms: 150, ..EAGER });
        for _ in 0..40 {
            case.fill(4, 15, 30);
            case.rig.sim.run_steps(case.rng.usize(..200));
            match case.rng.u8(..10) {
                0 => {
                    case.rig.disk.power_loss();
                    case.restart();
                }
                1 => truncate_somewhere(&mut case),
                _ => {}
            }
            // A slow reader may rightly miss a tombstone, so this one is given only the order to check.
            let stored = case.stored();
            assert!(stored.is_sorted_by(|a, b| a.offset < b.offset));
            assert!(values(&case.written).iter().all(|entry| stored.contains(entry)));
        }
        case.clean_all();
        assert_eq!(case.stored(), values(&case.written));
        case.check_files();
    });
}

/// What the lost records had replaced may be gone too, so the model starts again from the log.
fn truncate_somewhere(case: &mut Case) {
    let to = Offset(case.rng.i64(0..case.log.end_offset().0));
    case.rig.sim.block_on(case.log.truncate(to)).unwrap();
    let stored = case.stored();
    assert!(case.log.end_offset() <= to && stored.iter().all(|entry| case.written.contains(entry)));
    case.written = stored;
}

#[test]
fn moving_the_start_or_deleting_the_log_may_come_at_any_step() {
    for steps in (0..240).step_by(3) {
        let mut case = within_a_pass(steps, EAGER, steps);
        if steps % 2 == 0 {
            case.rig.sim.block_on(case.log.delete()).unwrap();
            case.rig.pause();
            assert!(case.rig.files_ending(".cleaned").is_empty());
            assert!(!case.rig.disk.files().iter().any(|path| path.to_string_lossy().contains("topic-0")));
        } else {
            let start = case.written.len() as i64 / 2;
            case.rig.sim.block_on(case.log.advance_start(Offset(start))).unwrap();
            case.clean_all();
            let visible = |all: Vec<Entry>| all.into_iter().filter(|it| it.offset >= start).collect::<Vec<_>>();
            assert_eq!(visible(case.stored()), visible(latest(&case.written)));
        }
        let stats = case.store.stats();
        assert_eq!((stats.failed_compactions, case.log.failure().is_some(), stats.offline_dirs), (0, false, 0));
    }
}

#[test]
fn a_log_may_move_to_another_data_folder_at_any_step() {
    for steps in (0..200).step_by(2) {
        let mut case = within_a_pass(steps, EAGER, steps);
        case.rig.sim.block_on(case.store.move_log(&case.log, "/other".into())).unwrap();
        case.clean_all();
        assert_eq!(case.store.stats().failed_compactions, 0);
        assert!(case.rig.files_ending(".log").iter().all(|path| path.starts_with("/other")));
        case.rig.disk.power_loss();
        case.restart();
        assert_eq!(case.stored(), latest(&case.written));
        case.check_files();
    }
}

#[test]
fn the_disk_may_fill_at_any_step() {
    for steps in (0..200).step_by(3) {
        let mut case = within_a_pass(steps, EAGER, steps);
        case.rig.disk.set_capacity(0);
        case.rig.pause();
        case.check();
        case.rig.disk.set_capacity(1 << 40);
        case.clean_all();
        assert_eq!((case.stored(), case.log.failure().is_some()), (latest(&case.written), false));
    }
}

#[test]
fn a_pass_changes_nothing_once_the_policy_is_taken_away() {
    let case = within_a_pass(1, EAGER, 0);
    case.log.set_config(LogConfig { compaction: None, ..case.config });
    case.rig.pause();
    assert_eq!((case.stored(), case.rig.files_ending(".cleaned")), (case.written.clone(), Vec::new()));
}

#[test]
fn a_full_disk_or_a_failed_write_abandons_the_pass_and_nothing_else() {
    for is_full in [true, false] {
        let mut case = Case::new(1, 4096);
        case.fill(100, 1000, 50);
        case.rig.sim.run_for(Duration::from_secs(40));
        if is_full {
            let space = case.rig.sim.block_on(case.rig.process.env().disk.space(Path::new("/data"))).unwrap();
            case.rig.disk.set_capacity(space.total_bytes - space.free_bytes + 1000);
        } else {
            case.rig
                .disk
                .fail(|operation, path| operation == Operation::Write && path.extension() == Some("cleaned".as_ref()));
        }
        case.compact(EAGER);
        case.rig.pause();
        let stats = case.store.stats();
        assert_eq!((stats.compactions, stats.failed_compactions, case.log.failure().is_some()), (0, 1, false));
        assert_eq!((case.stored(), case.rig.files_ending(".cleaned")), (case.written.clone(), Vec::new()));

        case.rig.disk.heal();
        case.rig.disk.set_capacity(1 << 40);
        case.clean_all();
        assert_eq!(case.stored(), latest(&case.written));
    }
}

#[test]
fn the_cleaner_keeps_to_its_rate_and_does_not_hold_up_a_stop() {
    let mut case = Case::new(1, 8192);
    case.rig.config.cleaner.max_bytes_per_second = 10_000.0;
    case.store.reconfigure(&case.rig.config);
    case.fill(300, 1000, 100);
    case.compact(EAGER);
    case.rig.sim.run_for(Duration::from_secs(15));
    let stats = case.store.stats();
    assert!((130_000..160_000).contains(&(stats.compaction_read_bytes + stats.compaction_written_bytes)), "{stats:?}");

    let before = case.rig.sim.now();
    case.rig.sim.block_on(case.store.close());
    assert!(case.rig.sim.now() - before < Duration::from_secs(1));
    assert!(case.rig.files_ending(".cleaned").is_empty());
    case.restart();
    case.check();
}

#[test]
fn on_a_full_disk_the_pass_reaches_garbage_behind_a_clean_segment_too_large_to_copy() {
    const SEGMENT_BYTES: u64 = 1 << 20;
    let mut case = Case::new(1, SEGMENT_BYTES);
    let value = "v".repeat(100_000);
    (0..10).for_each(|number| case.put(&[(&format!("live-{number}"), Some(&value))]));
    (0..21).for_each(|_| case.put(&[("overwritten", Some(&value))]));
    case.rig.sim.run_for(Duration::from_secs(40));
    let space = case.rig.sim.block_on(case.rig.process.env().disk.space(Path::new("/data"))).unwrap();
    // Compaction leaves the last MiB alone, so it has half a segment.
    case.rig.disk.set_capacity(space.total_bytes - space.free_bytes + (1 << 20) + SEGMENT_BYTES / 2);
    case.clean_all();
    assert_eq!(case.store.stats().failed_compactions, 0);
    assert!(case.stored() == latest(&case.written));
}
