//! The choice of a shard for each new connection.

use std::sync::Arc;
use std::sync::atomic::{AtomicUsize, Ordering::Relaxed};

use bobbin_protocol::ShardId;

use crate::net::limits::{Limits, Ticket};

/// Each shard's CPU and how many connections it has.
#[derive(Clone)]
pub(crate) struct Placement {
    shards: Arc<[(Option<usize>, AtomicUsize)]>,
    pub(super) limits: Arc<Limits>,
}

/// Counts one connection against a shard, and against the node's limits, until it is dropped.
pub(in crate::net) struct Seat {
    placement: Placement,
    pub(super) shard: usize,
    ticket: Option<Ticket>,
}

impl Placement {
    pub fn new(cpus: &[Option<usize>], limits: Arc<Limits>) -> Placement {
        Placement { shards: cpus.iter().map(|cpu| (*cpu, AtomicUsize::new(0))).collect(), limits }
    }

    /// Chooses the shard on the CPU that receives the connection's packets, unless it has an eighth more than another.
    pub(super) fn seat(&self, incoming_cpu: Option<usize>) -> Seat {
        let load = |shard: &usize| self.shards[*shard].1.load(Relaxed);
        let lightest = (0..self.shards.len()).min_by_key(load).expect("a node has a shard");
        let nearest = self.shards.iter().position(|(cpu, _)| cpu.is_some() && *cpu == incoming_cpu);
        self.seat_on(nearest.filter(|nearest| load(nearest) <= load(&lightest) * 9 / 8).unwrap_or(lightest))
    }

    pub(super) fn seat_on(&self, shard: usize) -> Seat {
        self.shards[shard].1.fetch_add(1, Relaxed);
        Seat { placement: self.clone(), shard, ticket: None }
    }
}

impl Seat {
    pub(super) fn hold(&mut self, ticket: Ticket) {
        self.ticket = Some(ticket);
    }

    /// Whether the listener was full, and took the connection only in case it is another node's.
    pub fn is_for_nodes_only(&self) -> bool {
        self.ticket.as_ref().is_some_and(|ticket| ticket.is_for_nodes_only)
    }

    pub fn move_to(&mut self, shard: ShardId) {
        self.placement.shards[shard.index()].1.fetch_add(1, Relaxed);
        self.placement.shards[self.shard].1.fetch_sub(1, Relaxed);
        self.shard = shard.index();
    }
}

impl Drop for Seat {
    fn drop(&mut self) {
        self.placement.shards[self.shard].1.fetch_sub(1, Relaxed);
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_connection_goes_to_the_cpu_that_receives_it() {
        let placement = Placement::new(&[Some(4), Some(6)], Limits::new(100));
        assert_eq!(placement.seat(Some(6)).shard, 1);
        assert_eq!(placement.seat(Some(4)).shard, 0);
    }

    #[test]
    fn a_connection_that_moves_counts_against_its_new_shard() {
        let placement = Placement::new(&[None, None], Limits::new(100));
        let loads = || placement.shards.iter().map(|(_, load)| load.load(Relaxed)).collect::<Vec<_>>();
        let mut seat = placement.seat(None);
        seat.move_to(ShardId(1));
        assert_eq!(loads(), [0, 1]);
        drop(seat);
        assert_eq!(loads(), [0, 0]);
    }

    #[test]
    fn one_busy_queue_does_not_unbalance_the_shards() {
        let placement = Placement::new(&[Some(4), Some(6)], Limits::new(100));
        let seats: Vec<_> = (0..100).map(|_| placement.seat(Some(6))).collect();
        assert!((50..=54).contains(&seats.iter().filter(|seat| seat.shard == 1).count()));
    }
}
