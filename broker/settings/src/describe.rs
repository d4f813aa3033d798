//! Settings as DescribeConfigs reports them: each value, where it came from, and what it hides.

use std::borrow::Cow;
use std::collections::{BTreeMap, BTreeSet};

use crate::table::def::{Def, Scope};
use crate::table::{self, BROKER, GROUP, TOPIC, Table};
use crate::topic::Layered;
use crate::value::Value;
use crate::{BrokerSettings, Kind};

/// Broker settings that say the same thing, highest precedence first.
const IN_SEVERAL_UNITS: [&[&str]; 4] = [
    &["log.retention.ms", "log.retention.minutes", "log.retention.hours"],
    &["log.roll.ms", "log.roll.hours"],
    &["log.roll.jitter.ms", "log.roll.jitter.hours"],
    &["log.flush.interval.ms", "log.flush.scheduler.interval.ms"],
];

/// Where a value was set, highest precedence first. The numbers are those of DescribeConfigs.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Source {
    Topic = 1,
    Group = 8,
    DynamicBroker = 2,
    ClusterDefault = 3,
    /// The file, the environment or the command line.
    Static = 4,
    Default = 5,
}

#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Described {
    pub name: Cow<'static, str>,
    /// `None` if it has none or is sensitive.
    pub value: Option<String>,
    pub source: Source,
    /// As in Kafka, whose tools copy only the settings that are not.
    pub read_only: bool,
    pub sensitive: bool,
    pub kind: Kind,
    pub help: &'static str,
    /// Every level at which it has a value, highest precedence first.
    pub synonyms: Vec<Synonym>,
}

#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Synonym {
    pub name: Cow<'static, str>,
    pub value: Option<String>,
    pub source: Source,
}

pub fn describe_topic(broker: &BrokerSettings, overrides: &BTreeMap<String, String>) -> Vec<Described> {
    describe_layered(&TOPIC, &Layered { broker, overrides }, Source::Topic)
}

/// Only the settings that Bobbin has, which are those of consumer groups.
pub fn describe_group(broker: &BrokerSettings, overrides: &BTreeMap<String, String>) -> Vec<Described> {
    describe_layered(&GROUP, &Layered { broker, overrides }, Source::Group)
}

fn describe_layered(table: &Table, layered: &Layered, own_source: Source) -> Vec<Described> {
    let Layered { broker, overrides } = layered;
    let describe = |def: &Def| {
        let value = layered.value(def);
        let own = overrides.contains_key(def.name).then(|| synonym(def, value.as_ref(), own_source));
        let inherited =
            def.inherits.and_then(|name| BROKER.find(name)).map(|def| broker_synonyms(broker, def)).unwrap_or_default();
        described(def, value.as_ref(), own.into_iter().chain(inherited).collect(), false)
    };
    table.rows.iter().filter_map(|def| shown(def, describe(def))).collect()
}

pub fn describe_broker(broker: &BrokerSettings) -> Vec<Described> {
    let describe =
        |def: &Def| described(def, broker.value(def.name), broker_synonyms(broker, def), def.scope != Scope::Dynamic);
    let keys = broker.layers().iter().flat_map(|layer| layer.texts.keys());
    let prefixed: BTreeSet<_> = keys.filter(|key| key.starts_with(table::LISTENER_PREFIX)).collect();
    let of_listeners = prefixed.into_iter().filter_map(|key| describe_prefixed(broker, key));
    BROKER.rows.iter().filter_map(|def| shown(def, describe(def))).chain(of_listeners).collect()
}

/// Kafka calls each of these read-only, even one that can change.
fn describe_prefixed(broker: &BrokerSettings, key: &str) -> Option<Described> {
    let (def, name) = (table::find_broker(key)?, Cow::<str>::Owned(key.to_owned()));
    let own = broker.layers().iter().filter_map(|layer| {
        Some(Synonym { name: name.clone(), ..synonym(def, Some(layer.texts.get(key)?), layer.source) })
    });
    let synonyms = own.chain(broker_synonyms(broker, def)).collect();
    Some(Described { name, value: visible(def, broker.text(key)), ..described(def, None, synonyms, true) })
}

/// The settings that are set for every broker of the cluster at once.
pub fn describe_cluster_defaults(broker: &BrokerSettings) -> Vec<Described> {
    let only_cluster_default = |mut setting: Described| {
        setting.synonyms.retain(|synonym| synonym.source == Source::ClusterDefault);
        let value = setting.synonyms.first().filter(|synonym| synonym.name == setting.name)?.value.clone();
        Some(Described { value, source: Source::ClusterDefault, ..setting })
    };
    describe_broker(broker).into_iter().filter_map(only_cluster_default).collect()
}

fn shown(def: &Def, setting: Described) -> Option<Described> {
    (!def.is_internal || setting.source != Source::Default).then_some(setting)
}

fn described(def: &Def, value: Option<&Value>, synonyms: Vec<Synonym>, read_only: bool) -> Described {
    Described {
        name: def.name.into(),
        value: visible(def, value),
        source: synonyms.first().map_or(Source::Default, |synonym| synonym.source),
        read_only,
        sensitive: def.kind == Kind::Password,
        kind: def.kind,
        help: def.help,
        synonyms,
    }
}

/// Kafka's list starts at the setting's own name, so a topic that inherits `log.retention.hours` shows that value as a
/// default. `kafka-topics` prints every setting that is not one, so this must match.
fn broker_synonyms(broker: &BrokerSettings, def: &Def) -> Vec<Synonym> {
    let own = [def.name];
    let names = IN_SEVERAL_UNITS.into_iter().find(|names| names.contains(&def.name)).unwrap_or(&own);
    let defs = || names.iter().filter_map(|name| BROKER.find(name));
    let given = broker
        .layers()
        .iter()
        .flat_map(|layer| defs().filter_map(|def| Some(synonym(def, Some(layer.texts.get(def.name)?), layer.source))));
    let defaults = defs().filter_map(|def| Some(synonym(def, Some(def.default?), Source::Default)));
    given.chain(defaults).skip_while(|synonym| synonym.name != def.name).collect()
}

fn synonym(def: &Def, value: Option<impl ToString>, source: Source) -> Synonym {
    Synonym { name: def.name.into(), value: visible(def, value), source }
}

fn visible(def: &Def, value: Option<impl ToString>) -> Option<String> {
    value.filter(|_| def.kind != Kind::Password).map(|value| value.to_string())
}
