//! Limits on how many connections a node has, and on how fast they come.
//!
//! [`Limits`] counts for the whole node, and each port's [`Door`] applies the settings. A connection that turns out to
//! be another node's stops counting.

mod door;

use std::collections::HashMap;
use std::net::IpAddr;
use std::sync::{Arc, Mutex, MutexGuard};

pub(super) use door::Door;

/// Connections beyond the limits that may yet prove to be nodes: one from each shard of many peers.
const RESERVE_FOR_NODES: usize = 1024;

/// Its lock is taken when a connection opens or ends.
pub(crate) struct Limits {
    /// More would take the descriptors that storage needs.
    max_sockets: usize,
    counts: Mutex<Counts>,
}

#[derive(Default)]
struct Counts {
    /// On the listeners that are not a controller's.
    clients: usize,
    in_reserve: usize,
    by_listener: HashMap<Arc<str>, usize>,
    /// Apart for controllers' listeners, so that clients on a node's host cannot keep it from the quorum.
    by_address: HashMap<(bool, IpAddr), usize>,
}

/// Where a connection is counted.
#[derive(Clone)]
struct Origin {
    listener: Arc<str>,
    is_controller: bool,
    address: IpAddr,
}

/// The limits that apply to one new connection.
#[derive(Clone, Copy)]
struct Room {
    /// `None` on a listener that clients of other listeners must not crowd out.
    on_node: Option<usize>,
    on_listener: usize,
    for_address: usize,
    admits_nodes: bool,
}

#[derive(Debug, PartialEq, Eq)]
enum Crowded {
    Address,
    Listener,
}

/// Counts one connection until it is dropped.
pub(super) struct Ticket {
    limits: Arc<Limits>,
    origin: Origin,
    pub is_for_nodes_only: bool,
}

impl Limits {
    pub fn new(max_sockets: usize) -> Arc<Limits> {
        Arc::new(Limits { max_sockets, counts: Mutex::default() })
    }

    fn take(self: &Arc<Self>, origin: Origin, room: Room) -> Result<Ticket, Crowded> {
        let (mut counts, address) = (self.counts(), (origin.is_controller, origin.address));
        if counts.by_address.get(&address).copied().unwrap_or(0) >= room.for_address {
            return Err(Crowded::Address);
        }
        let on_listener = counts.by_listener.get(&origin.listener).copied().unwrap_or(0);
        let is_full = on_listener >= room.on_listener.min(self.max_sockets)
            || room.on_node.is_some_and(|max| counts.clients >= max.min(self.max_sockets));
        if !is_full {
            counts.clients += usize::from(!origin.is_controller);
            counts.by_listener.insert(origin.listener.clone(), on_listener + 1);
        } else if room.admits_nodes && counts.in_reserve < RESERVE_FOR_NODES.min(self.max_sockets / 8) {
            counts.in_reserve += 1;
        } else {
            return Err(Crowded::Listener);
        }
        *counts.by_address.entry(address).or_default() += 1;
        Ok(Ticket { limits: self.clone(), origin, is_for_nodes_only: is_full })
    }

    fn counts(&self) -> MutexGuard<'_, Counts> {
        self.counts.lock().expect("a panic ends the process")
    }
}

impl Drop for Ticket {
    fn drop(&mut self) {
        let (mut counts, origin) = (self.limits.counts(), &self.origin);
        release(&mut counts.by_address, &(origin.is_controller, origin.address));
        if self.is_for_nodes_only {
            counts.in_reserve -= 1;
        } else {
            counts.clients -= usize::from(!origin.is_controller);
            release(&mut counts.by_listener, &origin.listener);
        }
    }
}

fn release<K: Eq + std::hash::Hash>(counts: &mut HashMap<K, usize>, key: &K) {
    let count = counts.get_mut(key).expect("a ticket is counted");
    *count -= 1;
    if *count == 0 {
        counts.remove(key);
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    const ANY: Room =
        Room { on_node: Some(usize::MAX), on_listener: usize::MAX, for_address: usize::MAX, admits_nodes: false };

    fn origin(listener: &str, host: u8) -> Origin {
        Origin { listener: listener.into(), is_controller: listener == "CONTROLLER", address: [127, 0, 0, host].into() }
    }

    #[test]
    fn clients_leave_descriptors_for_storage_and_for_nodes() {
        let (limits, for_nodes) = (Limits::new(16), Room { admits_nodes: true, ..ANY });
        let clients: Vec<_> = (0..100).map_while(|host| limits.take(origin("A", host), ANY).ok()).collect();
        let nodes: Vec<_> = (0..100).map_while(|host| limits.take(origin("B", host), for_nodes).ok()).collect();
        assert_eq!((clients.len(), nodes.len()), (16, 2));
        assert!(nodes.iter().all(|it| it.is_for_nodes_only) && !clients.iter().any(|it| it.is_for_nodes_only));

        drop((clients, nodes));
        let counts = limits.counts();
        assert_eq!(
            (counts.clients, counts.in_reserve, counts.by_listener.len(), counts.by_address.len()),
            (0, 0, 0, 0)
        );
    }

    #[test]
    fn an_address_is_counted_over_listeners_but_apart_for_controllers() {
        let (limits, room) = (Limits::new(100), Room { for_address: 1, ..ANY });
        let _first = limits.take(origin("A", 1), room).unwrap();
        assert_eq!(limits.take(origin("B", 1), room).err(), Some(Crowded::Address));
        assert_eq!(limits.take(origin("B", 2), room).err(), None);
        assert_eq!(limits.take(origin("CONTROLLER", 1), room).err(), None);
    }
}
