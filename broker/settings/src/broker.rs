//! A node's settings, checked and ready to read.

use std::collections::BTreeMap;
use std::fmt;
use std::path::PathBuf;
use std::sync::Arc;

use bobbin_security::Properties;

use crate::error::Conflict;
use crate::providers::Providers;
use crate::quorum::{self, Quorum};
use crate::table::def::Def;
use crate::table::{self, BROKER};
use crate::value::{self, Value};
use crate::{Address, FromValue, Key, Listener, ListenerSettings, Route, SettingsError, Source, Sources};
use crate::{dynamic, group, keys, listeners, load, security};

/// What an acknowledged record survives.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Durability {
    /// Power loss.
    Fsync,
    /// The death of the process.
    PageCache,
}

/// The settings given at one level, as text that is known to parse.
#[derive(Clone)]
pub(crate) struct Layer {
    pub source: Source,
    /// By key, with any listener's prefix. A store's secret may still refer to a provider.
    pub texts: BTreeMap<String, String>,
}

#[derive(Clone)]
pub struct BrokerSettings {
    /// Highest precedence first. The table's defaults lie under the last.
    layers: Vec<Layer>,
    /// The value that wins, for each row of the table.
    values: Vec<Option<Value>>,
    listeners: Vec<Listener>,
    quorum: Quorum,
    surroundings: Arc<Surroundings>,
}

/// What values may refer to.
pub(crate) struct Surroundings {
    pub providers: Providers,
    pub java_properties: Properties,
}

impl BrokerSettings {
    pub(crate) fn new(layers: Vec<Layer>, surroundings: Surroundings) -> Result<BrokerSettings, Conflict> {
        let values = winning_values(&layers)?;
        let surroundings = Arc::new(surroundings);
        let mut settings =
            BrokerSettings { layers, values, listeners: Vec::new(), quorum: Quorum::default(), surroundings };
        settings.check()?;
        settings.listeners = listeners::resolve(&settings)?;
        settings.quorum = quorum::resolve(&settings)?;
        security::check(&settings)?;
        Ok(settings)
    }

    /// The built-in file with these on top.
    pub fn from_pairs(pairs: &[(&str, &str)]) -> Result<BrokerSettings, SettingsError> {
        let overrides = pairs.iter().map(|(key, value)| format!("{key}={value}")).collect();
        Ok(load(Sources { overrides, ..Sources::default() })?.settings)
    }

    /// These settings with other dynamic ones. A value that [`crate::validate_dynamic`] would refuse for its key or its
    /// form counts as absent: another release may have stored it.
    pub fn with_dynamic(&self, own: &BTreeMap<String, String>, cluster: &BTreeMap<String, String>) -> BrokerSettings {
        let usable = |(name, text): (&String, &String)| {
            let def = table::find_broker(name).filter(|def| dynamic::can_change(def) && def.takes_key(name))?;
            Value::parse(def, text).is_ok().then(|| (name.clone(), text.clone()))
        };
        let dynamic = [(Source::DynamicBroker, own), (Source::ClusterDefault, cluster)]
            .map(|(source, texts)| Layer { source, texts: texts.iter().filter_map(usable).collect() });
        let fixed = self.layers.iter().filter(|layer| layer.source == Source::Static).cloned();
        let layers: Vec<_> = dynamic.into_iter().chain(fixed).collect();
        let values = winning_values(&layers).expect("each layer's texts parse");
        let (listeners, quorum, surroundings) =
            (self.listeners.clone(), self.quorum.clone(), self.surroundings.clone());
        BrokerSettings { layers, values, listeners, quorum, surroundings }
    }

    /// These settings once the controller listener is bound, and any host or port left open in them is known.
    pub fn with_controller_address(mut self, address: Address) -> BrokerSettings {
        self.quorum.own_address = Some(address);
        self
    }

    /// An index into an array; only strings and lists allocate.
    pub fn get<T: FromValue>(&self, key: &Key<T>) -> T {
        T::from_value(self.values[key.row].as_ref()).expect("a key without a default is read as an Option")
    }

    /// Whether someone gave this setting, even at its default value.
    pub fn is_set<T>(&self, key: &Key<T>) -> bool {
        self.layers.iter().any(|layer| layer.texts.contains_key(BROKER.rows[key.row].name))
    }

