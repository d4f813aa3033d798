//! Decides about each new connection to one port, by the settings and quotas of that moment.

use std::cell::{Cell, RefCell};
use std::collections::HashMap;
use std::net::{IpAddr, TcpStream};
use std::rc::Rc;
use std::sync::Arc;
use std::time::Duration;

use bobbin_cluster::QuotaKind;
use bobbin_settings::{BrokerSettings, keys};
use bobbin_storage::env::Priority;

use super::{Crowded, Limits, Origin, Room, Ticket};
use crate::net::Network;
use crate::net::peers::Admits;
use crate::quota::{Bucket, Rate, Window};
use crate::reactor::Names;

/// A place may come free on any shard, or by a change of settings, so a full listener looks again this often.
const RETRY_INTERVAL: Duration = Duration::from_millis(20);
/// Refused connections that are kept open for a while, to slow their clients down. Further ones are closed at once.
const MAX_HELD: usize = 64;
const WARNING_INTERVAL: Duration = Duration::from_secs(10);

pub(in crate::net) struct Door<'a> {
    network: &'a Network,
    limits: Arc<Limits>,
    listener: Arc<str>,
    admits: Admits,
    /// `max.connections.per.ip.overrides` as written, and with its names resolved.
    overrides: RefCell<(String, HashMap<IpAddr, usize>)>,
    /// Has a clone for each connection that is held.
    held: Rc<()>,
    next_warning: Cell<Duration>,
}

