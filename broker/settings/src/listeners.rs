//! Joins `listeners`, `advertised.listeners` and the protocol map into one list.

use std::fmt;
use std::net::{IpAddr, Ipv6Addr};

use bobbin_security::Protocol;

use crate::error::Conflict;
use crate::{BrokerSettings, keys, shard_aware};

const PROTOCOL_MAP: &str = "listener.security.protocol.map";

#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Listener {
    /// In upper case.
    pub name: String,
    pub protocol: Protocol,
    /// Empty for every address. An IPv6 address has no brackets.
    pub host: String,
    /// Zero for any free port.
    pub port: u16,
    /// `None` stands for this machine's name.
    pub advertised_host: Option<String>,
    /// Zero stands for the port that was bound.
    pub advertised_port: u16,
    pub is_controller: bool,
    /// If so, both ports are the first shard's, and the other shards' follow them.
    pub is_shard_aware: bool,
}

#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub struct Address {
    /// Empty for every address. An IPv6 address has no brackets.
    pub host: String,
    pub port: u16,
}

impl Address {
    /// Reads `host:port`, or says what is wrong with it.
    pub fn parse(text: &str) -> Result<Address, String> {
        let (host, port) = text.rsplit_once(':').ok_or("Expected host:port")?;
        let port = port.parse().map_err(|_| "Expected a port from 0 to 65535 after the last colon")?;
        let host = host.strip_prefix('[').and_then(|host| host.strip_suffix(']')).unwrap_or(host);
        let is_name = host.bytes().all(|byte| byte.is_ascii_alphanumeric() || b".-_".contains(&byte));
        let is_ipv6 = host.split('%').next().is_some_and(|address| address.parse::<Ipv6Addr>().is_ok());
        if !is_name && !is_ipv6 {
            return Err("Expected a host name or an IP address before the port".to_owned());
        }
        Ok(Address { host: host.to_owned(), port })
    }

    /// Two listeners may share a port only if one has an IPv4 address and the other an IPv6 one (KIP-797).
    pub(crate) fn is_other_family_than(&self, other: &Address) -> bool {
        let is_ipv4 = |address: &Address| address.host.parse().ok().map(|address: IpAddr| address.is_ipv4());
        is_ipv4(self).zip(is_ipv4(other)).is_some_and(|(this, that)| this != that)
    }

    pub(crate) fn is_wildcard(&self) -> bool {
        self.host.is_empty() || self.host.parse().is_ok_and(|address: IpAddr| address.is_unspecified())
    }
}

impl fmt::Display for Address {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let Address { host, port } = self;
        if host.contains(':') { write!(f, "[{host}]:{port}") } else { write!(f, "{host}:{port}") }
    }
}

pub(crate) fn resolve(settings: &BrokerSettings) -> Result<Vec<Listener>, Conflict> {
    let bound = endpoints("listeners", &settings.get(&keys::LISTENERS))?;
    let advertised = endpoints("advertised.listeners", &settings.get(&keys::ADVERTISED_LISTENERS).unwrap_or_default())?;
    let controllers = settings.get(&keys::CONTROLLER_LISTENER_NAMES).unwrap_or_default();
    let is_controller = |name: &str| controllers.iter().any(|controller| controller.eq_ignore_ascii_case(name));
    check_ports(&bound)?;
    for (name, address) in &advertised {
        check_advertised(name, address, is_controller(name) || bound.iter().any(|(bound, _)| bound == name))?;
    }
    let mut listeners = Vec::new();
    for (name, address) in bound {
        let public = advertised.iter().find(|(other, _)| *other == name).map_or(&address, |(_, public)| public);
        listeners.push(Listener {
            protocol: protocol(settings, &name, is_controller(&name))?,
            advertised_host: (!public.is_wildcard()).then(|| public.host.clone()),
            advertised_port: public.port,
            is_controller: is_controller(&name),
            is_shard_aware: false,
            name,
            host: address.host,
            port: address.port,
        });
    }
    if settings.is_broker() && listeners.iter().all(|listener| listener.is_controller) {
        return Err(Conflict::new("listeners", "none is for clients. Add one such as PLAINTEXT://localhost:9092"));
    }
    shard_aware::mark(settings, &mut listeners)?;
    Ok(listeners)
}

