//! Log levels as the settings of a BROKER_LOGGER resource (KIP-412). As in Kafka, a restart forgets them.
//!
//! Differences from Kafka: the loggers are Bobbin's modules, and FATAL shows nothing, since no line has that level.

use bobbin_cluster::Refusal;
use bobbin_protocol::messages::describe_configs_response::DescribeConfigsResourceResult;
use bobbin_protocol::{ErrorCode, Str};
use bobbin_settings::Edit;
use tracing::level_filters::LevelFilter;

use super::resource::{invalid, is_this_node, node_id};
use crate::api::Call;
use crate::log_levels::{self, LOGGERS, ROOT};

const FROM_LOGGER: i8 = 6;

const LEVELS: [(&str, LevelFilter); 6] = [
    ("DEBUG", LevelFilter::DEBUG),
    ("ERROR", LevelFilter::ERROR),
    ("FATAL", LevelFilter::OFF),
    ("INFO", LevelFilter::INFO),
    ("TRACE", LevelFilter::TRACE),
    ("WARN", LevelFilter::WARN),
];

pub(super) fn describe() -> Vec<DescribeConfigsResourceResult> {
    let entry = |&logger: &&'static str| DescribeConfigsResourceResult {
        name: logger.into(),
        value: level_name(log_levels::level(logger)).map(Str::from),
        config_source: FROM_LOGGER,
        ..Default::default()
    };
    LOGGERS.iter().map(entry).collect()
}

fn level_name(level: LevelFilter) -> Option<&'static str> {
    LEVELS.iter().find(|(_, known)| *known == level).map(|(name, _)| *name)
}

/// Makes all of the edits, or none.
pub(super) fn alter(call: &Call, name: &str, edits: &[(Str, Edit)], validate_only: bool) -> Result<(), Refusal> {
    if !is_this_node(call, node_id(name)?) {
        return Err(invalid(format!("Unexpected node id. Expected {}, but received {name}", call.broker_id())));
    }
    let changes = edits.iter().map(|(logger, edit)| judge(logger, edit)).collect::<Result<Vec<_>, _>>()?;
    for (logger, level) in changes.into_iter().filter(|_| !validate_only) {
        tracing::warn!("the log level of {logger} is now {}", level.and_then(level_name).unwrap_or("inherited"));
        log_levels::set(logger, level);
    }
    Ok(())
}

fn judge(name: &str, edit: &Edit) -> Result<(&'static str, Option<LevelFilter>), Refusal> {
    let invalid_config = |why| Refusal::new(ErrorCode::INVALID_CONFIG, why);
    let not_allowed = |verb| Err(invalid(format!("{verb} operation is not allowed for the BROKER_LOGGER resource")));
    let known = LOGGERS.iter().copied().find(|logger| *logger == name);
    let logger = known.ok_or_else(|| invalid_config(format!("Logger {name} does not exist!")));
    match edit {
        Edit::Set(text) => match LEVELS.iter().find(|(level, _)| level == text) {
            Some(&(_, level)) => Ok((logger?, Some(level))),
            None => Err(invalid_config(format!(
                "Cannot set the log level of {} to {text} as it is not a supported log level. Valid log levels are {}",
                logger?,
                LEVELS.map(|(level, _)| level).join(", ")
            ))),
        },
        Edit::Delete if name == ROOT => Err(invalid("Removing the log level of the root logger is not allowed")),
        Edit::Delete => Ok((logger?, None)),
        Edit::Append(_) => not_allowed("APPEND"),
        Edit::Subtract(_) => not_allowed("SUBTRACT"),
    }
}
