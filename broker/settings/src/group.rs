//! A group's own settings, and the bounds that the broker's put on them.

use std::collections::BTreeMap;
use std::ops::RangeInclusive;

use crate::error::Conflict;
use crate::table::group::{ABSENT, keys as own};
use crate::table::{BROKER, GROUP};
use crate::topic::own_value;
use crate::value::Value;
use crate::{BrokerSettings, FromValue, InvalidSetting, Key, keys};

/// A group setting, with the broker settings that give its default and its bounds.
struct Timing {
    own: Key<i32>,
    default: Key<i32>,
    least: Key<i32>,
    most: Key<i32>,
}

/// In the order in which Kafka checks them.
const TIMINGS: [Timing; 3] = [
    Timing {
        own: own::CONSUMER_HEARTBEAT_INTERVAL_MS,
        default: keys::GROUP_CONSUMER_HEARTBEAT_INTERVAL_MS,
        least: keys::GROUP_CONSUMER_MIN_HEARTBEAT_INTERVAL_MS,
        most: keys::GROUP_CONSUMER_MAX_HEARTBEAT_INTERVAL_MS,
    },
    Timing {
        own: own::CONSUMER_SESSION_TIMEOUT_MS,
        default: keys::GROUP_CONSUMER_SESSION_TIMEOUT_MS,
        least: keys::GROUP_CONSUMER_MIN_SESSION_TIMEOUT_MS,
        most: keys::GROUP_CONSUMER_MAX_SESSION_TIMEOUT_MS,
    },
    Timing {
        own: own::CONSUMER_ASSIGNMENT_INTERVAL_MS,
        default: keys::GROUP_CONSUMER_ASSIGNMENT_INTERVAL_MS,
        least: keys::GROUP_CONSUMER_MIN_ASSIGNMENT_INTERVAL_MS,
        most: keys::GROUP_CONSUMER_MAX_ASSIGNMENT_INTERVAL_MS,
    },
];

impl Timing {
    fn bounds(&self, broker: &BrokerSettings) -> RangeInclusive<i32> {
        broker.get(&self.least)..=broker.get(&self.most)
    }
}

/// Each field is the `consumer.*` setting of that name, or `None` where the broker's counts.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct GroupSettings {
    pub session_timeout_ms: Option<i32>,
    pub heartbeat_interval_ms: Option<i32>,
    pub assignment_interval_ms: Option<i32>,
}

impl GroupSettings {
    /// A value that is malformed counts as absent. The broker's bounds may have changed since one was stored.
    pub fn parse(overrides: &BTreeMap<String, String>) -> GroupSettings {
        GroupSettings {
            session_timeout_ms: given(&own::CONSUMER_SESSION_TIMEOUT_MS, overrides),
            heartbeat_interval_ms: given(&own::CONSUMER_HEARTBEAT_INTERVAL_MS, overrides),
            assignment_interval_ms: given(&own::CONSUMER_ASSIGNMENT_INTERVAL_MS, overrides),
        }
    }
}

fn given(key: &Key<i32>, overrides: &BTreeMap<String, String>) -> Option<i32> {
    i32::from_value(own_value(&GROUP.rows[key.row], overrides).as_ref())
}

/// Checks the settings that a client gives a group.
pub fn validate_group(broker: &BrokerSettings, overrides: &BTreeMap<String, String>) -> Result<(), InvalidSetting> {
    for (name, text) in overrides {
        Value::parse(GROUP.find(name).ok_or_else(|| absent(name))?, text)
            .map_err(|reason| InvalidSetting(format!("Invalid value {text} for configuration {name}: {reason}")))?;
    }
    for timing in &TIMINGS {
        let bounds = timing.bounds(broker);
        if given(&timing.own, overrides).is_some_and(|value| !bounds.contains(&value)) {
            let (name, (least, most)) = (GROUP.rows[timing.own.row].name, bounds.into_inner());
            return Err(InvalidSetting(format!("{name} must be in the range {least} to {most} inclusive.")));
        }
    }
    let [heartbeat_ms, session_ms, _] =
        TIMINGS.map(|timing| given(&timing.own, overrides).unwrap_or_else(|| broker.get(&timing.default)));
    if session_ms <= heartbeat_ms {
        let message = "consumer.session.timeout.ms must be greater than consumer.heartbeat.interval.ms";
        return Err(InvalidSetting(message.to_owned()));
    }
    Ok(())
}

fn absent(name: &str) -> InvalidSetting {
    InvalidSetting(match ABSENT.iter().find(|(prefix, _)| name.starts_with(prefix)) {
        Some((_, lack)) => format!("Cannot set {name}: it would have no effect, because {}", lack.reason()),
        None => format!("Unknown group config name: {name}"),
    })
}

/// Checks that the broker's settings for consumer groups fit together.
pub(crate) fn check_broker(broker: &BrokerSettings) -> Result<(), Conflict> {
    for timing in &TIMINGS {
        check_order(broker, &timing.least, &timing.default)?;
        check_order(broker, &timing.default, &timing.most)?;
    }
    if broker.get(&keys::GROUP_CONSUMER_HEARTBEAT_INTERVAL_MS) >= broker.get(&keys::GROUP_CONSUMER_SESSION_TIMEOUT_MS) {
        let problem = "it must be less than group.consumer.session.timeout.ms";
        return Err(Conflict::new("group.consumer.heartbeat.interval.ms", problem));
    }
    if broker.get(&keys::GROUP_CONSUMER_ASSIGNORS).is_empty() {
        return Err(Conflict::new("group.consumer.assignors", "it is empty. Name uniform, range or both"));
    }
    if !broker.get(&keys::GROUP_COORDINATOR_REBALANCE_PROTOCOLS).iter().any(|protocol| protocol == "classic") {
        return Err(Conflict::new("group.coordinator.rebalance.protocols", "it must hold classic"));
    }
    Ok(())
}

/// Blames a setting that someone gave, so that the error can name its line.
fn check_order(broker: &BrokerSettings, lower: &Key<i32>, upper: &Key<i32>) -> Result<(), Conflict> {
    let [(lower_name, lower_value), (upper_name, upper_value)] =
        [lower, upper].map(|key| (BROKER.rows[key.row].name, broker.get(key)));
    match (lower_value <= upper_value, broker.is_set(upper)) {
        (true, _) => Ok(()),
        (false, true) => Err(Conflict::new(upper_name, format!("it is below {lower_name}, which is {lower_value}"))),
        (false, false) => Err(Conflict::new(lower_name, format!("it is above {upper_name}, which is {upper_value}"))),
    }
}
