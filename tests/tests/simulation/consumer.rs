//! Consumers, which read from leaders and followers alike and hold all that they get against the ledger.

use std::rc::Rc;
use std::time::Duration;

use bobbin_protocol::{ErrorCode, LeaderEpoch, Offset};
use bobbin_shard::fetch::{self, Limits, Want};
use bobbin_shard::{Route, Shard};

use crate::connection::{BACKOFF, Connection};
use crate::custody;
use crate::ledger::Ledger;
use crate::producer::to_leader;
use crate::transactions::isolation;
use crate::world::World;

const MAX_WAIT: Duration = Duration::from_millis(500);

/// One in so many fetches is the last to its node.
const FETCHES_FOR_A_MOVE: u32 = 10;

/// What one fetch got to.
pub struct Page {
    pub next: Offset,
    /// Unknown if the fetch was out of range.
    pub high_watermark: Option<Offset>,
}

/// How to fetch.
#[derive(Clone, Copy)]
pub struct Manner {
    pub max_wait: Duration,
    pub is_read_committed: bool,
}

/// Follows the end of the log, or of its stable part.
pub async fn keep_consuming(world: Rc<World>, ledger: Rc<Ledger>) {
    let (name, mut position) = (format!("the consumer of {ledger}"), Offset(0));
    let manner = Manner { max_wait: MAX_WAIT, is_read_committed: !world.one_in(4) };
    loop {
        let connection = if world.one_in(2) { to_leader(&world, &ledger) } else { to_any_replica(&world, &ledger) };
        let outcome = async {
            let connection = connection?;
            while !world.one_in(FETCHES_FOR_A_MOVE) {
                let next = fetch(&world, &ledger, &connection, position, manner).await?.next;
                if std::mem::replace(&mut position, next) < next {
                    world.report(&name, &Ok(()));
                }
                world.sleep_up_to(2 * BACKOFF).await;
            }
            Ok(())
        };
        if let Err(code) = outcome.await {
            world.report::<()>(&name, &Err(code));
            world.sleep_up_to(BACKOFF).await;
        }
    }
}

/// Reads a little from anywhere, which reaches cold segments, rotten bytes and replicas that are catching up.
pub async fn keep_sampling(world: Rc<World>, ledgers: Vec<Rc<Ledger>>) {
    loop {
        world.sleep_up_to(2 * BACKOFF).await;
        let ledger = world.pick(&ledgers).expect("there are partitions");
        let end = ledger.end().0;
        let from = Offset(world.rng().i64(if world.one_in(2) { 0 } else { (end - 10).max(0) }..=end));
        if let Ok(connection) = to_any_replica(&world, ledger) {
            let manner = Manner { max_wait: Duration::ZERO, is_read_committed: world.one_in(2) };
            fetch(&world, ledger, &connection, from, manner).await.ok();
        }
    }
}

fn to_any_replica(world: &Rc<World>, ledger: &Ledger) -> Result<Connection, ErrorCode> {
    let image = world.some_image().ok_or(ErrorCode::NETWORK_EXCEPTION)?;
    Connection::open(world, world.pick(&ledger.partition_in(&image)?.replicas).expect("there are replicas").node)
}

/// Reads from `from`, or learns that the log starts later.
pub async fn fetch(
    world: &Rc<World>,
    ledger: &Rc<Ledger>,
    connection: &Connection,
    from: Offset,
    manner: Manner,
) -> Result<Page, ErrorCode> {
    let (shared, ledger) = (world.clone(), ledger.clone());
    connection.send(async move |shard| serve(&shared, &ledger, &shard, from, manner).await).in_time(world).await
}

async fn serve(
    world: &World,
    ledger: &Ledger,
    shard: &Rc<Shard>,
    from: Offset,
    manner: Manner,
) -> Result<Page, ErrorCode> {
    let image = shard.metadata.image();
    let route = Route::to_replica(ledger.topic_in(&image)?, ledger.id.index, shard.node)?;
    let max_bytes = 10 * world.shape.max_record_bytes;
    let want = Want { route, offset: from, last_epoch: LeaderEpoch::UNKNOWN, max_bytes };
    let Manner { max_wait, is_read_committed } = manner;
    let limits = Limits { max_bytes, min_bytes: 1, max_wait, is_read_committed };
    let found = match fetch::read(shard, &[want], limits).await.remove(0) {
        Ok(found) => found,
        Err(error) if error.code() == ErrorCode::OFFSET_OUT_OF_RANGE => {
            let start = log_start(shard, route).await?;
            ledger.starts_at(shard.node, start);
            world.history.add("reads of a trimmed log", (start > from).into());
            return if start > from { Ok(Page { next: start, high_watermark: None }) } else { Err(error.code()) };
        }
        Err(error) => return Err(error.code()),
    };
    ledger.starts_at(shard.node, found.log_start);
    let (known_end, batches) = (ledger.end(), found.records.concat());
    let (next, skipped) = ledger.read(shard.node, from, &batches);
    if is_read_committed {
        isolation::sift(world, ledger, shard.node, &found, &batches);
    }
    if ledger.end() > known_end {
        custody::check(world, ledger);
    }
    if next > from {
        tracing::trace!("served {ledger} from {from} to {next}");
        assert!(next <= found.high_watermark, "{ledger}: node {} served past its high watermark", shard.node);
        let is_leader = ledger.partition_in(&image)?.leader == Some(shard.node);
        world.history.count(if is_leader { "reads from leaders" } else { "reads from followers" });
        world.history.add("reads across compacted offsets", skipped.min(1));
    }
    Ok(Page { next, high_watermark: Some(found.high_watermark) })
}

async fn log_start(shard: &Shard, route: Route) -> Result<Offset, ErrorCode> {
    let start = async move |owner: Rc<Shard>| Ok(owner.partitions.replica_at(route)?.log().start_offset());
    shard.peers.call(route.shard, start).await.map_err(|error: bobbin_shard::PartitionError| error.code())
}
