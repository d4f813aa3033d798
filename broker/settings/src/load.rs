//! Judges what the sources gave: refuses what is wrong or unsafe, and warns about what will be ignored.

use std::collections::BTreeMap;

use crate::broker::{Layer, Surroundings};
use crate::error::Conflict;
use crate::providers::Providers;
use crate::sources::{Entry, Origin};
use crate::table::def::{Def, Kind, Lack, Status};
use crate::table::{self, BROKER};
use crate::value::Value;
use crate::{BrokerSettings, SettingsError, Source, Sources, quorum, security};

/// Longer than any real key, listener prefix included. Longer text is not echoed.
const MAX_ECHOED_BYTES: usize = 120;
/// What the built-in file sets for a node that is alone. In a cluster, groups and transactions would die with one node.
const UNREPLICATED: [&str; 3] =
    ["offsets.topic.replication.factor", "transaction.state.log.replication.factor", "transaction.state.log.min.isr"];

#[derive(Debug)]
pub struct Loaded {
    pub settings: BrokerSettings,
    /// One line each, for the log.
    pub warnings: Vec<String>,
}

/// The entry that wins, for each key.
type Given = BTreeMap<String, Entry>;

pub fn load(sources: Sources) -> Result<Loaded, SettingsError> {
    let mut warnings = Vec::new();
    let mut given = winners(sources.entries()?, &mut warnings);
    given.extend(implied_listeners(&given).map(|entry| (entry.key.clone(), entry)));
    refuse_zookeeper(&given)?;
    let locate = |conflict| locate(conflict, &given, &sources);
    let setting = |key: &str| given.get(key).map(|entry| entry.text.as_str()).filter(|text| !text.is_empty());
    let providers = Providers::new(setting, &sources.environment).map_err(locate)?;
    let layer = accept(&given, &providers, &mut warnings)?;
    let surroundings = Surroundings { providers, java_properties: sources.java_properties() };
    let settings = BrokerSettings::new(vec![layer], surroundings).map_err(locate)?;
    warnings.extend(quorum::warnings(&settings));
    warnings.extend(security::warnings(&settings));
    Ok(Loaded { settings, warnings })
}

fn winners(entries: Vec<Entry>, warnings: &mut Vec<String>) -> Given {
    let mut given = Given::new();
    for entry in entries {
        if let Some(Entry { origin: Origin::File { line, .. }, text, .. }) = given.get(&entry.key)
            && matches!(entry.origin, Origin::File { .. })
            && *text != entry.text
            && BROKER.find(&entry.key).is_some()
        {
            warnings.push(format!("{}: {} replaces the value on line {line}", entry.origin, entry.key));
        }
        given.insert(entry.key.clone(), entry);
    }
    // The built-in file must not outrank the user just because they chose a setting's other name.
    for (built_in, other_name) in [("node.id", "broker.id"), ("log.dirs", "log.dir")] {
        if given.contains_key(other_name) && given.get(built_in).is_some_and(|entry| entry.origin == Origin::BuiltIn) {
            given.remove(built_in);
        }
    }
    if names_other_nodes(&given) {
        given.retain(|key, entry| entry.origin != Origin::BuiltIn || !UNREPLICATED.contains(&key.as_str()));
    }
    given
}

fn names_other_nodes(given: &Given) -> bool {
    let text = |key| given.get(key).map_or("", |entry| entry.text.as_str());
    let is_list = |key| text(key).split(',').filter(|item| !item.trim().is_empty()).count() > 1;
    !is_list("process.roles") || is_list("controller.quorum.voters") || is_list("controller.quorum.bootstrap.servers")
}

/// As in Kafka's container image, `KAFKA_ADVERTISED_LISTENERS` alone opens its ports on every address. There it also
/// outranks a file's `listeners`, but outside a container that would expose what the file keeps private.
fn implied_listeners(given: &Given) -> Option<Entry> {
    let set = |key| given.get(key).filter(|entry| entry.origin != Origin::BuiltIn && !entry.text.is_empty());
    let advertised = set("advertised.listeners").filter(|entry| matches!(entry.origin, Origin::Variable(_)))?;
    if set("listeners").is_some() || set("process.roles").is_some_and(|roles| roles.text == "controller") {
        return None;
    }
    let on_every_address = |item: &str| {
        let (name, address) = item.split_once("://")?;
        let host = if address.starts_with('[') { "[::]" } else { "0.0.0.0" };
        Some(format!("{name}://{host}:{}", address.rsplit_once(':')?.1))
    };
    let items: Vec<_> = advertised.text.split(',').map(on_every_address).collect::<Option<_>>()?;
    Some(Entry { key: "listeners".to_owned(), text: items.join(","), origin: advertised.origin.clone() })
}

/// Each broker of a ZooKeeper cluster would otherwise start a cluster of its own.
fn refuse_zookeeper(given: &Given) -> Result<(), SettingsError> {
    let has_roles = given.get("process.roles").is_some_and(|entry| entry.origin != Origin::BuiltIn);
    match given.get("zookeeper.connect") {
        Some(entry) if !has_roles => Err(SettingsError(format!(
            "{}: zookeeper.connect is set, but like Kafka 4, Bobbin does not use ZooKeeper. Remove it, and set \
             process.roles and controller.quorum.voters",
            entry.origin
        ))),
        _ => Ok(()),
    }
}