impl<'a> Door<'a> {
    pub fn new(network: &'a Network, limits: Arc<Limits>, listener: &str, admits: Admits) -> Door<'a> {
        let (overrides, held, next_warning) = Default::default();
        Door { network, limits, listener: listener.into(), admits, overrides, held, next_warning }
    }

    /// Waits while the node is full or connections come too fast; later ones wait in the kernel's queue meanwhile.
    /// An address that is over a limit of its own is refused instead, so that it holds up nobody else.
    pub async fn admit(&self, stream: TcpStream, address: IpAddr) -> Option<(TcpStream, Ticket)> {
        let too_soon = self.charge_address(address);
        if !too_soon.is_zero() {
            self.refuse(address, "its connection_creation_rate quota");
            self.close_after(too_soon, stream);
            return None;
        }
        let ticket = self.ticket(address).await?;
        let delay = self.charge_arrival();
        if !delay.is_zero() {
            self.warn(format_args!("delays new connections, at max.connection.creation.rate"));
            self.pause(delay).await;
        }
        Some((stream, ticket))
    }

    async fn ticket(&self, address: IpAddr) -> Option<Ticket> {
        let origin = Origin { listener: self.listener.clone(), is_controller: self.admits == Admits::Control, address };
        loop {
            let settings = self.network.shard.settings.current();
            self.resolve_overrides(&settings).await;
            match self.limits.take(origin.clone(), self.room(&settings, address)) {
                Ok(ticket) => {
                    if ticket.is_for_nodes_only {
                        self.warn(format_args!("takes only nodes, at max.connections or the limit on open files"));
                    }
                    return Some(ticket);
                }
                Err(Crowded::Address) => {
                    self.refuse(address, "max.connections.per.ip");
                    return None;
                }
                Err(Crowded::Listener) => {
                    self.warn(format_args!("takes no connection, at max.connections or the limit on open files"));
                    self.pause(RETRY_INTERVAL).await;
                }
            }
        }
    }

    fn room(&self, settings: &BrokerSettings, address: IpAddr) -> Room {
        let overridden = self.overrides.borrow().1.get(&address).copied();
        Room {
            on_node: (!self.is_protected(settings)).then(|| settings.get(&keys::MAX_CONNECTIONS) as usize),
            on_listener: settings.for_listener(&self.listener, &keys::MAX_CONNECTIONS) as usize,
            for_address: overridden.unwrap_or_else(|| settings.get(&keys::MAX_CONNECTIONS_PER_IP) as usize),
            admits_nodes: self.admits != Admits::Nothing,
        }
    }

    /// Whether only the listener's own connections count against it. As in Kafka, that holds for the one between
    /// brokers if clients have another.
    fn is_protected(&self, settings: &BrokerSettings) -> bool {
        let for_clients = || settings.listeners().iter().filter(|it| !it.is_controller && !it.is_shard_aware).count();
        self.admits == Admits::Control || (*self.listener == *settings.inter_broker_listener() && for_clients() > 1)
    }

    async fn resolve_overrides(&self, settings: &BrokerSettings) {
        let written = settings.get(&keys::MAX_CONNECTIONS_PER_IP_OVERRIDES);
        if self.overrides.borrow().0 == written {
            return;
        }
        let (names, mut resolved) = (Names::default(), HashMap::new());
        for (host, max) in settings.connection_overrides() {
            match names.resolve(host.trim_matches(['[', ']']), 0).await {
                Ok(found) => resolved.extend(found.iter().map(|it| (it.ip().to_canonical(), max))),
                Err(error) => tracing::warn!("max.connections.per.ip.overrides: cannot resolve {host:?}: {error}"),
            }
        }
        self.overrides.replace((written, resolved));
    }

    /// Counts the connection against its address's quota, or says by how much it came too soon.
    fn charge_address(&self, address: IpAddr) -> Duration {
        let (shard, now) = (&self.network.shard, self.network.now());
        let Some(limit) = shard.metadata.image().quotas().of_address(address) else { return Duration::ZERO };
        let Window { step, burst } = Window::of(&shard.settings.current());
        let rate = Rate { per_second: limit, burst, max_debt: step };
        let quota = (QuotaKind::ConnectionCreationRate, limit.to_bits());
        let bucket = self.network.ledger.bucket(quota, (self.admits == Admits::Control, address), now);
        let too_soon = bucket.wait_for(rate, 1.0, now);
        if too_soon.is_zero() {
            bucket.fill(rate, 1.0, now);
        }
        too_soon
    }

    /// Counts the connection against the rates of the listener and the node, and says how long it must wait.
    fn charge_arrival(&self) -> Duration {
        let (settings, now) = (self.network.shard.settings.current(), self.network.now());
        let Window { step, burst } = Window::of(&settings);
        let charge = |bucket: &Bucket, limit: i32| {
            bucket.fill(Rate { per_second: limit.into(), burst, max_debt: step }, 1.0, now)
        };
        let own_limit = settings.for_listener(&self.listener, &keys::MAX_CONNECTION_CREATION_RATE);
        let own = charge(&self.network.ledger.bucket(("listener", &self.listener, own_limit), (), now), own_limit);
        if self.is_protected(&settings) {
            return own;
        }
        let limit = settings.get(&keys::MAX_CONNECTION_CREATION_RATE);
        own.max(charge(&self.network.ledger.bucket(("node", limit), (), now), limit))
    }

    fn close_after(&self, delay: Duration, stream: TcpStream) {
        if Rc::strong_count(&self.held) <= MAX_HELD {
            let runtime = &self.network.shard.env.runtime;
            let (held, sleep) = ((self.held.clone(), stream), runtime.sleep(delay));
            let closing = async move {
                sleep.await;
                drop(held);
            };
            runtime.spawn(Priority::Foreground, Box::pin(closing));
        }
    }

    async fn pause(&self, time: Duration) {
        self.network.counters.accept_paused_us.add(time.as_micros() as u64);
        self.network.shard.env.runtime.sleep(time).await;
    }

    fn refuse(&self, address: IpAddr, limit: &str) {
        self.network.counters.connections_refused.add(1);
        self.warn(format_args!("refuses connections from {address}, at {limit}"));
    }

    /// A flood of connections must not become a flood of lines.
    fn warn(&self, what: std::fmt::Arguments) {
        let now = self.network.now();
        if now >= self.next_warning.get() {
            self.next_warning.set(now + WARNING_INTERVAL);
            tracing::warn!("listener {} {what}", self.listener);
        }
    }
}