    pub fn node_id(&self) -> i32 {
        self.get(&keys::NODE_ID)
    }

    pub fn is_broker(&self) -> bool {
        self.has_role("broker")
    }

    pub fn is_controller(&self) -> bool {
        self.has_role("controller")
    }

    /// Whether the node has both roles and lists no controller but itself.
    pub fn is_alone(&self) -> bool {
        self.quorum.is_alone
    }

    /// The voters with their ids, or else the bootstrap servers. Empty if neither is set.
    pub fn controllers(&self) -> Vec<(Option<i32>, Address)> {
        self.quorum.controllers.clone()
    }

    /// Where other nodes reach this one as a controller. `None` if it opens no controller listener.
    pub fn controller_address(&self) -> Option<Address> {
        self.quorum.own_address.clone()
    }

    /// In upper case.
    pub fn inter_broker_listener(&self) -> String {
        self.quorum.inter_broker_listener.clone()
    }

    /// Whether consumers are sent to a replica in their own rack (KIP-392).
    pub fn reads_from_nearest_rack(&self) -> bool {
        self.values[keys::REPLICA_SELECTOR_CLASS.row].is_some()
    }

    /// Never empty. A node that is only a controller holds no records, and has just its metadata folder.
    pub fn log_dirs(&self) -> Vec<PathBuf> {
        let mut dirs = self.get(&keys::LOG_DIRS).unwrap_or_else(|| self.get(&keys::LOG_DIR));
        if !self.is_broker() {
            dirs = self.get(&keys::METADATA_LOG_DIR).into_iter().chain(dirs).take(1).collect();
        }
        dirs.into_iter().map(PathBuf::from).collect()
    }

    pub fn metadata_log_dir(&self) -> PathBuf {
        self.get(&keys::METADATA_LOG_DIR).map_or_else(|| self.log_dirs().swap_remove(0), PathBuf::from)
    }

    /// On a broker, at least one is for clients.
    pub fn listeners(&self) -> Vec<Listener> {
        self.listeners.clone()
    }

    /// The value under the listener's prefix, or else the node's.
    pub fn for_listener<T: FromValue>(&self, listener: &str, key: &Key<T>) -> T {
        let protocol = self.listeners.iter().find(|it| it.name == listener).map(|it| it.protocol);
        ListenerSettings::new(self, listener, protocol.unwrap_or_default()).get(key)
    }

