//! The life of one seed: a cluster starts, works through a storm of faults, recovers, and is audited.

use std::any::Any;
use std::fmt;
use std::panic::{self, AssertUnwindSafe};
use std::rc::Rc;
use std::time::Duration;

use bobbin_storage::env::Runtime;

use crate::history::{self, Tally};
use crate::ledger::Ledger;
use crate::world::World;
use crate::{admin, committer, consumer, custody, groups, nemesis, producer, recovery, transactions};

/// What a run did. Two runs that differ in any step differ here.
#[derive(Debug, PartialEq, Eq)]
pub struct Outcome {
    pub tally: Tally,
    ended_at: Duration,
    /// Depends on how many numbers the nodes, the disks and the executor drew.
    next_random: u64,
}

pub struct Failure {
    seed: u64,
    pub cause: String,
    story: String,
}

impl fmt::Display for Failure {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let Failure { seed, cause, story } = self;
        writeln!(f, "\n== seed {seed}\n{story}{cause}")?;
        writeln!(f, "To replay it with the nodes' logs: BOBBIN_LOG=debug scripts/simulate 1 {seed}")
    }
}

/// A check that fails panics, so it is reported as a node's own panic is.
pub fn run(seed: u64) -> Result<Outcome, Failure> {
    let world = World::new(seed);
    let _clock = history::stamp_logs(&world.sim);
    match panic::catch_unwind(AssertUnwindSafe(|| live(&world))) {
        Ok(outcome) => Ok(outcome),
        Err(payload) => {
            let cause = format!("at {:.3?} in {}: {}", world.sim.now(), history::speaker(&world.sim), text(&*payload));
            let story = format!("{}\n{}", world.shape, world.history.latest());
            // A task stopped halfway, so destructors might panic too.
            std::mem::forget(world);
            Err(Failure { seed, cause, story })
        }
    }
}

fn text(payload: &(dyn Any + Send)) -> &str {
    payload
        .downcast_ref::<String>()
        .map(String::as_str)
        .or(payload.downcast_ref::<&str>().copied())
        .unwrap_or("a panic")
}

fn live(world: &Rc<World>) -> Outcome {
    world.note(&world.shape);
    world.cluster.machines.iter().for_each(|machine| machine.start());
    if world.one_in(4) {
        world.sim.block_on(nemesis::hinder_founding(world));
    }
    world.sim.block_on(recovery::settle(world));
    let ledgers = world.sim.block_on(admin::create_topics(world));
    world.sim.block_on(recovery::settle(world));

    start_clients(world, &ledgers);
    world.sim.block_on(nemesis::storm(world));
    world.sim.block_on(recovery::settle(world));
    if world.shape.has_members {
        world.sim.block_on(groups::settle(world));
    }

    world.outsiders.kill();
    // The audit comes first: a request could wake a coordinator that has failed to end a transaction by itself.
    world.sim.block_on(recovery::audit(world, &ledgers));
    world.sim.block_on(transactions::settle(world));
    world.sim.block_on(recovery::settle(world));

    world.cluster.machines.iter().for_each(|machine| machine.kill());
    Outcome { tally: world.history.tally(), ended_at: world.sim.now(), next_random: world.outsiders.random() }
}

fn start_clients(world: &Rc<World>, ledgers: &[Rc<Ledger>]) {
    let writable: Vec<_> = ledgers.iter().filter(|ledger| !ledger.kind.is_internal()).cloned().collect();
    for ledger in &writable {
        world.spawn(producer::keep_producing(world.clone(), ledger.clone()));
        world.spawn(consumer::keep_consuming(world.clone(), ledger.clone()));
        if world.one_in(2) {
            world.spawn(producer::keep_producing_carelessly(world.clone(), ledger.clone()));
        }
    }
    for serial in 0..world.shape.transactor_count {
        let name = format!("transactional producer {serial}");
        world.spawn(transactions::keep_transacting(world.clone(), name, writable.clone()));
    }
    if world.shape.has_members {
        let firsts = writable.iter().filter(|ledger| ledger.id.index == 0);
        groups::start(world, &firsts.map(|ledger| ledger.topic.clone()).collect::<Vec<_>>());
    }
    world.spawn(consumer::keep_sampling(world.clone(), ledgers.to_vec()));
    world.spawn(committer::keep_committing(world.clone(), ledgers[0].clone()));
    world.spawn(custody::keep_checking(world.clone(), ledgers.to_vec()));
    world.spawn(admin::keep_meddling(world.clone(), ledgers.to_vec()));
}
