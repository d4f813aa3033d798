//! Changes to settings while the broker runs: how an edit works, and which broker settings may be given.

use std::collections::{BTreeMap, HashSet};
use std::fmt;

use crate::table::def::{Def, Kind, Lack, Scope, Status};
use crate::table::{self, BROKER, GROUP, TOPIC, Table};
use crate::value::Value;
use crate::{BrokerSettings, InvalidSetting, providers};

/// Kafka's limit, which its records set.
const MAX_VALUE_BYTES: usize = i16::MAX as usize;

/// A cluster always holds a default for it, so that the controller and every leader count alike (KIP-966).
pub const MIN_INSYNC_REPLICAS: &str = "min.insync.replicas";

/// Kafka can rebind its listeners while it runs. It also lets a client declare providers, and so read its files.
const READ_ONLY_AT_START: &[&str] = &["listeners", "listener.security.protocol.map", providers::NAMES];

/// Kafka takes it only at run time, so the table lacks it.
const MOVE_THROTTLE: &str = "replica.alter.log.dirs.io.max.bytes.per.second";

/// What a client does to one setting.
#[derive(Clone, PartialEq, Eq, rkyv::Archive, rkyv::Serialize, rkyv::Deserialize)]
pub enum Edit {
    Set(String),
    Delete,
    /// Adds those items that a list lacks. A list that is not set starts from its default.
    Append(String),
    Subtract(String),
}

/// Without the text, which may be a secret.
impl fmt::Debug for Edit {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(match self {
            Edit::Set(_) => "Set",
            Edit::Delete => "Delete",
            Edit::Append(_) => "Append",
            Edit::Subtract(_) => "Subtract",
        })
    }
}

/// Applies an edit to a topic's own settings. The result has yet to pass [`crate::validate_topic`].
pub fn edit_topic(texts: &mut BTreeMap<String, String>, name: &str, edit: &Edit) -> Result<(), InvalidSetting> {
    apply(&TOPIC, texts, name, edit, |verb| not_of_type_list(verb, name))
}

/// Applies an edit to a group's own settings. The result has yet to pass [`crate::validate_group`].
pub fn edit_group(texts: &mut BTreeMap<String, String>, name: &str, edit: &Edit) -> Result<(), InvalidSetting> {
    apply(&GROUP, texts, name, edit, |verb| not_of_type_list(verb, name))
}

fn not_of_type_list(verb: &str, name: &str) -> String {
    format!("Can't {} to key {name} because its type is not LIST.", verb.to_uppercase())
}

/// Applies an edit to one level of dynamic settings. The result has yet to pass [`validate_dynamic`].
pub fn edit_broker(texts: &mut BTreeMap<String, String>, name: &str, edit: &Edit) -> Result<(), InvalidSetting> {
    apply(&BROKER, texts, name, edit, |verb| match BROKER.find(name) {
        Some(_) => format!("Config value {verb} is not allowed for config key: {name}"),
        None => format!("Unknown config name: {name}"),
    })
}

fn apply(
    table: &Table,
    texts: &mut BTreeMap<String, String>,
    name: &str,
    edit: &Edit,
    not_a_list: impl Fn(&str) -> String,
) -> Result<(), InvalidSetting> {
    let list = |verb| {
        let def = table.find(name).filter(|def| def.kind == Kind::List);
        let def = def.ok_or_else(|| InvalidSetting(not_a_list(verb)))?;
        Ok(items(texts.get(name).map(String::as_str).or(def.default).unwrap_or_default()).filter(|it| !it.is_empty()))
    };
    let text = match edit {
        Edit::Delete => {
            texts.remove(name);
            return Ok(());
        }
        Edit::Set(text) => text.clone(),
        Edit::Append(text) => {
            let mut kept: Vec<_> = list("append")?.collect();
            let mut seen: HashSet<_> = kept.iter().copied().collect();
            kept.extend(items(bounded(text)?).filter(|item| seen.insert(*item)));
            kept.join(",")
        }
        Edit::Subtract(text) => {
            let mut kept: Vec<_> = list("subtract")?.collect();
            // An item goes only as often as it is named.
            let mut unwanted = BTreeMap::<_, usize>::new();
            items(bounded(text)?).for_each(|item| *unwanted.entry(item).or_default() += 1);
            kept.retain(|item| unwanted.get_mut(item).filter(|left| **left > 0).map(|left| *left -= 1).is_none());
            kept.join(",")
        }
    };
    bounded(&text)?;
    texts.insert(name.to_owned(), text);
    Ok(())
}

