//! Chooses the nodes for new partitions.
//!
//! A partition's replicas go to as many racks as there are. Within that rule, full nodes come last, fenced ones before
//! them, and each node gets its share of the topic's leaders and replicas. What does not divide evenly goes to the nodes
//! that hold least.

use std::collections::BTreeMap;

use bobbin_protocol::{ErrorCode, NodeId};

use super::ledger::Ledger;
use super::load::Count;
use crate::{Partition, Place, Refusal, Replica, Standing};

/// The topic's id already sets its first replicas apart from all earlier ones.
const FIRST_INCARNATION: u64 = 1;

/// `count` partitions with `copies` replicas each, to join those that their topic has at `present`.
pub(super) fn place(
    ledger: &Ledger,
    present: &[Partition],
    count: usize,
    copies: usize,
) -> Result<Vec<Partition>, Refusal> {
    let mut ring = Ring::new(ledger, present);
    let (registered, active) = (ring.0.len(), ring.0.iter().filter(|seat| seat.is_active).count());
    let refuse = |why: &str| {
        let message = format!("Unable to replicate the partition {copies} time(s): {why}.");
        Err(Refusal::new(ErrorCode::INVALID_REPLICATION_FACTOR, message))
    };
    if active == 0 {
        return refuse("All brokers are currently fenced");
    }
    if copies > registered {
        return refuse(&format!(
            "The target replication factor of {copies} cannot be reached because only {registered} broker(s) are \
             registered"
        ));
    }
    let mut lists = Vec::with_capacity(count);
    while lists.len() < count {
        let size = active.min(count - lists.len());
        lists.extend(ring.deal_round(
            Round { number: (present.len() + lists.len()) / active, size, is_full: size == active },
            copies,
        ));
    }
    Ok(lay_out(ledger, present, lists.iter().map(Vec::as_slice)))
}

/// Makes a partition of each list of places, to join those that their topic has at `present`.
pub(super) fn lay_out<'a>(
    ledger: &Ledger,
    present: &[Partition],
    lists: impl Iterator<Item = &'a [Place]> + Clone,
) -> Vec<Partition> {
    let mut partitions: Vec<_> = lists.clone().map(|places| new_partition(ledger, places)).collect();
    ledger.load().spread(present, &mut partitions);
    let replicas = partitions.iter_mut().flat_map(|partition| &mut partition.replicas);
    for (replica, place) in replicas.zip(lists.flatten()) {
        replica.shard = ledger.load().named_shard(*place).unwrap_or(replica.shard);
    }
    partitions
}

fn new_partition(ledger: &Ledger, places: &[Place]) -> Partition {
    let nodes = places.iter().map(|place| place.node);
    let in_sync: Vec<_> = nodes.clone().filter(|node| ledger.image().standing(*node) == Standing::Active).collect();
    let replicas = nodes.map(|node| Replica { node, incarnation: FIRST_INCARNATION, ..Replica::default() }).collect();
    Partition { leader: in_sync.first().copied(), replicas, in_sync, ..Partition::default() }
}

/// Partitions that are dealt together. In a full round, each active node leads one.
#[derive(Clone, Copy)]
struct Round {
    number: usize,
    size: usize,
    is_full: bool,
}

struct Seat {
    node: NodeId,
    /// Nodes that name no rack share one.
    rack: usize,
    is_active: bool,
    in_topic: Count,
    in_all: Count,
    max_replicas: usize,
}

impl Seat {
    fn is_full(&self) -> bool {
        self.in_all.replicas >= self.max_replicas
    }
}

/// The registered nodes, with racks taking turns.
struct Ring(Vec<Seat>);

impl Ring {
    fn new(ledger: &Ledger, present: &[Partition]) -> Ring {
        let in_topic = ledger.load().with_only(present);
        let mut racks = BTreeMap::<_, Vec<_>>::new();
        ledger.image().nodes().for_each(|node| racks.entry(&node.rack).or_default().push(node));
        let (mut seats, max_replicas) = (Vec::new(), ledger.max_replicas);
        for (rack, nodes) in racks.into_values().enumerate() {
            for (turn, node) in nodes.into_iter().enumerate() {
                let (in_topic, in_all) = (in_topic.of_node(node.id), ledger.load().of_node(node.id));
                let is_active = node.standing == Standing::Active;
                seats.push((turn, Seat { node: node.id, rack, is_active, in_topic, in_all, max_replicas }));
            }
        }
        seats.sort_by_key(|(turn, seat)| (!seat.is_active, *turn));
        Ring(seats.into_iter().map(|(_, seat)| seat).collect())
    }

    /// Deals all leaders, then all first followers, and so on.
    fn deal_round(&mut self, round: Round, copies: usize) -> Vec<Vec<Place>> {
        let mut lists = vec![Vec::with_capacity(copies); round.size];
        for rank in 0..copies {
            for list in &mut lists {
                let Some(at) = (if rank == 0 { self.next_leader() } else { self.next_follower(list, round) }) else {
                    continue;
                };
                self.0[at].in_topic.add(rank == 0);
                self.0[at].in_all.add(rank == 0);
                list.push(at);
            }
        }
        lists.into_iter().map(|list| list.into_iter().map(|at| self.0[at].node.into()).collect()).collect()
    }

    fn next_leader(&self) -> Option<usize> {
        let active = self.0.iter().enumerate().filter(|(_, seat)| seat.is_active);
        active.min_by_key(|(_, seat)| (seat.is_full(), seat.in_topic, seat.in_all)).map(|(at, _)| at)
    }

    /// Ties go to the next seat from a point that lies a fixed way round from the leader. So a full round comes out
    /// exactly even. The way differs from round to round, so a node's leaderships pass to many nodes when it fails.
    fn next_follower(&self, taken: &[usize], round: Round) -> Option<usize> {
        let seats = self.0.len();
        let (mut is_taken, mut in_rack) = (vec![false; seats], vec![0_usize; seats]);
        for &at in taken {
            is_taken[at] = true;
            in_rack[self.0[at].rack] += 1;
        }
        let start = taken.first()? + 1 + round.number.checked_rem(seats - 1)?;
        (start..start + seats).map(|at| at % seats).filter(|at| !is_taken[*at]).min_by_key(|at| {
            let seat = &self.0[*at];
            (
                in_rack[seat.rack],
                seat.is_full(),
                !seat.is_active,
                seat.in_topic.replicas,
                if round.is_full { 0 } else { seat.in_all.replicas },
            )
        })
    }
}
