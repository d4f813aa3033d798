//! Whole clusters under faults, on simulated disks, links and clocks. `docs/simulator.md` is the manual.
//!
//! Read `run.rs` first: it is the life of one seed.

mod admin;
mod budget;
mod committer;
mod connection;
mod consumer;
mod coordinators;
mod custody;
mod faults;
mod groups;
mod history;
mod ledger;
mod nemesis;
mod producer;
mod recovery;
mod rot;
mod run;
mod shape;
mod transactions;
mod world;

use std::collections::BTreeMap;
use std::ops::Range;
use std::sync::Mutex;
use std::{env, thread};

use faults::Fault;
use history::Tally;

const DEFAULT_SEED_COUNT: u64 = 150;

/// So many seeds do each kind of work and meet each fault, unless the simulator has stopped reaching them.
const SEEDS_FOR_EVERYTHING: u64 = 100;

const WORK: [&str; 27] = [
    "acknowledgements",
    "retried batches",
    "reads from leaders",
    "reads from followers",
    "reads across compacted offsets",
    "reads of a trimmed log",
    "offset commits",
    "leader epochs",
    "reassignments",
    "cancelled reassignments",
    "shard moves",
    "record deletions",
    "commits in version 2",
    "commits in the older protocol",
    "aborts",
    "abandoned transactions",
    "refused zombies",
    "stable offsets",
    "committed records read",
    "aborted records dropped",
    "assignments by the coordinator",
    "assignments to classic members",
    "members that left",
    "members that crashed",
    "members that were put out",
    "upgrades of a group",
    "downgrades of a group",
];

fn number(variable: &str) -> Option<u64> {
    env::var(variable).ok().map(|text| text.parse().unwrap_or_else(|_| panic!("{variable}={text:?} is no number")))
}

fn seeds() -> Range<u64> {
    let (first, count) = match (number("BOBBIN_SEED"), number("BOBBIN_SEEDS")) {
        (Some(first), count) => (first, count.unwrap_or(1)),
        (None, count) => (0, count.unwrap_or(DEFAULT_SEED_COUNT)),
    };
    first..first + count
}

#[test]
fn clusters_lose_nothing_and_recover() {
    history::show_logs_if_asked();
    let (waiting, total, failed) = (Mutex::new(seeds()), Mutex::new(Tally::new()), Mutex::new(BTreeMap::new()));
    let next_seed = || waiting.lock().unwrap().next();
    let work = || {
        for seed in std::iter::from_fn(next_seed) {
            match run::run(seed) {
                Ok(outcome) => history::add_up(&mut total.lock().unwrap(), &outcome.tally),
                Err(failure) => {
                    println!("{failure}");
                    failed.lock().unwrap().insert(seed, failure.cause);
                }
            }
        }
    };
    thread::scope(|scope| {
        (0..thread::available_parallelism().map_or(1, usize::from)).for_each(|_| drop(scope.spawn(work)))
    });

    let (total, failed) = (total.into_inner().unwrap(), failed.into_inner().unwrap());
    total.iter().for_each(|(what, count)| println!("{count:>10} {what}"));
    failed
        .iter()
        .for_each(|(seed, cause)| println!("seed {seed} failed: {}", cause.lines().next().unwrap_or_default()));
    assert!(failed.is_empty(), "{} of the seeds {:?} failed", failed.len(), seeds());
    if seeds().end - seeds().start >= SEEDS_FOR_EVERYTHING {
        for what in WORK.into_iter().chain(Fault::ALL.map(Fault::name)) {
            assert!(total.contains_key(what), "no seed had any {what}");
        }
    }
}

#[test]
fn a_seed_always_runs_the_same_way() {
    let outcome = |seed| run::run(seed).unwrap_or_else(|failure| panic!("{failure}"));
    let outcomes: Vec<_> = (0..4).map(outcome).collect();
    // Another thread has other hash keys and other addresses.
    let again = thread::spawn(move || (0..4).map(outcome).collect::<Vec<_>>()).join().unwrap();
    assert_eq!(outcomes, again);
    assert_ne!(outcomes[0], outcomes[1]);
}
