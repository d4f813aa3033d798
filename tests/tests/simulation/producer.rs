//! Producers: an idempotent one that never gives up on a batch, and one with `acks=1` that never tries again.

use std::collections::VecDeque;
use std::rc::Rc;
use std::time::Duration;

use bobbin_protocol::batch::{BatchBuilder, Compression};
use bobbin_protocol::{ErrorCode, Str};
use bobbin_shard::produce::{self, Batch, Terms};
use bobbin_shard::{Route, Shard, controller};
use bobbin_storage::env::Runtime;
use bytes::Bytes;

use crate::connection::{BACKOFF, Connection, Reply};
use crate::custody;
use crate::ledger::{Label, Ledger};
use crate::transactions::Number;
use crate::world::World;

const MAX_IN_FLIGHT: usize = 5;
const KEY_COUNT: u8 = 12;
pub const ALL: Terms = Terms { version: 12, wait_for_all: true, timeout: Duration::from_secs(1) };

/// The most time between two bursts of batches.
const IDLE: Duration = Duration::from_millis(400);

/// One in so many replies never reaches its producer.
const REPLIES_FOR_A_LOST_ONE: u32 = 40;

/// One in so many bursts is a producer's last. Another with a new id takes its place.
const BURSTS_FOR_A_NEW_ID: u32 = 50;

struct Producer {
    world: Rc<World>,
    ledger: Rc<Ledger>,
    name: String,
    id: i64,
    /// Its number is also the sequence.
    next: Label,
    unacknowledged: VecDeque<Bytes>,
    /// A partition takes any sequence from a producer that it does not know, so the first batch goes alone.
    window: usize,
}

pub async fn keep_producing(world: Rc<World>, ledger: Rc<Ledger>) {
    let name = format!("the producer of {ledger}");
    loop {
        let id = match new_id(&world).await {
            Ok(id) => id,
            Err(code) => {
                world.report::<()>(&name, &Err(code));
                world.sleep_up_to(BACKOFF).await;
                continue;
            }
        };
        let (next, unacknowledged) = (ledger.new_writer(), VecDeque::new());
        let mut producer = Producer {
            world: world.clone(),
            ledger: ledger.clone(),
            name: name.clone(),
            id,
            next,
            unacknowledged,
            window: 1,
        };
        // Any error may pass. A deposed leader even finds sequences out of order.
        while let Err(code) = producer.send_until_error().await {
            world.report::<()>(&name, &Err(code));
            world.sleep_up_to(BACKOFF).await;
        }
    }
}

async fn new_id(world: &Rc<World>) -> Result<i64, ErrorCode> {
    let reply = Connection::to_any_broker(world)?.send(async |shard| controller::next_producer_id(&shard).await);
    let id = reply.in_time(world).await?;
    assert!(world.producer_ids.borrow_mut().insert(id), "producer id {id} was given out twice");
    Ok(id)
}

impl Producer {
    async fn send_until_error(&mut self) -> Result<(), ErrorCode> {
        let (world, ledger) = (self.world.clone(), self.ledger.clone());
        let connection = to_leader(&world, &ledger)?;
        let send = |batch: &Bytes| send(&world, &ledger, &connection, batch.clone(), ALL, None);
        let mut replies: VecDeque<_> = self.unacknowledged.iter().map(send).collect();
        world.history.add("retried batches", replies.len() as u64);
        loop {
            if replies.is_empty() {
                if world.one_in(BURSTS_FOR_A_NEW_ID) {
                    return Ok(());
                }
                world.idle_up_to(IDLE).await;
            }
            while replies.is_empty() || (replies.len() < self.window && world.one_in(3)) {
                let batch = build(&world, Some(self.id), &mut self.next);
                replies.push_back(send(&batch));
                self.unacknowledged.push_back(batch);
            }
            replies.pop_front().expect("one is in flight").in_time(&world).await?;
            loses_reply(&world)?;
            self.unacknowledged.pop_front();
            self.window = MAX_IN_FLIGHT;
            world.report(&self.name, &Ok(()));
        }
    }
}

