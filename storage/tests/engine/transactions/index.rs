//! The index of aborted transactions, and what damage does to it and to markers.

use std::path::Path;

use bobbin_protocol::Offset;
use bobbin_protocol::batch::ProducerRef;
use bobbin_storage::inspect::{self, Doubt, Finding, Scope};
use bobbin_storage::sim::Operation;
use bobbin_storage::{Aborted, LogConfig};

use super::{A, B, Case};
use crate::rig::{fetch, headers, request};

const LONG: ProducerRef = ProducerRef { id: 3, epoch: 0 };

/// Two segments with a few pages of entries each, all within one long aborted transaction. Gives what is committed.
fn many_aborts() -> (Case, Vec<String>) {
    let (case, mut committed) = (Case::new(1, LogConfig { segment_bytes: 60_000, ..LogConfig::default() }), Vec::new());
    case.put(LONG, "long=");
    for number in 0..700 {
        case.put(A, &format!("a={number}"));
        if number % 7 == 0 {
            committed.push(format!("a={number}"));
            case.commit(A);
        } else {
            case.abort(A);
        }
    }
    case.abort(LONG);
    (case, committed)
}

fn aborted_at(case: &Case, offset: i64) -> Vec<(i64, i64, i64)> {
    let (_, aborted) = case.rig.sim.block_on(fetch(&case.log, request(Offset(offset), 0))).unwrap();
    aborted.iter().map(|&Aborted { producer_id, first, marker }| (producer_id, first.0, marker.0)).collect()
}

fn remove(case: &mut Case, path: &Path) {
    let env = case.rig.new_process();
    case.rig.sim.block_on(env.disk.remove_file(path)).unwrap();
}

#[test]
fn a_fetch_is_told_of_just_the_transactions_that_overlap_it() {
    let (mut case, _) = many_aborts();
    for _ in ["from memory", "from the files"] {
        let long = (LONG.id, 0, 1401);
        assert_eq!(aborted_at(&case, 1), [long]);
        assert_eq!([3, 4].map(|offset| aborted_at(&case, offset)), [[(A.id, 3, 4), long], [(A.id, 3, 4), long]]);
        assert_eq!(aborted_at(&case, 1399), [(A.id, 1399, 1400), long]);
        assert!(!case.log.may_have_aborted(Offset(1402), Offset(i64::MAX)));
        case.close();
        case.restart();
    }
}

#[test]
fn a_sound_index_is_used_and_a_missing_or_damaged_one_is_made_again() {
    let (mut case, committed) = many_aborts();
    case.close();
    let paths = case.rig.files_ending(".aborts");
    let contents = |case: &Case| paths.iter().map(|path| case.rig.disk.contents(path)).collect::<Vec<_>>();
    let sound = contents(&case);
    assert_eq!(paths.len(), 2);
    case.restart();
    let written = case.rig.disk.bytes_written();
    assert_eq!(aborted_at(&case, 3).len(), 2);
    assert_eq!(case.rig.disk.bytes_written(), written);

    case.rig.disk.flip_bit(&paths[0], 8 * 7000);
    remove(&mut case, &paths[1]);
    case.restart();
    assert_eq!(case.seen(), committed);
    assert!(contents(&case) == sound);
}

#[test]
fn an_index_that_cannot_be_written_still_answers() {
    let (mut case, committed) = many_aborts();
    case.rig.disk.fail(|operation, path| operation == Operation::Write && path.extension() == Some("aborts".as_ref()));
    case.close();
    case.restart();
    assert_eq!(case.seen(), committed);
}

#[test]
fn entries_of_markers_that_were_cut_never_come_back() {
    let mut case = Case::new(1, LogConfig::default());
    case.put(A, "a=0");
    case.put(B, "b=1");
    case.abort(A);
    case.commit(B);
    case.truncate(2);
    case.abort(B);
    case.commit(A);
    // The file keeps its old entry, as it may after a power loss.
    case.rig.disk.fail(|operation, path| operation == Operation::Write && path.extension() == Some("aborts".as_ref()));
    case.close();
    case.rig.disk.heal();
    case.restart();
    assert_eq!(case.seen(), ["a=0"]);
}

/// Damages the batch at `offset`, repairs the log, and gives the producers whose transactions are in doubt.
fn lose_batch(case: &mut Case, offset: usize) -> Vec<i64> {
    let end: usize = headers(&case.rig.read_all(&case.log).unwrap())[..=offset].iter().map(|it| it.size_bytes).sum();
    // A checkpoint has a copy of the last block, which would make the damage good.
    case.put(None, &format!("pad={}", " ".repeat(5000)));
    case.close();
    let path = "/data/topic-0/00000000000000000000.log";
    case.rig.disk.flip_bit(path, 8 * end as u64 - 1);
    let (env, scope) = (case.rig.new_process(), Scope { dirs: case.rig.config.dirs.clone(), logs: None });
    let mut doubtful = Vec::new();
    let mut report = |finding| {
        if let Finding::Unbounded(Doubt::Markers { producer_ids, .. }) = finding {
            doubtful = producer_ids;
        }
    };
    case.rig.sim.block_on(inspect::repair(&env, &scope, &mut report)).unwrap();
    assert_eq!(case.rig.verify(), []);
    case.restart();
    doubtful
}

#[test]
fn a_repair_brings_back_an_abort_marker_and_leaves_open_what_it_cannot_decide() {
    let mut case = Case::new(1, LogConfig::default());
    case.put(A, "a=0");
    case.abort(A);
    case.put(A, "a=2");
    case.commit(A);
    case.put(B, "b=4");
    case.commit(B);
    case.put(None, "k=6");
    assert!(lose_batch(&mut case, 1).is_empty());
    assert_eq!(case.seen()[..3], ["a=2", "b=4", "k=6"]);
    assert_eq!(lose_batch(&mut case, 5), [B.id]);
    assert_eq!((case.seen(), case.log.open_transaction(B.id)), (vec!["a=2".to_owned()], Some((0, Offset(4)))));
}

#[test]
fn a_lost_checkpoint_loses_no_transaction() {
    let (mut case, committed) = many_aborts();
    case.put(B, "b=open");
    case.close();
    let checkpoint = case.rig.files_ending(".checkpoint").remove(0);
    case.rig.disk.flip_bit(checkpoint, 100);
    let (env, scope) = (case.rig.new_process(), Scope { dirs: case.rig.config.dirs.clone(), logs: None });
    case.rig.sim.block_on(inspect::repair(&env, &scope, &mut drop)).unwrap();
    case.restart();
    assert_eq!((case.seen(), case.log.last_stable_offset()), (committed, Offset(1402)));
}
