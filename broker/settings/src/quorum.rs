//! A node's place in its cluster: its roles, the controllers, and the listeners that nodes reach each other by.
//!
//! The checks are Kafka's, except that a node alone need not describe a quorum or a listener that nobody would use.

use bobbin_security::Protocol;

use crate::error::Conflict;
use crate::{Address, BrokerSettings, Listener, keys, listeners};

const VOTERS: &str = "controller.quorum.voters";
const BOOTSTRAP_SERVERS: &str = "controller.quorum.bootstrap.servers";
const CONTROLLER_NAMES: &str = "controller.listener.names";
const INTER_BROKER_NAME: &str = "inter.broker.listener.name";
const INTER_BROKER_PROTOCOL: &str = "security.inter.broker.protocol";

const LOOPBACK_HOSTS: [&str; 3] = ["localhost", "127.0.0.1", "::1"];

type Controller = (Option<i32>, Address);

#[derive(Clone, Default)]
pub(crate) struct Quorum {
    pub controllers: Vec<Controller>,
    pub is_alone: bool,
    /// Until the listener is bound, the host may be empty and the port zero.
    pub own_address: Option<Address>,
    pub inter_broker_listener: String,
    /// The listener by which controllers are reached. `None` if there can be no other node.
    pub controller_route: Option<(String, Protocol)>,
}

pub(crate) fn resolve(settings: &BrokerSettings) -> Result<Quorum, Conflict> {
    let (voters, servers) = (voters(settings)?, bootstrap_servers(settings)?);
    let controllers = if voters.is_empty() { servers } else { voters };
    let listener = controller_listener(settings);
    let is_self = |(id, address): &Controller| match id {
        Some(id) => *id == settings.node_id(),
        None => is_own(settings, listener.as_ref(), address),
    };
    // Without a port to go by, several addresses on this host are several nodes.
    let lists_only_itself = (listener.is_some() || controllers.len() <= 1) && controllers.iter().all(is_self);
    let is_alone = settings.is_broker() && settings.is_controller() && lists_only_itself;
    if !is_alone {
        check_controllers(settings, &controllers)?;
        check_listeners(settings, listener.is_some())?;
    }
    let listener = listener.filter(|_| !controllers.is_empty());
    let own_address = listener.map(|listener| own_address(settings, &listener, &controllers)).transpose()?;
    let controller_route = if is_alone && own_address.is_none() { None } else { controller_route(settings)? };
    let inter_broker_listener = inter_broker_listener(settings, controller_route.is_some() || !is_alone)?;
    Ok(Quorum { controllers, is_alone, own_address, inter_broker_listener, controller_route })
}

/// The one that this node has, or else the first that is named.
fn controller_route(settings: &BrokerSettings) -> Result<Option<(String, Protocol)>, Conflict> {
    let first = || Some(settings.get(&keys::CONTROLLER_LISTENER_NAMES)?.first()?.to_ascii_uppercase());
    let name = controller_listener(settings).map(|listener| listener.name).or_else(first);
    name.map(|name| listeners::protocol(settings, &name, true).map(|protocol| (name, protocol))).transpose()
}

/// What is allowed, but is unlikely to be meant.
pub(crate) fn warnings(settings: &BrokerSettings) -> Vec<String> {
    let mut warnings = Vec::new();
    for (what, name, replicas) in [
        ("consumer groups", "offsets.topic", settings.get(&keys::OFFSETS_TOPIC_REPLICATION_FACTOR)),
        ("transactions", "transaction.state.log", settings.get(&keys::TRANSACTION_STATE_LOG_REPLICATION_FACTOR)),
    ] {
        if settings.is_alone() && replicas > 1 {
            warnings.push(format!(
                "{what} will not work: {name}.replication.factor is {replicas}, and there is one node. Set it to 1"
            ));
        }
    }
    let is_given = |key| !settings.get::<Vec<String>>(key).is_empty();
    if is_given(&keys::CONTROLLER_QUORUM_VOTERS) && is_given(&keys::CONTROLLER_QUORUM_BOOTSTRAP_SERVERS) {
        warnings.push(format!("{BOOTSTRAP_SERVERS} has no effect, since {VOTERS} is set"));
    }
    if matches!(settings.controllers()[..], [(None, _)])
        && settings.is_alone()
        && settings.controller_address().is_none()
    {
        warnings
            .push("this node has no controller listener, so it joins no other node and none can join it".to_owned());
    }
    let heartbeat_ms = settings.get(&keys::BROKER_HEARTBEAT_INTERVAL_MS);
    if !settings.is_alone() && heartbeat_ms >= settings.get(&keys::BROKER_SESSION_TIMEOUT_MS) {
        warnings.push("broker.heartbeat.interval.ms should be well below broker.session.timeout.ms".to_owned());
    }
    warnings
}

fn voters(settings: &BrokerSettings) -> Result<Vec<Controller>, Conflict> {
    let mut voters = Vec::<Controller>::new();
    for (item, number) in settings.get(&keys::CONTROLLER_QUORUM_VOTERS).iter().zip(1..) {
        let malformed = |why: &str| Conflict::new(VOTERS, format!("item {number} is not id@host:port. {why}"));
        let parts = item.split_once('@').and_then(|(id, address)| Some((id.parse::<i32>().ok()?, address)));
        let (id, address) = parts.filter(|(id, _)| *id >= 0).ok_or_else(|| malformed("Start it with a node.id"))?;
        let address = Address::parse(address).map_err(|why| malformed(&why))?;
        if voters.iter().any(|(other_id, other)| *other_id == Some(id) || *other == address) {
            let problem = format!("item {number} repeats an id or an address. Give each voter its own");
            return Err(Conflict::new(VOTERS, problem));
        }
        voters.push((Some(id), address));
    }
    Ok(voters)
}

