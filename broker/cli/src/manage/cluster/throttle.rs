//! Limits the speed of copying (KIP-73): a rate on each node, and on each topic the replicas that it applies to.
//!
//! The settings are the only record, so a run can clear up after one that was killed.

use bobbin_client::topics::{self, Setting};
use bobbin_client::{Cluster, Error, Target};
use bobbin_protocol::messages::IncrementalAlterConfigsRequest;
use bobbin_protocol::messages::incremental_alter_configs_request::{AlterConfigsResource, AlterableConfig};
use bobbin_protocol::{NodeId, Str};

use super::layout::Layout;
use super::plan::Move;
use super::{reassign, survey};
use crate::manage::{Failure, Outcome};

const RATES: [&str; 2] = ["leader.replication.throttled.rate", "follower.replication.throttled.rate"];
const LISTS: [&str; 2] = ["leader.replication.throttled.replicas", "follower.replication.throttled.replicas"];
const EVERY_REPLICA: &str = "*";

const BROKER_RESOURCE: i8 = 4;
const SET: i8 = 0;
const DELETE: i8 = 1;

const UNITS: [(&str, u64); 7] = [
    ("", 1),
    ("kB", 1000),
    ("MB", 1_000_000),
    ("GB", 1_000_000_000),
    ("KiB", 1 << 10),
    ("MiB", 1 << 20),
    ("GiB", 1 << 30),
];

pub fn parse_rate(text: &str) -> Result<i64, String> {
    let text = text.strip_suffix("/s").unwrap_or(text);
    let (number, unit) = text.split_at(text.find(|c: char| !c.is_ascii_digit()).unwrap_or(text.len()));
    let unit = UNITS.iter().find(|(name, _)| *name == unit).map(|(_, bytes)| *bytes);
    let rate = number.parse::<u64>().ok().zip(unit).and_then(|(number, unit)| number.checked_mul(unit));
    let rate = rate.and_then(|rate| i64::try_from(rate).ok()).filter(|rate| *rate >= 1000);
    rate.ok_or_else(|| "write it as 50MB, 50MiB or 50000000, and at least 1kB".to_owned())
}

/// Whether a topic with these settings names single replicas to throttle, as it does during a move.
pub fn is_listed(settings: &[Setting]) -> bool {
    lists(settings).any(|list| !list.is_empty() && list != EVERY_REPLICA)
}

fn lists(settings: &[Setting]) -> impl Iterator<Item = &str> {
    settings.iter().filter(|setting| LISTS.contains(&&*setting.name)).filter_map(|setting| setting.value.as_deref())
}

/// A throttle on all of a topic's replicas is there to stay, and its rates are not ours to replace and remove.
pub fn check_none_stands(cluster: &mut Cluster, layout: &Layout) -> Outcome {
    let settings = topics::settings(cluster, &layout.topics())?;
    match settings.iter().find(|(_, settings)| lists(settings).any(|list| list == EVERY_REPLICA)) {
        Some((topic, _)) => Err(Failure::Failed(format!(
            "topic {topic} throttles all its replicas, and --throttle would remove the rates for that. Run without it"
        ))),
        None => Ok(()),
    }
}

pub fn set_rate(cluster: &mut Cluster, layout: &Layout, rate: i64) -> Result<(), Error> {
    layout.live_nodes().try_for_each(|node| configure_node(cluster, node, Some(rate)))
}

/// Any present replica may come to lead, and so to send.
pub fn list(cluster: &mut Cluster, moves: &[Move]) -> Result<(), Error> {
    let entries = |it: &Move| {
        let entry = |node: NodeId| format!("{}:{node}", it.partition.name.index);
        let senders: Vec<_> = it.partition.replicas.iter().map(|place| entry(place.node)).collect();
        [senders.join(","), it.added().map(entry).collect::<Vec<_>>().join(",")]
    };
    for (topic, entries) in reassign::by_topic(moves.iter().filter(|it| it.added().next().is_some()), entries) {
        let [senders, takers] = [0, 1].map(|side| entries.iter().map(|it| &*it[side]).collect::<Vec<_>>().join(","));
        configure_topic(cluster, &topic, [Some(&senders), Some(&takers)])?;
    }
    Ok(())
}

/// Goes on after an error, to leave as little as it can.
pub fn clear(cluster: &mut Cluster) -> Result<(), Error> {
    let layout = survey::layout(cluster)?;
    let mut outcome = Ok(());
    for (topic, _) in topics::settings(cluster, &layout.topics())?.iter().filter(|(_, it)| is_listed(it)) {
        outcome = outcome.and(configure_topic(cluster, topic, [None, None]));
    }
    layout.live_nodes().map(|node| configure_node(cluster, node, None)).fold(outcome, Result::and)
}

fn configure_topic(cluster: &mut Cluster, topic: &str, [senders, takers]: [Option<&str>; 2]) -> Result<(), Error> {
    match topics::configure(cluster, topic, &[(LISTS[0], senders), (LISTS[1], takers)]) {
        Err(error) if error.code() == Some(bobbin_protocol::ErrorCode::UNKNOWN_TOPIC_OR_PARTITION) => Ok(()),
        outcome => outcome,
    }
}

fn configure_node(cluster: &mut Cluster, node: NodeId, rate: Option<i64>) -> Result<(), Error> {
    let config = |name| AlterableConfig {
        name: Str::from_static(name),
        config_operation: if rate.is_some() { SET } else { DELETE },
        value: rate.map(|rate| rate.to_string().into()),
    };
    let resource_name = node.to_string().into();
    let resource =
        AlterConfigsResource { resource_type: BROKER_RESOURCE, resource_name, configs: RATES.map(config).into() };
    let request = IncrementalAlterConfigsRequest { resources: vec![resource], validate_only: false };
    cluster.retry(|cluster| {
        cluster.call(Target::Broker(node), &request)?.responses.iter().try_for_each(|answer| {
            Error::check(
                format_args!("the throttle of node {node}"),
                answer.error_code,
                answer.error_message.as_deref(),
            )
        })
    })
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_rate_has_a_known_unit_and_is_not_next_to_nothing() {
        assert_eq!(["2MB", "2MiB/s", "5000"].map(parse_rate), [Ok(2_000_000), Ok(2 << 20), Ok(5000)]);
        for wrong in ["", "50", "0MB", "-1", "5Mb", "1.5GB", "5é", "9223372036854775808", "99999999999999GiB"] {
            assert!(parse_rate(wrong).is_err(), "{wrong}");
        }
    }
}
