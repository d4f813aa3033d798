//! The tables of broker, topic and group settings, and how to find a row.

pub(crate) mod broker;
pub(crate) mod def;
pub(crate) mod group;
pub(crate) mod reference;
pub(crate) mod security;
pub(crate) mod topic;
mod unsupported;

use std::collections::HashMap;
use std::sync::LazyLock;

use def::{Def, Status};

pub(crate) const LISTENER_PREFIX: &str = "listener.name.";

pub(crate) struct Table {
    pub rows: Vec<Def>,
    by_name: HashMap<&'static str, usize>,
}

pub(crate) static BROKER: LazyLock<Table> = LazyLock::new(|| {
    let unsupported = unsupported::GROUPS.iter().flat_map(|&(status, rows)| {
        let help = match status {
            Status::NoEffect(lack) | Status::Refused(lack) => lack.reason(),
            Status::InEffect => unreachable!("a setting in effect has a key"),
        };
        rows.iter().map(move |&def| Def { status, help, ..def })
    });
    Table::new(broker::ROWS.iter().chain(security::ROWS).copied().chain(unsupported).collect())
});

pub(crate) static TOPIC: LazyLock<Table> = LazyLock::new(|| Table::new(topic::ROWS.to_vec()));

pub(crate) static GROUP: LazyLock<Table> = LazyLock::new(|| Table::new(group::ROWS.to_vec()));

impl Table {
    fn new(rows: Vec<Def>) -> Table {
        let by_name: HashMap<_, _> = rows.iter().enumerate().map(|(row, def)| (def.name, row)).collect();
        assert_eq!(by_name.len(), rows.len(), "a setting is declared twice");
        Table { rows, by_name }
    }

    pub fn row(&self, name: &str) -> Option<usize> {
        self.by_name.get(name).copied()
    }

    pub fn find(&self, name: &str) -> Option<&Def> {
        self.row(name).map(|row| &self.rows[row])
    }
}

/// Finds the broker setting in `[listener.name.<listener>.[<mechanism>.]]<setting>`. A listener's name may have dots.
pub(crate) fn find_broker(key: &str) -> Option<&'static Def> {
    /// Bounds the search, and what a client can have stored under a name.
    const MAX_KEY_BYTES: usize = 255;
    let Some(rest) = key.strip_prefix(LISTENER_PREFIX).filter(|_| key.len() <= MAX_KEY_BYTES) else {
        return BROKER.find(key);
    };
    rest.match_indices('.').find_map(|(dot, _)| BROKER.find(&rest[dot + 1..]))
}

pub(crate) fn is_untyped(name: &str) -> bool {
    unsupported::UNTYPED_PREFIXES.iter().any(|prefix| name.starts_with(prefix))
}

/// The broker setting that a misspelt name most likely stands for.
pub(crate) fn nearest(name: &str) -> Option<&'static str> {
    /// Below this, names share a word or two and little else.
    const LEAST_SIMILARITY: f64 = 0.6;
    let name = name.to_lowercase().replace(['_', '-'], ".");
    if let Some(inherited) = TOPIC.find(&name).and_then(|def| def.inherits) {
        return Some(inherited);
    }
    let scored = BROKER.rows.iter().map(|def| (strsim::normalized_damerau_levenshtein(&name, def.name), def.name));
    scored.filter(|(score, _)| *score >= LEAST_SIMILARITY).max_by(|a, b| a.0.total_cmp(&b.0)).map(|(_, name)| name)
}

const MINUTE_MS: i64 = 60_000;
const HOUR_MS: i64 = 60 * MINUTE_MS;

/// Broker settings that say one thing in several units: the first that is set wins. Each has its unit in milliseconds.
const FAMILIES: &[&[(&str, i64)]] = &[
    &[("log.roll.ms", 1), ("log.roll.hours", HOUR_MS)],
    &[("log.roll.jitter.ms", 1), ("log.roll.jitter.hours", HOUR_MS)],
    &[("log.retention.ms", 1), ("log.retention.minutes", MINUTE_MS), ("log.retention.hours", HOUR_MS)],
    &[("log.flush.interval.ms", 1), ("log.flush.scheduler.interval.ms", 1)],
];

pub(crate) fn family(name: &str) -> Option<&'static [(&'static str, i64)]> {
    FAMILIES.iter().copied().find(|family| family.iter().any(|(member, _)| *member == name))
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::value::Value;

    #[test]
    fn every_default_obeys_its_own_rule() {
        for def in BROKER.rows.iter().chain(&TOPIC.rows).chain(&GROUP.rows) {
            if let Some(default) = def.default {
                assert_eq!(
                    Value::parse(def, default).map(|value| value.to_string()).as_deref(),
                    Ok(default),
                    "{def:?}"
                );
            }
        }
    }

    #[test]
    fn a_setting_has_the_type_of_the_one_it_inherits() {
        for def in TOPIC.rows.iter().chain(&GROUP.rows) {
            if let Some(inherited) = def.inherits {
                assert_eq!(BROKER.find(inherited).map(|def| def.kind), Some(def.kind), "{}", def.name);
            }
        }
    }

    #[test]
    fn nearest_name_is_offered_only_when_it_is_near() {
        assert_eq!(nearest("num.partitons"), Some("num.partitions"));
        assert_eq!(nearest("LOG_DIRS"), Some("log.dirs"));
        assert_eq!(nearest("max.message.bytes"), Some("message.max.bytes"));
        assert_eq!(nearest("favourite.colour"), None);
    }
}
