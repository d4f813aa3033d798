//! What must come true once faults have stopped: the cluster is whole, clients get on, and every replica has it all.

use std::collections::BTreeSet;
use std::rc::Rc;
use std::time::Duration;

use bobbin_cluster::{Image, MemberView, Partition, Standing};
use bobbin_protocol::{ErrorCode, NodeId, Offset};
use bobbin_shard::controller;
use bobbin_shard::sim::{SimMachine, SimNode};

use crate::connection::Connection;
use crate::consumer::Manner;
use crate::ledger::Ledger;
use crate::world::World;
use crate::{consumer, faults};

/// Several times the longest timeout that the shapes set.
const LIMIT: Duration = Duration::from_secs(25);
const INTERVAL: Duration = Duration::from_millis(100);

pub async fn settle(world: &Rc<World>) {
    eventually(world, async || {
        world.cluster.machines.iter().for_each(|machine| faults::start(world, machine));
        let image = world.newest_image();
        world.cluster.machines.iter().try_for_each(|machine| check_node(&image, machine))?;
        for topic in image.topics() {
            if let Some(index) = topic.partitions.iter().position(|partition| !is_whole(partition)) {
                return Err(format!("{}-{index} is {:?}", topic.name, topic.partitions[index]));
            }
        }
        check_quorum(world).await?;
        world.check_clients()
    })
    .await;
}

/// Reads every replica from its start to its end. That may still find rot, and then waits for the fresh copy.
pub async fn audit(world: &Rc<World>, ledgers: &[Rc<Ledger>]) {
    for ledger in ledgers {
        let mut audited = BTreeSet::new();
        eventually(world, async || {
            let image = world.newest_image();
            for replica in &ledger.partition_in(&image).expect("the topic is still there").replicas {
                if !audited.contains(&(replica.node, replica.incarnation)) {
                    let read = read_whole(world, ledger, replica.node).await;
                    read.map_err(|problem| format!("{ledger} on node {}: {problem}", replica.node))?;
                    audited.insert((replica.node, replica.incarnation));
                }
            }
            Ok(())
        })
        .await;
        let epoch = ledger.partition_in(&world.newest_image()).map_or(0, |partition| partition.leader_epoch.0);
        world.history.add("leader epochs", epoch as u64);
    }
    for ledger in ledgers {
        ledger.check_compaction(&world.outcomes);
        ledger.check_markers();
    }
}

/// Every controller is a voter, under its present folder id, and holds all that is committed.
pub async fn check_quorum(world: &Rc<World>) -> Result<(), String> {
    let describe = async |shard| controller::describe_quorum(&shard).await.map_err(|refusal| refusal.code);
    let view = async { Connection::to_any_broker(world)?.send(describe).in_time(world).await };
    let view = view.await.map_err(|code| format!("describing the quorum gets {code}"))?;
    let is_sound = |member: &MemberView| {
        member.voter.folder_id == SimNode::folder_id(&world.cluster.machine(member.voter.node).disk())
            && member.log_end >= Some(view.high_watermark)
    };
    let is_whole = view.voters.len() == world.shape.layout.controllers.len() && view.voters.iter().all(is_sound);
    if is_whole { Ok(()) } else { Err(format!("the quorum is {view:?}")) }
}

pub async fn eventually(world: &World, mut check: impl AsyncFnMut() -> Result<(), String>) {
    let deadline = world.sim.now() + LIMIT;
    while let Err(problem) = check().await {
        assert!(world.sim.now() < deadline, "no recovery within {LIMIT:?}: {problem}");
        world.sleep(INTERVAL).await;
    }
}

fn check_node(image: &Image, machine: &SimMachine) -> Result<(), String> {
    let id = machine.id;
    let node =
        machine.serving().filter(|_| !machine.is_stopping()).ok_or_else(|| format!("node {id} does not serve"))?;
    let version = node.shards[0].metadata.image().version;
    if version != image.version {
        return Err(format!("node {id} has image {version}, not {}", image.version));
    }
    if machine.settings.is_broker() && image.standing(id) != Standing::Active {
        return Err(format!("node {id} is {:?}", image.standing(id)));
    }
    Ok(())
}

fn is_whole(partition: &Partition) -> bool {
    partition.in_sync.len() == partition.replicas.len() && !partition.is_reassigning()
}

async fn read_whole(world: &Rc<World>, ledger: &Rc<Ledger>, node: NodeId) -> Result<(), String> {
    let describe = |code: ErrorCode| code.to_string();
    let (connection, mut position) = (Connection::open(world, node).map_err(describe)?, Offset(0));
    // It gets to the high watermark only if no transaction hangs.
    let manner = Manner { max_wait: Duration::ZERO, is_read_committed: true };
    loop {
        let page = consumer::fetch(world, ledger, &connection, position, manner).await.map_err(describe)?;
        let is_stuck = std::mem::replace(&mut position, page.next) == page.next;
        match page.high_watermark {
            Some(end) if position >= end && end >= ledger.end() => return Ok(()),
            Some(end) if is_stuck => return Err(format!("it serves up to {position} of {end}, not {}", ledger.end())),
            _ => {}
        }
    }
}