/// Its records are promised nothing until they are read. They give deposed leaders tails to lose.
pub async fn keep_producing_carelessly(world: Rc<World>, ledger: Rc<Ledger>) {
    loop {
        if let Ok(connection) = to_leader(&world, &ledger) {
            // Order holds only within a connection.
            let mut next = ledger.new_writer();
            let terms = Terms { wait_for_all: false, ..ALL };
            while send(&world, &ledger, &connection, build(&world, None, &mut next), terms, None)
                .in_time(&world)
                .await
                .is_ok()
            {
                world.idle_up_to(2 * IDLE).await;
            }
        }
        world.sleep_up_to(2 * BACKOFF).await;
    }
}

pub fn loses_reply(world: &World) -> Result<(), ErrorCode> {
    if world.one_in(REPLIES_FOR_A_LOST_ONE) { Err(ErrorCode::NETWORK_EXCEPTION) } else { Ok(()) }
}

pub fn to_leader(world: &Rc<World>, ledger: &Ledger) -> Result<Connection, ErrorCode> {
    let image = world.some_image().ok_or(ErrorCode::NETWORK_EXCEPTION)?;
    Connection::open(world, ledger.partition_in(&image)?.leader.ok_or(ErrorCode::LEADER_NOT_AVAILABLE)?)
}

pub fn route_to_leader(shard: &Shard, ledger: &Ledger) -> Result<Route, ErrorCode> {
    Route::to_leader(ledger.topic_in(&shard.metadata.image())?, ledger.id.index, shard.node)
}

fn build(world: &World, producer: Option<i64>, next: &mut Label) -> Bytes {
    let mut builder = BatchBuilder::new(Compression::None);
    if let Some(id) = producer {
        builder.producer(id, 0, next.number as i32);
    }
    fill(world, builder, next, None)
}

pub fn fill(world: &World, mut builder: BatchBuilder, next: &mut Label, transaction: Option<Number>) -> Bytes {
    let mut rng = world.rng();
    for _ in 0..rng.u8(1..=3) {
        let mut value = vec![rng.u8(1..); rng.usize(16..=world.shape.max_record_bytes)];
        value[..8].copy_from_slice(&next.to_bytes());
        transaction.inspect(|number| value[Number::AT..][..8].copy_from_slice(&number.0.to_be_bytes()));
        builder.push(world.outsiders.wall_clock_ms(), Some(&[rng.u8(..KEY_COUNT)]), Some(&value), &[]);
        next.number += 1;
    }
    builder.finish()
}

/// An acknowledgement counts from the moment that the node has it ready, since its client might have got it.
pub fn send(
    world: &Rc<World>,
    ledger: &Rc<Ledger>,
    connection: &Connection,
    batch: Bytes,
    terms: Terms,
    transactional_id: Option<&Str>,
) -> Reply<()> {
    let (world, ledger, id) = (world.clone(), ledger.clone(), transactional_id.cloned());
    connection.send(move |shard| {
        let start = |route| produce::start(&shard, [Batch { route, records: batch.clone() }].into(), terms, id);
        let receipts = route_to_leader(&shard, &ledger).map(start);
        async move {
            let stored = receipts?.await.remove(0).stored;
            let stored = stored.inspect_err(|error| tracing::trace!("refused a batch of {ledger}: {error}"));
            let stored = stored.map_err(|error| error.code())?;
            if terms.wait_for_all {
                tracing::trace!("acknowledged {ledger} at {}", stored.base_offset);
                ledger.acknowledged(shard.node, &batch, stored.base_offset);
                custody::check(&world, &ledger);
                world.history.count("acknowledgements");
                world.announce_acknowledgement(shard.node);
            }
            Ok(())
        }
    })
}
