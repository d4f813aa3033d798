//! What a shard-aware listener needs: a node id that leaves room for the shard, and a port for each shard.

use std::fmt;
use std::ops::RangeInclusive;

use crate::error::Conflict;
use crate::{Address, BrokerSettings, Listener, SettingsError, keys};

const NAMES: &str = "shard.aware.listener.names";

/// A shard's broker id is its number times this, plus `node.id`. With the most shards that keeps ids below 2^30, and so
/// clear of `Integer.MAX_VALUE - id`, by which the Java client knows its connection to a coordinator.
pub const SHARD_ID_STRIDE: i32 = 1_000_000;

/// The client id of `bobbin cluster`, which is shown shards on every listener so that it can balance them.
pub const SHARD_VIEW_CLIENT_ID: &str = "bobbin-cluster";

/// Marks the listeners that the setting names.
pub(crate) fn mark(settings: &BrokerSettings, listeners: &mut [Listener]) -> Result<(), Conflict> {
    let controllers = settings.get(&keys::CONTROLLER_LISTENER_NAMES).unwrap_or_default();
    for (name, number) in settings.get(&keys::SHARD_AWARE_LISTENER_NAMES).iter().zip(1..) {
        if controllers.iter().any(|controller| controller.eq_ignore_ascii_case(name)) {
            let problem = format!("item {number} is in controller.listener.names. Name only listeners for clients");
            return Err(Conflict::new(NAMES, problem));
        }
        let Some(listener) = listeners.iter_mut().find(|listener| listener.name.eq_ignore_ascii_case(name)) else {
            let known: Vec<_> = listeners.iter().filter(|it| !it.is_controller).map(|it| it.name.as_str()).collect();
            let problem = format!("item {number} is not in listeners. Choose from {}", known.join(", "));
            return Err(Conflict::new(NAMES, problem));
        };
        listener.is_shard_aware = true;
    }
    if settings.node_id() >= SHARD_ID_STRIDE && listeners.iter().any(|listener| listener.is_shard_aware) {
        let problem = format!(
            "node.id must be below {SHARD_ID_STRIDE}, since a shard's broker id is its number times that, plus node.id. \
             Use a smaller node.id, or remove this setting"
        );
        return Err(Conflict::new(NAMES, problem));
    }
    Ok(())
}

/// Checks that each shard-aware listener has a port for each of `shards`, a count that may depend on the machine.
pub fn check_shard_ports(settings: &BrokerSettings, shards: u16) -> Result<(), SettingsError> {
    let listeners = settings.listeners();
    let of_listener = |listener: &Listener| Ports {
        owner: listener.name.clone(),
        first: Address { host: listener.host.clone(), port: listener.port },
        count: if listener.is_shard_aware { shards } else { 1 },
    };
    let admin = settings.admin_listener().map(|first| Ports { owner: "admin.listener".to_owned(), first, count: 1 });
    let all: Vec<Ports> = listeners.iter().map(of_listener).chain(admin).collect();
    for (listener, ports) in listeners.iter().zip(&all).filter(|(listener, _)| listener.is_shard_aware) {
        let refuse = |key: &str, first: u16, problem: &str| {
            let (name, last) = (&listener.name, *run(first, shards).end());
            let need = format!("{name} is shard-aware, so its {shards} shards need ports {first} to {last}");
            Err(SettingsError(format!("{key}: {need}, but {problem}")))
        };
        for (key, first) in [("listeners", listener.port), ("advertised.listeners", listener.advertised_port)] {
            if *run(first, shards).end() > u16::MAX.into() {
                return refuse(key, first, "ports end at 65535. Choose a lower one");
            }
        }
        if let Some(other) = all.iter().find(|other| other.owner != ports.owner && other.overlap(ports)) {
            return refuse("listeners", listener.port, &format!("{} is at {other}. Move one of the two", other.owner));
        }
    }
    Ok(())
}

/// The consecutive ports that one listener takes.
struct Ports {
    owner: String,
    first: Address,
    count: u16,
}

impl Ports {
    /// Port 0 overlaps with nothing, since it stands for ports that are free.
    fn overlap(&self, other: &Ports) -> bool {
        let [these, those] = [self, other].map(|ports| run(ports.first.port, ports.count));
        let meet = these.start() <= those.end() && those.start() <= these.end();
        meet && self.first.port != 0 && other.first.port != 0 && !self.first.is_other_family_than(&other.first)
    }
}

impl fmt::Display for Ports {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let (first, last) = run(self.first.port, self.count).into_inner();
        if first == last { write!(f, "port {first}") } else { write!(f, "ports {first} to {last}") }
    }
}

fn run(first: u16, count: u16) -> RangeInclusive<u32> {
    u32::from(first)..=u32::from(first) + u32::from(count.saturating_sub(1))
}
