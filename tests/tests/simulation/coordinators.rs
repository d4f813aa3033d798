//! How clients reach the coordinators of groups and of transactions.

use std::ops::RangeInclusive;
use std::rc::Rc;

use bobbin_cluster::Partition;
use bobbin_coordinator::transactions::{Answer, Request};
use bobbin_protocol::{ErrorCode, LeaderEpoch, Str};
use bobbin_shard::{Shard, groups, transactions};

use crate::connection::{Connection, Reply};
use crate::world::World;

/// As in Kafka, a coordinator that has been deposed answers from its own state until it hears of that. So it answers
/// for its predecessors, but not for its successors.
pub struct Answered<T> {
    pub answer: T,
    /// The leader epoch of the coordinator is among these.
    pub epochs: RangeInclusive<LeaderEpoch>,
}

pub fn ask_about_group<T: 'static>(
    world: &Rc<World>,
    group: &Str,
    request: impl AsyncFnOnce(&Shard) -> Result<T, ErrorCode> + 'static,
) -> Result<Reply<Answered<T>>, ErrorCode> {
    let image = world.some_image().ok_or(ErrorCode::NETWORK_EXCEPTION)?;
    let (connection, group) = (open(world, groups::home_of(&image, group))?, group.clone());
    Ok(connection.send(async move |shard| {
        let epoch = || groups::home_of(&shard.metadata.image(), &group).map(|home| home.leader_epoch);
        let first = epoch().ok_or(ErrorCode::NOT_COORDINATOR)?;
        let answer = request(&shard).await?;
        Ok(Answered { answer, epochs: first..=epoch().unwrap_or(first) })
    }))
}

pub fn ask_about_transaction(world: &Rc<World>, id: &Str, request: Request) -> Result<Reply<Answer>, ErrorCode> {
    let (connection, world, id) = (to_transaction_coordinator(world, id)?, world.clone(), id.clone());
    Ok(connection.send(async move |shard| {
        let asked = format!("{id} asks {request:?}");
        let answer = transactions::submit(&shard, id, request).await;
        tracing::trace!("{asked}, and gets {answer:?}");
        if let Answer::Refused(code) = answer {
            return Err(code);
        }
        world.announce_acknowledgement(shard.node);
        Ok(answer)
    }))
}

pub fn to_transaction_coordinator(world: &Rc<World>, id: &str) -> Result<Connection, ErrorCode> {
    let image = world.some_image().ok_or(ErrorCode::NETWORK_EXCEPTION)?;
    open(world, transactions::home_of(&image, id))
}

/// An error that came as a field of a response.
pub fn succeeded(code: ErrorCode) -> Result<(), ErrorCode> {
    if code == ErrorCode::NONE { Ok(()) } else { Err(code) }
}

fn open(world: &Rc<World>, home: Option<&Partition>) -> Result<Connection, ErrorCode> {
    Connection::open(world, home.and_then(|home| home.leader).ok_or(ErrorCode::COORDINATOR_NOT_AVAILABLE)?)
}
