//! How a node reaches other nodes, and which security settings fit its listeners.

use std::collections::HashSet;

use bobbin_security::sasl::{Mechanism, jaas};

use crate::error::Conflict;
use crate::table::def::{Def, Reach, Status};
use crate::table::{self, BROKER};
use crate::{BrokerSettings, ListenerSettings, SettingsError, keys, read_small_file};

/// A listener that this node connects to on other nodes.
#[derive(Clone, Copy)]
pub struct Route<'a> {
    pub listener: ListenerSettings<'a>,
    pub(crate) to_controller: bool,
    pub(crate) broker: &'a BrokerSettings,
}

impl Route<'_> {
    /// How the node logs in there. `None` without SASL.
    pub fn mechanism(&self) -> Result<Option<Mechanism>, SettingsError> {
        Ok(self.checked_mechanism()?)
    }

    fn checked_mechanism(&self) -> Result<Option<Mechanism>, Conflict> {
        if !self.listener.protocol().has_sasl() {
            return Ok(None);
        }
        let key = match self.to_controller {
            true => &keys::SASL_MECHANISM_CONTROLLER_PROTOCOL,
            false => &keys::SASL_MECHANISM_INTER_BROKER_PROTOCOL,
        };
        let (name, mechanism) = (self.listener.name(), self.listener.mechanism(key, &self.broker.get(key))?);
        // Nodes of one role are set up alike, so what this one would refuse, the others will.
        let has_one = self.broker.listeners().iter().any(|listener| listener.name == name);
        if has_one && !self.listener.enabled_mechanisms()?.contains(&mechanism) {
            let problem =
                format!("listener {name} does not offer {}. Add it to sasl.enabled.mechanisms", mechanism.name());
            return Err(Conflict::new(BROKER.rows[key.row].name, problem));
        }
        Ok(Some(mechanism))
    }
}

/// Reads the JAAS file. One that is not named, or that no listener needs, counts as empty.
pub fn read_jaas_file(settings: &BrokerSettings) -> Result<jaas::File, SettingsError> {
    let mut listeners = listeners_used(settings);
    let Some(path) = settings.get(&keys::JAAS_FILE).filter(|_| listeners.any(|it| it.protocol().has_sasl())) else {
        return Ok(jaas::File::default());
    };
    let bytes = read_small_file(path.as_ref()).map_err(|why| {
        SettingsError(format!("cannot read the JAAS file {path:?}: {why}. Check java.security.auth.login.config"))
    })?;
    jaas::File::parse(&String::from_utf8_lossy(&bytes), &settings.surroundings().java_properties)
        .map_err(|problem| SettingsError(format!("the JAAS file {path:?}, {problem}")))
}

pub(crate) fn check(settings: &BrokerSettings) -> Result<(), Conflict> {
    refuse_revocation(settings)?;
    settings.open_listeners().try_for_each(|listener| listener.enabled_mechanisms().map(drop))?;
    routes(settings).try_for_each(|route| route.checked_mechanism().map(drop))
}

/// Kafka has no setting for it, so operators ask the JVM. Without it, a revoked certificate would get in again.
fn refuse_revocation(settings: &BrokerSettings) -> Result<(), Conflict> {
    const OPTION: &str = "com.sun.net.ssl.checkRevocation";
    let is_asked =
        settings.surroundings().java_properties.get(OPTION).is_some_and(|it| it.eq_ignore_ascii_case("true"));
    if is_asked && listeners_used(settings).any(|it| it.protocol().has_tls()) {
        let why = "Bobbin does not check whether a certificate is revoked. Remove it to run without";
        return Err(Conflict::new("KAFKA_OPTS", format!("-D{OPTION} cannot be honoured: {why}")));
    }
    Ok(())
}

fn listeners_used(settings: &BrokerSettings) -> impl Iterator<Item = ListenerSettings<'_>> {
    settings.open_listeners().chain(routes(settings).map(|route| route.listener))
}

fn routes(settings: &BrokerSettings) -> impl Iterator<Item = Route<'_>> {
    [true, false].into_iter().filter_map(|to_controller| settings.route(to_controller))
}

/// Whoever gives a security setting believes that it protects something, so they hear of each that nothing reads.
pub(crate) fn warnings(settings: &BrokerSettings) -> Vec<String> {
    let read = keys_read(settings);
    let is_unread = |key: &&String| {
        table::find_broker(key).is_some_and(|def| def.status == Status::InEffect && def.reach != Reach::Node)
            && !read.contains(*key)
    };
    let given = settings.layers().iter().flat_map(|layer| layer.texts.keys());
    let unread: Vec<_> = given.filter(is_unread).map(|key| key.escape_debug().to_string()).collect();
    let mut warnings = ignored_java_stores(settings);
    if !unread.is_empty() {
        warnings.push(format!(
            "no listener of this node uses these settings: {}. A prefix is in lower case; sasl.jaas.config needs \
             listener.name.<listener>.<mechanism>., and on a SASL_SSL listener ssl.client.auth needs \
             listener.name.<listener>.",
            unread.join(", ")
        ));
    }
    if !settings.has_authorizer()
        && (settings.is_set(&keys::SUPER_USERS) || settings.is_set(&keys::ALLOW_EVERYONE_IF_NO_ACL_FOUND))
    {
        warnings.push("ACLs are off, so every client may do anything. Set authorizer.class.name".to_owned());
    }
    warnings
}

/// The JVM uses these wherever Kafka is given no store, and for an OAuth provider.
fn ignored_java_stores(settings: &BrokerSettings) -> Vec<String> {
    const STORES: [(&str, &str); 2] = [
        ("trustStore", "Where ssl.truststore.location is not set, Bobbin trusts the system's authorities"),
        ("keyStore", "Set ssl.keystore.location"),
    ];
    let warning = |(store, advice): &(&str, &str)| {
        let option = format!("javax.net.ssl.{store}");
        settings.surroundings().java_properties.get(&option)?;
        Some(format!("KAFKA_OPTS: -D{option} has no effect. {advice}"))
    };
    STORES.iter().filter_map(warning).collect()
}

fn keys_read(settings: &BrokerSettings) -> HashSet<String> {
    let accepting = settings.open_listeners().map(|it| (it, it.enabled_mechanisms().unwrap_or_default()));
    let dialling = routes(settings).map(|it| (it.listener, it.checked_mechanism().into_iter().flatten().collect()));
    let mut read = HashSet::new();
    for (listener, mechanisms) in accepting.chain(dialling) {
        let applies = |def: &&Def| match def.name.split('.').next() {
            Some("ssl") => listener.protocol().has_tls(),
            Some("sasl") => listener.protocol().has_sasl(),
            _ => def.reach != Reach::Node,
        };
        for view in mechanisms.into_iter().map(|it| listener.for_mechanism(it)).chain([listener]) {
            read.extend(BROKER.rows.iter().filter(applies).flat_map(|def| view.keys_of(def)));
        }
    }
    read
}
