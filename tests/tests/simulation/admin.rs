//! An operator who never leaves the cluster alone, and does not wait for one change before asking for the next.

use std::rc::Rc;
use std::time::Duration;

use bobbin_cluster::{
    Alteration, Command, ConfigOwner, Election, Image, NewTopic, OFFSETS_TOPIC, Partition, Place, Reassignment, Reply,
    TRANSACTIONS_TOPIC, TopicRef,
};
use bobbin_protocol::{ErrorCode, Offset, ShardId, Str};
use bobbin_settings::Edit;
use bobbin_shard::{PartitionError, Shard, controller};

use crate::connection::Connection;
use crate::groups::{SHARED_PARTITIONS, SHARED_TOPIC};
use crate::ledger::Ledger;
use crate::producer::{route_to_leader, to_leader};
use crate::recovery;
use crate::shape::Kind;
use crate::world::World;

const IDLE: Duration = Duration::from_millis(1200);
const TIMEOUT: Duration = Duration::from_secs(1);
/// A classic group's record must fit.
const INTERNAL_SEGMENT_BYTES: usize = 2500;
const SCRATCH_TOPIC: &str = "scratch";

/// Gives a ledger for each partition that gets records. Those of the internal topics come last.
pub async fn create_topics(world: &Rc<World>) -> Vec<Rc<Ledger>> {
    let shard =
        &world.cluster.machine(world.brokers().next().expect("a broker")).serving().expect("it serves").shards[0];
    let mut topics: Vec<_> = world.shape.topics.iter().map(|(kind, count)| world.shape.topic(*kind, *count)).collect();
    let kinds: Vec<_> =
        topics.iter().zip(&world.shape.topics).map(|(it, (kind, _))| (it.name.clone(), *kind)).collect();
    let shared = NewTopic { name: SHARED_TOPIC.into(), partitions: Some(SHARED_PARTITIONS), ..NewTopic::default() };
    topics.extend(world.shape.has_members.then_some(shared));
    let mut internal = vec![(Str::from(OFFSETS_TOPIC), Kind::Offsets)];
    internal.extend((world.shape.transactor_count > 0).then(|| (TRANSACTIONS_TOPIC.into(), Kind::Transactions)));
    // A packet that was lost during the founding may yet end a session.
    recovery::eventually(world, async || {
        controller::create_topics(shard, topics.clone(), false).await.map_err(|refusal| refusal.message)?;
        for (name, _) in &internal {
            controller::create_internal_topic(shard, name).await.map_err(|code| code.to_string())?;
            let small_segments = set(name.clone(), "internal.segment.bytes", INTERNAL_SEGMENT_BYTES);
            let altered = controller::alter_configs(shard, vec![small_segments], false).await.remove(0);
            altered.map_err(|refusal| refusal.message)?;
        }
        let missing = topics.iter().find(|topic| shard.metadata.image().topic(&topic.name).is_none());
        missing.map_or(Ok(()), |topic| Err(format!("{} was not created", topic.name)))
    })
    .await;
    let (image, mut ledgers) = (shard.metadata.image(), Vec::new());
    for (name, kind) in kinds.into_iter().chain(internal) {
        let topic = image.topic(&name).expect("a reply follows its image");
        ledgers.extend((0..topic.partitions.len() as i32).map(|index| Rc::new(Ledger::new(topic, index, kind))));
    }
    ledgers
}

pub async fn keep_meddling(world: Rc<World>, ledgers: Vec<Rc<Ledger>>) {
    loop {
        world.sleep_up_to(IDLE).await;
        if world.is_calm.get() {
            return;
        }
        let (world, ledger) = (world.clone(), world.pick(&ledgers).expect("there are partitions").clone());
        world.clone().spawn(async move { meddle(&world, &ledger).await.unwrap_or(()) });
    }
}

async fn meddle(world: &Rc<World>, ledger: &Rc<Ledger>) -> Result<(), ErrorCode> {
    let image = world.some_image().ok_or(ErrorCode::NETWORK_EXCEPTION)?;
    let partition = ledger.partition_in(&image)?;
    if ledger.kind == Kind::Trimmed && world.one_in(2) {
        return delete_records(world, ledger).await;
    }
    match world.rng().u8(..10) {
        0..=3 => {
            reassign(world, ledger, "reassignments", Some(other_nodes(world))).await?;
            if world.one_in(3) {
                reassign(world, ledger, "cancelled reassignments", None).await?;
            }
        }
        4..=5 => reassign(world, ledger, "shard moves", Some(other_shard(world, &image, partition)?)).await?,
        6..=7 => {
            world.note("elect preferred leaders");
            ask(world, Command::ElectLeaders { election: Election::Preferred, partitions: None }).await?;
        }
        8 => change_minimum(world, ledger).await?,
        _ if image.topic(SCRATCH_TOPIC).is_some() => {
            ask(world, Command::DeleteTopics(vec![TopicRef::Name(SCRATCH_TOPIC.into())])).await?;
        }
        _ => {
            let topics = vec![NewTopic { name: SCRATCH_TOPIC.into(), ..NewTopic::default() }];
            ask(world, Command::CreateTopics { topics, validate_only: false }).await?;
        }
    }
    Ok(())
}