    /// The settings of each listener that the node opens.
    pub fn open_listeners(&self) -> impl Iterator<Item = ListenerSettings<'_>> {
        let open = self.listeners.iter().filter(|it| !it.is_controller || self.quorum.own_address.is_some());
        open.map(|listener| ListenerSettings::new(self, &listener.name, listener.protocol))
    }

    /// How this node reaches controllers, or brokers. `None` if it never talks to one.
    pub fn route(&self, to_controller: bool) -> Option<Route<'_>> {
        let (name, protocol) = self.quorum.controller_route.as_ref()?;
        let listener = match to_controller {
            true => ListenerSettings::new(self, name, *protocol),
            false => self.open_listeners().find(|it| it.name() == self.quorum.inter_broker_listener)?,
        };
        Some(Route { listener, to_controller, broker: self })
    }

    pub fn has_authorizer(&self) -> bool {
        matches!(&self.values[keys::AUTHORIZER_CLASS_NAME.row], Some(Value::Text(class)) if !class.is_empty())
    }

    /// Each with its type, as in `User:alice`.
    pub fn super_users(&self) -> Vec<String> {
        self.get(&keys::SUPER_USERS).iter().flat_map(|it| value::principals(it.reveal())).map(str::to_owned).collect()
    }

    /// The hosts and addresses that have their own limit on connections.
    pub fn connection_overrides(&self) -> Vec<(String, usize)> {
        value::host_counts(&self.get(&keys::MAX_CONNECTIONS_PER_IP_OVERRIDES)).expect("checked when loaded")
    }

    pub fn durability(&self) -> Durability {
        if self.get(&keys::LOG_DURABILITY) == "fsync" { Durability::Fsync } else { Durability::PageCache }
    }

    /// `None` if it is turned off.
    pub fn admin_listener(&self) -> Option<Address> {
        Address::parse(&self.get(&keys::ADMIN_LISTENER)).ok()
    }

    /// The id that was asked for, if any. The data folder holds the one in use.
    pub fn cluster_id(&self) -> Option<String> {
        self.get(&keys::CLUSTER_ID)
    }

    fn has_role(&self, role: &str) -> bool {
        !matches!(self.value("process.roles"), Some(Value::List(roles)) if roles.iter().all(|given| given != role))
    }

    pub(crate) fn layers(&self) -> &[Layer] {
        &self.layers
    }

    pub(crate) fn surroundings(&self) -> &Surroundings {
        &self.surroundings
    }

    /// What the highest level that has this very key says.
    pub(crate) fn text(&self, key: &str) -> Option<&str> {
        self.layers.iter().find_map(|layer| layer.texts.get(key)).map(String::as_str)
    }

    /// Whether a client has set this very key.
    pub(crate) fn is_dynamic(&self, key: &str) -> bool {
        self.layers.iter().any(|layer| layer.source != Source::Static && layer.texts.contains_key(key))
    }

    pub(crate) fn value(&self, name: &str) -> Option<&Value> {
        self.values[BROKER.row(name)?].as_ref()
    }

    pub(crate) fn check(&self) -> Result<(), Conflict> {
        let require = |holds, key: &str, problem: &str| if holds { Ok(()) } else { Err(Conflict::new(key, problem)) };
        require(self.is_set(&keys::NODE_ID), "node.id", "it is missing. Add a line such as node.id=1")?;
        let broker_id = self.get(&keys::BROKER_ID);
        require(broker_id == -1 || broker_id == self.node_id(), "broker.id", "it differs from node.id. Remove it")?;
        require(!self.log_dirs().is_empty(), "log.dir", "it is empty. Name a folder for the data")?;
        for name in ["log.roll.ms", "log.retention.ms", "log.retention.minutes", "log.retention.hours"] {
            let least = if name == "log.roll.ms" { 1 } else { i64::MIN };
            let is_valid = !matches!(self.value(name), Some(&Value::Number(number)) if number == 0 || number < least);
            require(is_valid, name, "it must be at least 1 (or, for retention, -1 for no limit)")?;
        }
        for name in ["log.roll.jitter.ms", "log.flush.interval.ms", "log.flush.scheduler.interval.ms"] {
            require(!matches!(self.value(name), Some(Value::Number(..0))), name, "it must not be negative")?;
        }
        let sessions = self.get(&keys::GROUP_MIN_SESSION_TIMEOUT_MS)..=self.get(&keys::GROUP_MAX_SESSION_TIMEOUT_MS);
        require(!sessions.is_empty(), "group.min.session.timeout.ms", "it is above group.max.session.timeout.ms")?;
        group::check_broker(self)?;
        let admits_some = self.get(&keys::MAX_CONNECTIONS_PER_IP) > 0 || !self.connection_overrides().is_empty();
        require(admits_some, "max.connections.per.ip", "it may be 0 only with max.connections.per.ip.overrides")?;
        let queued_bytes = self.get(&keys::QUEUED_MAX_REQUEST_BYTES);
        let holds_a_request = queued_bytes <= 0 || queued_bytes >= self.get(&keys::SOCKET_REQUEST_MAX_BYTES).into();
        require(holds_a_request, "queued.max.request.bytes", "it must be -1 or at least socket.request.max.bytes")
    }
}

fn winning_values(layers: &[Layer]) -> Result<Vec<Option<Value>>, Conflict> {
    let value = |def: &Def| match layers.iter().find_map(|layer| layer.texts.get(def.name)) {
        Some(text) => Value::parse(def, text).map(Some).map_err(|reason| Conflict::new(def.name, reason)),
        None => Ok(Value::default_of(def)),
    };
    BROKER.rows.iter().map(value).collect()
}

/// Names only, since a value may be a secret.
impl fmt::Debug for BrokerSettings {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_set().entries(self.layers.iter().flat_map(|layer| layer.texts.keys())).finish()
    }
}
