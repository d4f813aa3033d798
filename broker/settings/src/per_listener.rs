//! The settings of one listener: those under `listener.name.<listener>.[<mechanism>.]`, over the node's own.

use bobbin_security::sasl::Mechanism;
use bobbin_security::{ConfigError, Properties, Protocol};

use crate::error::Conflict;
use crate::table::def::{Def, Reach, Status};
use crate::table::{BROKER, LISTENER_PREFIX};
use crate::value::Value;
use crate::{BrokerSettings, FromValue, Key, SettingsError, keys};

const MECHANISMS: &str = "PLAIN, SCRAM-SHA-256, SCRAM-SHA-512 and OAUTHBEARER";

/// A listener of this node, or one that it connects to on other nodes.
#[derive(Clone, Copy)]
pub struct ListenerSettings<'a> {
    broker: &'a BrokerSettings,
    name: &'a str,
    protocol: Protocol,
    mechanism: Option<Mechanism>,
}

impl<'a> ListenerSettings<'a> {
    pub(crate) fn new(broker: &'a BrokerSettings, name: &'a str, protocol: Protocol) -> ListenerSettings<'a> {
        ListenerSettings { broker, name, protocol, mechanism: None }
    }

    /// In upper case.
    pub fn name(&self) -> &'a str {
        self.name
    }

    pub fn protocol(&self) -> Protocol {
        self.protocol
    }

    /// Puts that mechanism's settings on top.
    pub fn for_mechanism(self, mechanism: Mechanism) -> ListenerSettings<'a> {
        ListenerSettings { mechanism: Some(mechanism), ..self }
    }

    pub fn get<T: FromValue>(&self, key: &Key<T>) -> T {
        let def = &BROKER.rows[key.row];
        let value = match self.find(def) {
            Some((_, text)) => Some(Value::parse(def, text).expect("each layer's texts parse")),
            None => Value::default_of(def),
        };
        T::from_value(value.as_ref()).expect("a key without a default is read as an Option")
    }

    /// Those that clients may use. Empty without SASL.
    pub fn mechanisms(&self) -> Result<Vec<Mechanism>, SettingsError> {
        Ok(self.enabled_mechanisms()?)
    }

    /// The `ssl.*` settings that are set. Secrets come from their providers anew, so that they can change with the stores.
    pub fn tls(&self) -> Result<Properties, SettingsError> {
        let providers = &self.broker.surroundings().providers;
        let resolve = |(def, key, text): (&Def, String, &str)| {
            let text = match def.is_store_secret() {
                true if self.broker.is_dynamic(&key) => providers.resolve_whole(text),
                true => providers.resolve(text),
                false => Ok(text.to_owned()),
            };
            Ok((def.name, text.map_err(|why| Conflict::new(key, why))?.trim().to_owned()))
        };
        self.given("ssl.").map(resolve).collect()
    }

    /// The `sasl.*` settings that are set. A client's reference to a provider is not looked up, so it is refused: its
    /// text, which is no secret, would be the password.
    pub fn sasl(&self) -> Result<Properties, SettingsError> {
        let providers = &self.broker.surroundings().providers;
        let checked = |(def, key, text): (&Def, String, &'a str)| {
            if self.broker.is_dynamic(&key) && providers.are_named_in(text) {
                let problem = "only the settings that a node starts with can refer to a provider here. Give the value";
                return Err(Conflict::new(key, problem).into());
            }
            Ok((def.name, text))
        };
        self.given("sasl.").map(checked).collect()
    }

    /// Says which listener a setting is wrong for, and names it as it was set.
    pub fn blame(&self, ConfigError { key, problem }: ConfigError) -> SettingsError {
        let key = BROKER.find(key).map_or_else(|| key.to_owned(), |def| self.key_of(def));
        SettingsError(format!("listener {}: {key}: {problem}", self.name))
    }

    pub(crate) fn enabled_mechanisms(&self) -> Result<Vec<Mechanism>, Conflict> {
        if !self.protocol.has_sasl() {
            return Ok(Vec::new());
        }
        let names = self.get(&keys::SASL_ENABLED_MECHANISMS);
        if names.is_empty() {
            let key = self.key_of(&BROKER.rows[keys::SASL_ENABLED_MECHANISMS.row]);
            return Err(Conflict::new(
                key,
                format!("listener {} needs a mechanism. Bobbin has {MECHANISMS}", self.name),
            ));
        }
        names.iter().map(|name| self.mechanism(&keys::SASL_ENABLED_MECHANISMS, name)).collect()
    }

    /// The mechanism that the value of `key` names.
    pub(crate) fn mechanism<T>(&self, key: &Key<T>, name: &str) -> Result<Mechanism, Conflict> {
        let def = &BROKER.rows[key.row];
        Mechanism::parse(name).ok_or_else(|| {
            // Other text may have swallowed the next line, which may be a password.
            let is_name = name.len() <= 20 && name.bytes().all(|it| it.is_ascii_alphanumeric() || b"-_".contains(&it));
            let name = if is_name { name } else { "a malformed name" };
            let source = if self.find(def).is_some() { "" } else { ", Kafka's default" };
            let problem = format!("listener {} would use {name}{source}, but Bobbin has only {MECHANISMS}", self.name);
            Conflict::new(self.key_of(def), problem)
        })
    }

    /// The keys that can set `def` here, the strongest first. The two exceptions are Kafka's.
    pub(crate) fn keys_of(&self, def: &Def) -> Vec<String> {
        let own = format!("{LISTENER_PREFIX}{}.", self.name.to_ascii_lowercase());
        let of_mechanism = self.mechanism.filter(|_| def.reach == Reach::Mechanism);
        let of_mechanism = of_mechanism.map(|it| format!("{own}{}.{}", it.name().to_ascii_lowercase(), def.name));
        let others = match def.name {
            "sasl.jaas.config" => vec![],
            "ssl.client.auth" if self.protocol.has_sasl() => vec![own + def.name],
            _ if def.reach == Reach::Node => vec![def.name.to_owned()],
            _ => vec![own + def.name, def.name.to_owned()],
        };
        of_mechanism.into_iter().chain(others).collect()
    }

    /// The key that sets it, or else one that would.
    fn key_of(&self, def: &Def) -> String {
        self.find(def).map(|(key, _)| key).or_else(|| self.keys_of(def).pop()).unwrap_or_else(|| def.name.to_owned())
    }

    fn find(&self, def: &Def) -> Option<(String, &'a str)> {
        self.keys_of(def).into_iter().find_map(|key| self.broker.text(&key).map(|text| (key, text)))
    }

    fn given(&self, family: &str) -> impl Iterator<Item = (&'static Def, String, &'a str)> {
        let is_read = move |def: &&Def| def.status == Status::InEffect && def.reach != Reach::Node;
        let defs = BROKER.rows.iter().filter(move |def| def.name.starts_with(family)).filter(is_read);
        defs.filter_map(|def| self.find(def).map(|(key, text)| (def, key, text)))
    }
}
