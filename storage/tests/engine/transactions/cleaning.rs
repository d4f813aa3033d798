//! Compaction of transactional records and their markers.

use std::time::Duration;

use bobbin_protocol::Offset;
use bobbin_storage::{Compaction, LogConfig};

use super::{A, B, BACKOFF, Case, consume, texts};
use crate::rig::{catch_up, for_seeds, headers};

const RETENTION: Duration = Duration::from_secs(60);
const EAGER: Compaction = Compaction {
    delete_retention_ms: RETENTION.as_millis() as i64,
    min_lag_ms: 0,
    max_lag_ms: i64::MAX,
    min_dirty_ratio: 0.0,
};

fn config(is_replicated: bool) -> LogConfig {
    LogConfig { segment_bytes: 4000, is_replicated, compaction: Some(EAGER), ..LogConfig::default() }
}

impl Case {
    /// Adds a record that takes a segment to itself, so that all before it may be cleaned.
    fn roll(&self) {
        self.put(None, &format!("pad={}", " ".repeat(3900)));
        self.settle(&self.log);
    }

    fn clean_for(&self, time: Duration) {
        self.roll();
        self.rig.sim.run_for(time + 5 * BACKOFF);
    }

    fn stored(&self) -> Vec<String> {
        without_pads(texts(&self.rig.read_all(&self.log).unwrap()))
    }

    /// The offsets of the whole markers, and of the emptied ones.
    fn markers(&self) -> [Vec<i64>; 2] {
        let all = headers(&self.rig.read_all(&self.log).unwrap());
        let with = |count| all.iter().filter(move |it| it.is_control() && it.record_count == count);
        [1, 0].map(|count| with(count).map(|header| header.base_offset.0).collect())
    }
}

fn without_pads(mut texts: Vec<String>) -> Vec<String> {
    texts.retain(|text| !text.starts_with("pad="));
    texts
}

#[test]
fn only_committed_records_displace_others() {
    let case = Case::new(1, config(true));
    case.put(None, "j=old");
    case.put(None, "k=old");
    case.put(A, "j=committed");
    case.put(B, "k=aborted");
    case.clean_for(Duration::ZERO);
    case.commit(A);
    case.roll();
    case.abort(B);
    case.rig.sim.run_for(5 * BACKOFF);
    assert_eq!(case.stored().len(), 4, "the last marker is not committed");
    case.clean_for(Duration::ZERO);
    assert_eq!(case.stored(), ["k=old", "j=committed"]);
    assert_eq!(without_pads(case.seen()), case.stored());
}

#[test]
fn a_marker_goes_a_while_after_its_last_record() {
    let case = Case::new(1, config(false));
    for (text, is_commit) in [("j=0", true), ("k=2", true), ("k=4", false), ("k=6", true)] {
        case.put(A, text);
        if is_commit { case.commit(A) } else { case.abort(A) }
    }
    case.clean_for(RETENTION / 2);
    assert_eq!(case.markers(), [vec![1, 3, 5, 7], vec![]]);
    case.rig.sim.run_for(RETENTION);
    assert_eq!(case.markers(), [vec![1, 7], vec![5]], "of two headers in a row, the last is enough");
    assert_eq!(without_pads(case.seen()), ["j=0", "k=6"]);
    let passes = case.store.stats().compactions;
    case.rig.sim.run_for(2 * RETENTION);
    assert_eq!(case.store.stats().compactions, passes, "the markers that stay call for no pass");
}

#[test]
fn a_follower_that_was_away_until_its_marker_went_still_ends_the_transaction() {
    for (is_first_committed, is_next_committed) in [(false, true), (true, false), (false, false)] {
        let case = Case::new(1, config(true));
        let follower = case.open(1);
        let end = |is_commit| if is_commit { case.commit(A) } else { case.abort(A) };
        case.put(A, "k=first");
        case.rig.sim.block_on(catch_up(&follower, &case.log, 0));
        end(is_first_committed);
        case.put(A, "j=next");
        end(is_next_committed);
        case.put(None, "k=last");
        case.clean_for(2 * RETENTION);
        assert!(!case.markers()[0].contains(&1));
        case.rig.sim.block_on(catch_up(&follower, &case.log, 0));
        assert_eq!(without_pads(case.seen_in(&follower)), case.stored());
        assert_eq!(follower.last_stable_offset(), case.log.end_offset());
    }
}

#[test]
fn a_new_follower_opens_no_transaction_for_an_emptied_batch() {
    let case = Case::new(1, config(true));
    case.put(A, "k=aborted");
    case.roll();
    case.abort(A);
    case.clean_for(2 * RETENTION);
    let follower = case.open(1);
    follower.append_copy(&case.rig.read_all(&case.log).unwrap()).unwrap();
    assert_eq!((case.markers(), follower.open_transaction(A.id)), ([vec![], vec![2]], None));
    assert_eq!(follower.producer_epoch(A.id), Some(0));
}

/// Markers expire at once here, and the map holds a few keys only, so passes follow each other closely.
#[test]
fn no_consumer_sees_an_aborted_record_while_passes_run_and_crash() {
    for_seeds(40, |seed| {
        let mut case = Case::new(seed, LogConfig { compaction: None, segment_bytes: 600, ..config(seed % 2 == 0) });
        for number in 0..12 {
            case.put(A, &format!("{}=committed {number}", number % 4));
            case.put(B, &format!("{}=aborted", number % 5));
            if number % 3 == 2 {
                case.abort(B);
                case.commit(A);
            }
        }
        case.settle(&case.log);
        case.rig.config.cleaner.map_bytes = 80;
        case.store.reconfigure(&case.rig.config);
        case.config.compaction = Some(Compaction { delete_retention_ms: 0, max_lag_ms: 1, ..EAGER });
        case.log.set_config(case.config);
        let (log, latest) = (case.log.clone(), (8..12).map(|n| format!("{}=committed {n}", n % 4)).collect::<Vec<_>>());
        let (runtime, due) = (case.rig.process.env().runtime, latest.clone());
        case.rig.crash_during(20 + 37 * seed, async move {
            runtime.sleep(BACKOFF).await;
            loop {
                let seen = consume(&log, 300).await;
                assert!(seen.ends_with(&due) && seen.iter().all(|text| text.contains("committed")), "{seen:?}");
                runtime.sleep(Duration::from_millis(1)).await;
            }
        });
        case.restart();
        case.settle(&case.log);
        case.rig.sim.run_for(20 * BACKOFF);
        assert_eq!((case.stored(), case.seen()), (latest.clone(), latest));
        assert_eq!(case.log.last_stable_offset(), Offset(32));
    });
}
