//! Open transactions, fencing and the last stable offset.

use std::time::Duration;

use bobbin_protocol::Offset;
use bobbin_protocol::batch::ProducerRef;
use bobbin_storage::{LogConfig, LogError, SequenceError};

use super::{A, B, Case, marker, record};
use crate::rig::{EPOCH, catch_up, numbered};

const NEXT_A: ProducerRef = ProducerRef { epoch: 1, ..A };

fn replicated(segment_bytes: u64) -> Case {
    Case::new(1, LogConfig { is_replicated: true, segment_bytes, ..LogConfig::default() })
}

#[test]
fn a_transaction_is_unstable_until_its_marker_is_committed_even_across_a_crash() {
    for is_clean in [false, true] {
        let mut case = replicated(1 << 20);
        case.put(None, "k=0");
        case.put(A, "k=1");
        case.put(B, "k=2");
        case.settle(&case.log);
        case.commit(A);
        case.abort(B);
        assert_eq!(case.log.open_transaction(A.id), None);
        case.rig.pause();
        if is_clean {
            case.close()
        } else {
            case.rig.disk.power_loss()
        }
        case.restart();
        for (committed, stable) in [(3, 1), (4, 2), (5, 5)] {
            case.log.set_committed(Offset(committed));
            assert_eq!(case.log.last_stable_offset(), Offset(stable));
        }
        assert_eq!(case.seen(), ["k=0", "k=1"]);
    }
}

#[test]
fn stale_epochs_and_batches_outside_the_transaction_are_refused() {
    let case = replicated(1 << 20);
    let refusal = |batch: &[u8]| match case.log.append(batch, EPOCH) {
        Err(LogError::Sequence(error)) => error,
        other => panic!("{other:?}"),
    };
    case.log.append(&record(Some(A), 1, "k=1"), EPOCH).unwrap();
    assert_eq!(refusal(&numbered(A.id, 1, 1)), SequenceError::InTransaction { producer_id: A.id, first: Offset(0) });
    case.log.append(&marker(NEXT_A, 5, true), EPOCH).unwrap();
    let stale = SequenceError::StaleEpoch { producer_id: A.id, current: 1, received: 0 };
    for batch in [marker(A, 5, false), record(Some(A), 2, "k=2"), record(Some(A), -1, "k=2")] {
        assert_eq!(refusal(&batch), stale);
    }
    let replaced = SequenceError::StaleCoordinator { producer_id: A.id, current: 5, received: 4 };
    assert_eq!(refusal(&marker(NEXT_A, 4, false)), replaced);
    assert_eq!((case.log.end_offset(), case.log.coordinator_epoch(A.id)), (Offset(2), Some(5)));
}

#[test]
fn a_producer_does_not_expire_while_its_transaction_is_open() {
    let mut case = replicated(1 << 20);
    case.rig.config.producer_expiry_ms = 1000;
    case.put(A, "k=1");
    case.put(B, "k=2");
    case.commit(B);
    case.close();
    case.rig.sim.run_for(Duration::from_secs(2));
    case.restart();
    assert_eq!([A, B].map(|producer| case.log.producer_epoch(producer.id)), [Some(0), None]);
}

/// Once the marker is committed and forgotten, only an unclean election can cut it.
#[test]
fn cutting_a_marker_reopens_its_transaction_with_its_epoch_and_sequences() {
    for (is_committed, segment_bytes) in [(false, 1 << 20), (false, 100), (true, 1 << 20), (true, 100)] {
        let mut case = replicated(segment_bytes);
        case.put(B, "b=0");
        case.log.append(&record(Some(A), 0, "a=1"), EPOCH).unwrap();
        case.abort(B);
        case.log.append(&record(Some(A), 1, "a=3"), EPOCH).unwrap();
        case.abort(NEXT_A);
        case.log.append(&record(Some(NEXT_A), 0, "a=5"), EPOCH).unwrap();
        if is_committed {
            case.settle(&case.log);
        }
        case.commit(B);
        case.truncate(4);
        case.rig.disk.power_loss();
        case.restart();
        assert_eq!((case.log.open_transaction(A.id), case.log.open_transaction(B.id)), (Some((0, Offset(1))), None));
        assert!(case.log.append(&record(Some(A), 1, "a=3"), EPOCH).unwrap().repeat);
        assert!(case.seen().is_empty());
        case.commit(NEXT_A);
        assert_eq!(case.seen(), ["a=1", "a=3"]);
    }
}

#[test]
fn the_start_may_pass_into_a_transaction_and_a_follower_may_begin_there() {
    let case = replicated(100);
    case.put(A, "a=0");
    case.put(B, "b=1");
    case.put(A, "a=2");
    case.put(None, "k=3");
    case.abort(A);
    case.settle(&case.log);
    case.rig.sim.block_on(case.log.advance_start(Offset(2))).unwrap();
    let follower = case.open(1);
    case.rig.sim.block_on(async {
        follower.restart(&case.log.preface().await.unwrap()).await.unwrap();
        catch_up(&follower, &case.log, 0).await;
    });
    for log in [&case.log, &follower] {
        case.settle(log);
        assert_eq!((log.last_stable_offset(), log.open_transaction(B.id)), (Offset(2), Some((0, Offset(1)))));
        log.append(&marker(B, 0, true), EPOCH).unwrap();
        assert_eq!(case.seen_in(log), ["k=3"]);
    }
}