/// Never fewer than the minimum, since the budget counts on that many copies.
fn other_nodes(world: &World) -> Vec<Place> {
    let mut places: Vec<_> = world.brokers().map(|node| Place { node, shard: None }).collect();
    world.rng().shuffle(&mut places);
    let change = if world.one_in(2) { world.rng().usize(..=2) } else { 1 };
    places.truncate((world.shape.replication + change - 1).max(world.shape.min_in_sync));
    places
}

fn other_shard(world: &World, image: &Image, partition: &Partition) -> Result<Vec<Place>, ErrorCode> {
    let staying = || partition.replicas.iter().filter(|replica| !partition.removing.contains(&replica.node));
    let moves = staying().flat_map(|replica| {
        let shards = (0..image.node(replica.node).map_or(0, |node| node.shard_count)).map(ShardId);
        shards.filter(|shard| *shard != replica.shard).map(|shard| (replica.node, shard))
    });
    let (moved, shard) = world.pick(moves).ok_or(ErrorCode::INVALID_REPLICA_ASSIGNMENT)?;
    Ok(staying().map(|replica| Place { node: replica.node, shard: (replica.node == moved).then_some(shard) }).collect())
}

async fn reassign(
    world: &Rc<World>,
    ledger: &Ledger,
    what: &'static str,
    target: Option<Vec<Place>>,
) -> Result<(), ErrorCode> {
    let describe =
        |place: &Place| place.shard.map_or(place.node.to_string(), |shard| format!("{}/{shard}", place.node));
    match &target {
        Some(places) => {
            world.note(format!("reassign {ledger} to {}", places.iter().map(describe).collect::<Vec<_>>().join(" ")))
        }
        None => world.note(format!("cancel the reassignment of {ledger}")),
    }
    let partitions = vec![(ledger.topic.clone(), vec![Reassignment { index: ledger.id.index, target }])];
    let reply = ask(world, Command::Reassign { partitions, allow_replication_factor_change: true }).await?;
    let Reply::Reassign(mut outcomes) = reply else { panic!("a reassignment was answered with {reply:?}") };
    outcomes.remove(0).1.remove(0).1.map_err(|refusal| refusal.code)?;
    world.history.count(what);
    Ok(())
}

async fn change_minimum(world: &Rc<World>, ledger: &Ledger) -> Result<(), ErrorCode> {
    let minimum = world.shape.min_in_sync + world.rng().usize(..=1);
    world.note(format!("set the minimum of {} to {minimum}", ledger.topic));
    let alterations = vec![set(ledger.topic.clone(), "min.insync.replicas", minimum)];
    ask(world, Command::AlterConfigs { alterations, validate_only: false }).await.map(drop)
}

fn set(topic: Str, key: &'static str, value: usize) -> Alteration {
    let edits = vec![(key.into(), Edit::Set(value.to_string()))];
    Alteration { owner: ConfigOwner::Topic(topic), replaces_all: false, edits }
}

async fn delete_records(world: &Rc<World>, ledger: &Rc<Ledger>) -> Result<(), ErrorCode> {
    let end = ledger.end().0;
    let start = Offset(if world.one_in(3) { end } else { world.rng().i64(end / 2..=end) });
    world.note(format!("delete the records of {ledger} before {start}"));
    ledger.allow_trimming_to(start);
    let (connection, ledger) = (to_leader(world, ledger)?, ledger.clone());
    let reply = connection.send(async move |shard| {
        let route = route_to_leader(&shard, &ledger)?;
        let trim = async move |owner: Rc<Shard>| {
            let partition = owner.partitions.at(route)?;
            let start = start.min(partition.high_watermark());
            partition.log().advance_start(start).await?;
            partition.trimmed_everywhere(start).await
        };
        shard.peers.call(route.shard, trim).await.map_err(|error: PartitionError| error.code())
    });
    reply.in_time(world).await?;
    world.history.count("record deletions");
    Ok(())
}

async fn ask(world: &Rc<World>, command: Command) -> Result<Reply, ErrorCode> {
    let ask = async |shard| controller::ask(&shard, command, TIMEOUT).await.map_err(|refusal| refusal.code);
    Connection::to_any_broker(world)?.send(ask).in_time(world).await
}
