//! Which lines the log shows, by the module that writes them. Like the log itself, this is one for the whole process.
//!
//! A logger is a module's path with dots, since Kafka's tools refuse colons: `bobbin_broker::net` is
//! `bobbin.broker.net`. One without a level of its own has its parent's, and in the end the root's.

use std::collections::BTreeMap;
use std::sync::{PoisonError, RwLock};

use tracing::level_filters::LevelFilter;
use tracing::subscriber::Interest;
use tracing::{Metadata, Subscriber};
use tracing_subscriber::layer::{Context, Layer};

pub(crate) const ROOT: &str = "root";
const AUDIT: &str = "bobbin.broker.security.audit";

/// A module shows itself to `tracing` only once it has logged, so the ones that an operator may name are listed.
pub(crate) const LOGGERS: &[&str] = &[
    ROOT,
    "bobbin",
    "bobbin.broker",
    "bobbin.broker.api",
    "bobbin.broker.data_dir",
    "bobbin.broker.events",
    "bobbin.broker.metrics",
    "bobbin.broker.net",
    "bobbin.broker.reactor",
    "bobbin.broker.security",
    AUDIT,
    "bobbin.broker.server",
    "bobbin.coordinator",
    "bobbin.shard",
    "bobbin.shard.controller",
    "bobbin.shard.groups",
    "bobbin.shard.partitions",
    "bobbin.shard.quorum",
    "bobbin.shard.replication",
    "bobbin.storage",
];

/// Read once for each place that logs, and again after a change: never for each line that is left out.
static LEVELS: RwLock<BTreeMap<&str, LevelFilter>> = RwLock::new(BTreeMap::new());

/// The filter that makes a subscriber obey the levels that clients set.
pub struct LogLevels(());

impl LogLevels {
    pub fn starting_at(root: LevelFilter) -> LogLevels {
        set(ROOT, Some(root));
        LogLevels(())
    }

    /// Whether a flood of a module's lines is to be cut short. Whoever asks for DEBUG wants all of them, and the audit
    /// log has an allowance for each client instead.
    pub fn is_limited(target: &str) -> bool {
        let logger = logger_name(target);
        logger != AUDIT && level(&logger) < LevelFilter::DEBUG
    }
}

impl<S: Subscriber> Layer<S> for LogLevels {
    fn register_callsite(&self, metadata: &'static Metadata<'static>) -> Interest {
        if is_shown(metadata) { Interest::always() } else { Interest::never() }
    }

    fn enabled(&self, metadata: &Metadata<'_>, _: Context<'_, S>) -> bool {
        is_shown(metadata)
    }

    fn max_level_hint(&self) -> Option<LevelFilter> {
        LEVELS.read().unwrap_or_else(PoisonError::into_inner).values().copied().max()
    }
}

fn is_shown(metadata: &Metadata<'_>) -> bool {
    *metadata.level() <= level(&logger_name(metadata.target()))
}

/// The logger of a module's path.
pub fn logger_name(target: &str) -> String {
    target.replacen("bobbin_", "bobbin.", 1).replace("::", ".")
}

/// The level in force, whether it is the logger's own or inherited.
pub(crate) fn level(logger: &str) -> LevelFilter {
    let levels = LEVELS.read().unwrap_or_else(PoisonError::into_inner);
    let lineage = std::iter::successors(Some(logger), |name| Some(name.rsplit_once('.')?.0));
    lineage.chain([ROOT]).find_map(|name| levels.get(name).copied()).unwrap_or(LevelFilter::INFO)
}

/// `None` makes the logger inherit again.
pub(crate) fn set(logger: &'static str, level: Option<LevelFilter>) {
    let mut levels = LEVELS.write().unwrap_or_else(PoisonError::into_inner);
    match level {
        Some(level) => levels.insert(logger, level),
        None => levels.remove(logger),
    };
    drop(levels);
    tracing::callsite::rebuild_interest_cache();
}

#[cfg(test)]
mod tests {
    use std::path::Path;

    use super::*;

    #[test]
    fn every_logger_is_a_module() {
        for logger in LOGGERS.iter().filter_map(|logger| logger.strip_prefix("bobbin.")) {
            let (package, module) = logger.split_once('.').unwrap_or((logger, "lib"));
            let folder = match package {
                "broker" => ".",
                "coordinator" => "coordinator",
                "shard" => "shard",
                "storage" => "../storage",
                other => panic!("no crate is called {other}"),
            };
            let path = Path::new(env!("CARGO_MANIFEST_DIR")).join(folder).join("src").join(module.replace('.', "/"));
            assert!(path.is_dir() || path.with_extension("rs").is_file(), "{logger}");
        }
    }
}