pub(crate) fn endpoints(key: &'static str, items: &[String]) -> Result<Vec<(String, Address)>, Conflict> {
    let mut endpoints = Vec::<(String, Address)>::new();
    for (item, number) in items.iter().zip(1..) {
        let malformed = |why: &str| Conflict::new(key, format!("item {number} is not NAME://host:port. {why}"));
        let is_name = |name: &str| name.bytes().all(|byte| byte.is_ascii_alphanumeric() || b".-_".contains(&byte));
        let parts = item.split_once("://").filter(|(name, _)| !name.is_empty() && is_name(name));
        let (name, address) = parts.ok_or_else(|| malformed("Start it with a name, such as PLAINTEXT://"))?;
        let name = name.to_ascii_uppercase();
        if endpoints.iter().any(|(earlier, _)| *earlier == name) {
            return Err(Conflict::new(key, format!("{name} is there twice. Give each listener a name of its own")));
        }
        endpoints.push((name, Address::parse(address).map_err(|why| malformed(&why))?));
    }
    Ok(endpoints)
}

fn check_ports(bound: &[(String, Address)]) -> Result<(), Conflict> {
    for (index, (name, address)) in bound.iter().enumerate() {
        for (earlier_name, earlier) in &bound[..index] {
            if address.port != 0 && address.port == earlier.port && !address.is_other_family_than(earlier) {
                let problem = format!("{earlier_name} and {name} both use port {}. Change one", address.port);
                return Err(Conflict::new("listeners", problem));
            }
        }
    }
    Ok(())
}

fn check_advertised(name: &str, address: &Address, is_known: bool) -> Result<(), Conflict> {
    let problem = if !is_known {
        format!("{name} is not in listeners. Add it there, or remove it here")
    } else if address.is_wildcard() && !address.host.is_empty() {
        format!("clients cannot connect to {}. Give {name} a host that they can reach", address.host)
    } else {
        return Ok(());
    };
    Err(Conflict::new("advertised.listeners", problem))
}

/// As in Kafka, a controller listener is plain by default only while nothing hints at a secured node.
pub(crate) fn protocol(settings: &BrokerSettings, name: &str, is_controller: bool) -> Result<Protocol, Conflict> {
    let is_secure =
        |item: &String| item.split(':').next().and_then(Protocol::parse).unwrap_or_default() != Protocol::Plaintext;
    let is_all_plain = !settings.is_set(&keys::LISTENER_SECURITY_PROTOCOL_MAP)
        && !settings.get(&keys::LISTENERS).iter().any(is_secure);
    let mapped = protocol_of(&settings.get(&keys::LISTENER_SECURITY_PROTOCOL_MAP), name)?;
    mapped.or((is_controller && is_all_plain).then_some(Protocol::Plaintext)).ok_or_else(|| {
        let name = name.escape_debug();
        Conflict::new(PROTOCOL_MAP, format!("listener {name} has no protocol. Add one, such as {name}:PLAINTEXT"))
    })
}

fn protocol_of(map: &str, listener: &str) -> Result<Option<Protocol>, Conflict> {
    let mut found = None;
    for pair in map.split(',').filter(|pair| !pair.trim().is_empty()) {
        let parsed = pair.split_once(':').and_then(|(name, protocol)| Some((name.trim(), Protocol::parse(protocol)?)));
        let (name, protocol) = parsed.ok_or_else(|| {
            Conflict::new(
                PROTOCOL_MAP,
                format!(
                    "each item must be NAME:PROTOCOL, with one of {}",
                    Protocol::ALL.map(Protocol::name).join(", ")
                ),
            )
        })?;
        if name.eq_ignore_ascii_case(listener) && found.replace(protocol).is_some_and(|earlier| earlier != protocol) {
            return Err(Conflict::new(PROTOCOL_MAP, format!("{listener} has two protocols. Remove one")));
        }
    }
    Ok(found)
}