fn accept(given: &Given, providers: &Providers, warnings: &mut Vec<String>) -> Result<Layer, SettingsError> {
    let mut texts = BTreeMap::new();
    let mut idle = BTreeMap::<Lack, Vec<String>>::new();
    for entry in given.values().filter(|entry| !providers.own(&entry.key)) {
        let lack = if let Some(def) = table::find_broker(&entry.key) {
            let text = resolve(entry, providers)?;
            // Under a listener's prefix, an empty value hides the node's.
            if text.is_empty() && def.default.is_none() && entry.key == def.name {
                continue;
            }
            let lack = judge(def, entry, &text)?;
            warnings.extend(stray_punctuation(def, entry));
            texts.insert(entry.key.clone(), if def.is_store_secret() { entry.text.clone() } else { text });
            lack.or((!def.takes_key(&entry.key)).then_some(Lack::ListenerOverrides))
        } else if table::is_untyped(&entry.key) {
            Some(Lack::Obsolete)
        } else {
            warnings.push(unknown(entry));
            None
        };
        if let Some(lack) = lack.filter(|_| entry.origin != Origin::BuiltIn) {
            idle.entry(lack).or_default().push(entry.key.escape_debug().to_string());
        }
    }
    if !idle.is_empty() {
        let groups: Vec<_> =
            idle.iter().map(|(lack, keys)| format!("{} ({})", keys.join(", "), lack.reason())).collect();
        warnings.push(format!("these settings have no effect: {}", groups.join("; ")));
    }
    for (name, other_name) in [("node.id", "broker.id"), ("broker.id", "node.id")] {
        if let Some(text) = texts.get(other_name).filter(|text| !text.starts_with('-')).cloned() {
            texts.entry(name.to_owned()).or_insert(text);
        }
    }
    Ok(Layer { source: Source::Static, texts })
}

fn resolve(Entry { key, text, origin }: &Entry, providers: &Providers) -> Result<String, SettingsError> {
    let unresolved = |why| SettingsError(format!("{origin}: {}: {why}", key.escape_debug()));
    providers.resolve(text).map(|text| text.trim().to_owned()).map_err(unresolved)
}

/// Checks one value, and says why it has no effect if it has none. What a provider gave is never echoed.
fn judge(def: &Def, entry: &Entry, resolved: &str) -> Result<Option<Lack>, SettingsError> {
    let (origin, key) = (&entry.origin, entry.key.escape_debug());
    let parsed = Value::parse(def, resolved);
    match (def.status, parsed) {
        (Status::Refused(lack), parsed)
            if !resolved.is_empty() && parsed.as_ref().ok() != Value::default_of(def).as_ref() =>
        {
            let reason = lack.reason();
            Err(SettingsError(format!("{origin}: {key} cannot be honoured: {reason}. Remove it to run without")))
        }
        (_, Err(reason)) => {
            let hint = if entry.text.contains('#') { ". A comment needs a line of its own" } else { "" };
            Err(SettingsError(format!("{origin}: invalid value{} for {key}: {reason}{hint}", echo(def, &entry.text))))
        }
        (Status::InEffect, Ok(_)) => Ok(None),
        (Status::NoEffect(lack) | Status::Refused(lack), Ok(_)) => Ok(Some(lack)),
    }
}

/// A value with `=` in it may have swallowed the next line, which may be a password.
fn echo(def: &Def, text: &str) -> String {
    let is_safe = def.kind != Kind::Password && !text.contains('=') && text.len() <= MAX_ECHOED_BYTES;
    if is_safe { format!(" {text:?}") } else { String::new() }
}

/// Java keeps quotes and trailing comments as part of a value, so Bobbin does, but it is rarely what was meant.
fn stray_punctuation(def: &Def, entry: &Entry) -> Option<String> {
    // A secret may well hold either, and a warning would tell part of it.
    let is_secret = def.kind == Kind::Password;
    let has_comment = !is_secret && (entry.text.contains(" #") || entry.text.contains("\t#"));
    let is_quoted = entry.text.starts_with(['"', '\'']) && (!is_secret || entry.text.ends_with(['"', '\'']));
    let what = if has_comment { "the # and what follows it" } else { "the quotes" };
    (def.status == Status::InEffect && (has_comment || is_quoted))
        .then(|| format!("{}: {what} are part of the value of {}", entry.origin, def.name))
}

/// Echoes the key only if it is shaped like one: other text may be a piece of a secret whose line was broken.
fn unknown(Entry { key, text, origin }: &Entry) -> String {
    let is_short = key.len() <= MAX_ECHOED_BYTES;
    let is_plain = key.bytes().all(|byte| byte.is_ascii_alphanumeric() || b"._-".contains(&byte));
    let looks_like_a_key = is_short && is_plain && key.contains(['.', '_']) && !text.is_empty();
    let name = if looks_like_a_key { format!(" {key:?}") } else { String::new() };
    let nearest = is_short.then(|| table::nearest(key)).flatten();
    let hint = nearest.map_or_else(String::new, |nearest| format!(". Did you mean {nearest}?"));
    format!("{origin}: unknown setting{name} is ignored{hint}")
}

fn locate(Conflict { key, problem }: Conflict, given: &Given, sources: &Sources) -> SettingsError {
    SettingsError(match (given.get(&key), &sources.file) {
        (Some(entry), _) => format!("{}: {key}: {problem}", entry.origin),
        (None, Some(path)) => format!("{path:?}: {key}: {problem}"),
        (None, None) => format!("{key}: {problem}"),
    })
}
