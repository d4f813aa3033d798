//! Transactional producers, and the checks that each of their transactions has one outcome everywhere.
//!
//! Read `outcomes.rs` first: every other file here tells it what a client has seen.

pub mod isolation;
mod outcomes;
mod owner;
mod producer;

use std::rc::Rc;
use std::time::Duration;

use crate::connection::BACKOFF;
use crate::ledger::Ledger;
use crate::recovery;
use crate::world::World;
pub use outcomes::{Number, Outcomes};
pub use owner::Owner;
use producer::Producer;

/// The most time between two transactions of a producer, when they are not back to back.
const IDLE: Duration = Duration::from_millis(400);

/// What becomes of a transaction.
#[derive(Clone, Copy, PartialEq, Eq)]
enum Fate {
    Commit,
    Abort,
    /// Its producer aborts while its writes are under way.
    HastyAbort,
    /// Its producer dies, perhaps with a commit under way.
    Crash,
    /// Its producer goes on writing, and commits, while a successor starts.
    Zombie,
    /// Its producer does the same after a pause of about its timeout.
    Stall,
}

/// Starts one producer after another, mostly under the same transactional id.
pub async fn keep_transacting(world: Rc<World>, name: String, ledgers: Vec<Rc<Ledger>>) {
    world.expect(&name);
    let mut owner = Owner::new(&world, ledgers[0].topic.clone());
    loop {
        if let Ok(producer) = Producer::start(&world, &name, &owner, &ledgers).await {
            live(&world, producer).await;
        }
        // No successor then ends what the last producer left open.
        if world.one_in(3) {
            owner = Owner::new(&world, ledgers[0].topic.clone());
        }
        world.sleep_up_to(BACKOFF).await;
    }
}

async fn live(world: &Rc<World>, mut producer: Producer) {
    loop {
        if world.one_in(2) {
            world.idle_up_to(IDLE).await;
        }
        if world.one_in(4) {
            producer.owner.check_offset(world).await.ok();
        }
        let (number, fate) = (world.outcomes.begin(), draw_fate(world));
        let outcome = match fate {
            Fate::HastyAbort => producer.abort_hastily(number).await,
            _ => producer.write(number).await,
        };
        let outcome = match (outcome, fate) {
            (Err(code), _) => Err(code),
            (Ok(()), Fate::HastyAbort) => Ok(()),
            (Ok(()), Fate::Commit | Fate::Abort) => producer.end(number, fate == Fate::Commit).await,
            (Ok(()), Fate::Crash) => return producer.crash(number),
            (Ok(()), Fate::Zombie) => return world.spawn(producer.linger(number, world.up_to(BACKOFF))),
            (Ok(()), Fate::Stall) => {
                let pause = producer.timeout + world.up_to(BACKOFF) - BACKOFF / 2;
                return world.spawn(producer.linger(number, pause));
            }
        };
        if outcome.is_err() && producer.start_afresh().await.is_err() {
            return;
        }
    }
}

fn draw_fate(world: &World) -> Fate {
    match world.rng().u8(..16) {
        _ if world.is_calm.get() => Fate::Commit,
        0..=1 => Fate::Abort,
        2..=4 => Fate::HastyAbort,
        5 => Fate::Crash,
        6 => Fate::Zombie,
        7 => Fate::Stall,
        _ => Fate::Commit,
    }
}

/// Once the producers are gone: every transaction ends by itself, and leaves the offsets that its outcome calls for.
pub async fn settle(world: &Rc<World>) {
    let owners = world.owners.borrow().clone();
    for owner in owners {
        recovery::eventually(world, async || {
            owner.check_idle(world).await?;
            owner.check_offset(world).await.map_err(|code| format!("the offset of {} is {code}", owner.id))
        })
        .await;
    }
}