fn bootstrap_servers(settings: &BrokerSettings) -> Result<Vec<Controller>, Conflict> {
    let server = |(item, number): (&String, usize)| match Address::parse(item) {
        Ok(address) => Ok((None, address)),
        Err(why) => Err(Conflict::new(BOOTSTRAP_SERVERS, format!("item {number} is not host:port. {why}"))),
    };
    settings.get(&keys::CONTROLLER_QUORUM_BOOTSTRAP_SERVERS).iter().zip(1..).map(server).collect()
}

/// The first of `controller.listener.names` that the node listens on.
fn controller_listener(settings: &BrokerSettings) -> Option<Listener> {
    let names = settings.get(&keys::CONTROLLER_LISTENER_NAMES).unwrap_or_default();
    names.iter().find_map(|name| settings.listeners().into_iter().find(|it| it.name.eq_ignore_ascii_case(name)))
}

/// An address carries no node id. One that names this node in another way is found out by connecting to it.
fn is_own(settings: &BrokerSettings, controller: Option<&Listener>, Address { host, port }: &Address) -> bool {
    let has_host = |it: &Listener| it.host == *host || it.advertised_host.as_ref() == Some(host);
    let is_this_host = LOOPBACK_HOSTS.contains(&host.as_str()) || settings.listeners().iter().any(has_host);
    is_this_host && controller.is_none_or(|it| [it.port, it.advertised_port].contains(port))
}

fn check_controllers(settings: &BrokerSettings, controllers: &[Controller]) -> Result<(), Conflict> {
    let node_id = settings.node_id();
    let Some((first_id, _)) = controllers.first() else {
        let problem = format!("a node with one role needs the controllers. Set {VOTERS} or {BOOTSTRAP_SERVERS}");
        return Err(Conflict::new("process.roles", problem));
    };
    let key = if first_id.is_some() { VOTERS } else { BOOTSTRAP_SERVERS };
    let is_voter = controllers.iter().any(|(id, _)| *id == Some(node_id));
    let problem = if let Some((_, address)) = controllers.iter().find(|(_, it)| it.is_wildcard() || it.port == 0) {
        format!("nodes cannot connect to {address}. Give a host and a port that they can reach")
    } else if is_voter && !settings.is_controller() {
        format!("it lists node {node_id}, which is only a broker. Change node.id, or add controller to process.roles")
    } else if !is_voter && settings.is_controller() && key == VOTERS {
        format!("it lacks this controller, node {node_id}. Add it, or use {BOOTSTRAP_SERVERS} to join a running quorum")
    } else {
        return Ok(());
    };
    Err(Conflict::new(key, problem))
}

fn check_listeners(settings: &BrokerSettings, has_controller_listener: bool) -> Result<(), Conflict> {
    let names = settings.get(&keys::CONTROLLER_LISTENER_NAMES).unwrap_or_default();
    let Some(name) = names.first().map(|name| name.escape_debug()) else {
        return Err(Conflict::new(CONTROLLER_NAMES, "a node of a cluster needs it. Set it to CONTROLLER"));
    };
    let for_clients = settings.listeners().into_iter().find(|listener| !listener.is_controller);
    let problem = match (settings.is_controller(), has_controller_listener, for_clients) {
        (true, false, _) => format!("none is in {CONTROLLER_NAMES}. Add one such as {name}://:9093"),
        (false, true, _) => format!("one is in {CONTROLLER_NAMES}, but this node is only a broker. Remove it here"),
        (_, _, Some(Listener { name, .. })) if !settings.is_broker() => {
            format!("{name} is for clients, but this node is only a controller. Remove it")
        }
        _ => return Ok(()),
    };
    Err(Conflict::new("listeners", problem))
}

/// What is advertised, or else what the voters say, or else where it listens.
fn own_address(settings: &BrokerSettings, listener: &Listener, all: &[Controller]) -> Result<Address, Conflict> {
    let advertised = settings.get(&keys::ADVERTISED_LISTENERS).unwrap_or_default();
    let advertised = listeners::endpoints("advertised.listeners", &advertised)?;
    let is_advertised = advertised.iter().any(|(name, _)| *name == listener.name);
    Ok(match all.iter().find(|(id, _)| *id == Some(settings.node_id())) {
        Some((_, address)) if !is_advertised && !address.is_wildcard() => address.clone(),
        _ => Address { host: listener.advertised_host.clone().unwrap_or_default(), port: listener.advertised_port },
    })
}

/// No listener stands in for a missing one, since it would take hellos from nodes and escape `max.connections`.
fn inter_broker_listener(settings: &BrokerSettings, can_have_peers: bool) -> Result<String, Conflict> {
    let given = settings.get(&keys::INTER_BROKER_LISTENER_NAME);
    let has_protocol = settings.is_set(&keys::SECURITY_INTER_BROKER_PROTOCOL);
    if given.is_some() && has_protocol {
        return Err(Conflict::new(INTER_BROKER_PROTOCOL, format!("{INTER_BROKER_NAME} is set too. Remove one")));
    }
    let name = given.unwrap_or_else(|| settings.get(&keys::SECURITY_INTER_BROKER_PROTOCOL)).to_ascii_uppercase();
    let known: Vec<_> = settings.listeners().into_iter().filter(|it| !it.is_controller).map(|it| it.name).collect();
    // A controller needs the name, to find the brokers' addresses, and has no such listener itself.
    if known.is_empty() || known.contains(&name) || !can_have_peers {
        return Ok(name);
    }
    let problem = format!("it must name a listener that is not a controller's: {}", known.join(", "));
    Err(Conflict::new(if has_protocol { INTER_BROKER_PROTOCOL } else { INTER_BROKER_NAME }, problem))
}