/// As Kafka splits a list to edit it: spaces count, commas at the end do not, and the empty text is one empty item.
fn items(list: &str) -> impl Iterator<Item = &str> {
    let trimmed = list.trim_end_matches(',');
    trimmed.split(',').filter(move |_| list.is_empty() || !trimmed.is_empty())
}

fn bounded(text: &str) -> Result<&str, InvalidSetting> {
    if text.len() <= MAX_VALUE_BYTES {
        return Ok(text);
    }
    Err(InvalidSetting(format!(
        "The configuration value cannot be added because it exceeds the maximum value size of {MAX_VALUE_BYTES} bytes."
    )))
}

/// Checks one level of dynamic settings. It must be sound alone, since a level that hides it may go later.
pub fn validate_dynamic(broker: &BrokerSettings, texts: &BTreeMap<String, String>) -> Result<(), InvalidSetting> {
    let is_fixed = |name: &str| table::find_broker(name).is_some_and(|def| def.scope != Scope::Dynamic);
    refuse_any(texts, is_fixed, "Cannot update these configs dynamically")?;
    let is_of_a_store = |name: &str| name.starts_with("ssl.key") || name.starts_with("ssl.truststore.");
    let needs_prefix = "These security configs can be dynamically updated only per-listener using the listener prefix";
    refuse_any(texts, |name| is_of_a_store(name) && BROKER.find(name).is_some_and(can_change), needs_prefix)?;
    for (name, text) in texts {
        let def = effective(name).map_err(|why| InvalidSetting(format!("Cannot set {name}: {why}")))?;
        Value::parse(def, text)
            .map_err(|reason| InvalidSetting(format!("Invalid value {text} for configuration {name}: {reason}")))?;
    }
    let alone = broker.with_dynamic(texts, &BTreeMap::new());
    alone.check().map_err(|conflict| InvalidSetting(format!("Cannot set {}: {}", conflict.key, conflict.problem)))
}

/// Checks further that the cluster's defaults hold nothing that only one broker may be given.
pub fn validate_cluster_wide(texts: &BTreeMap<String, String>) -> Result<(), InvalidSetting> {
    let is_per_broker = |def: &Def| def.name.starts_with("ssl.") || def.name.starts_with("sasl.");
    let why = "Cannot update these configs at default cluster level, broker id must be specified";
    refuse_any(texts, |name| table::find_broker(name).is_some_and(is_per_broker), why)
}

fn refuse_any(
    texts: &BTreeMap<String, String>,
    is_wrong: impl Fn(&str) -> bool,
    why: &str,
) -> Result<(), InvalidSetting> {
    let wrong: Vec<_> = texts.keys().map(String::as_str).filter(|name| is_wrong(name)).collect();
    if wrong.is_empty() { Ok(()) } else { Err(InvalidSetting(format!("{why}: [{}]", wrong.join(", ")))) }
}

/// The setting of this name, or why setting it now would do nothing.
fn effective(name: &str) -> Result<&'static Def, String> {
    let idle = |lack: Lack| format!("it would have no effect, because {}", lack.reason());
    let declared = if name.starts_with(providers::NAMES) { providers::NAMES } else { name };
    let Some(def) = table::find_broker(declared) else {
        return Err(if name == MOVE_THROTTLE { idle(Lack::MoveThrottle) } else { unknown(name) });
    };
    match def.status {
        _ if can_change(def) && def.takes_key(name) => Ok(def),
        _ if can_change(def) => Err(idle(Lack::ListenerOverrides)),
        Status::NoEffect(lack) | Status::Refused(lack) => Err(idle(lack)),
        Status::InEffect => Err("Bobbin reads it only at start. Change the settings file and restart".to_owned()),
    }
}

/// Whether Bobbin takes a new value while it runs.
pub(crate) fn can_change(def: &Def) -> bool {
    def.scope == Scope::Dynamic && def.status == Status::InEffect && !READ_ONLY_AT_START.contains(&def.name)
}

fn unknown(name: &str) -> String {
    /// The search takes time in proportion to the name's length, and no real name is near this.
    const MAX_SEARCHED_BYTES: usize = 120;
    match Some(name).filter(|name| name.len() <= MAX_SEARCHED_BYTES).and_then(table::nearest) {
        Some(nearest) => format!("there is no such broker setting. Did you mean {nearest}?"),
        None => "there is no such broker setting".to_owned(),
    }
}
