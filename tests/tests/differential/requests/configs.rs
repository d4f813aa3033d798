//! Requests that read and change settings.

use bobbin_protocol::Str;
use bobbin_protocol::messages::describe_configs_request::DescribeConfigsResource;
use bobbin_protocol::messages::{
    AlterConfigsRequest, DescribeConfigsRequest, IncrementalAlterConfigsRequest, ListConfigResourcesRequest,
    alter_configs_request as whole, incremental_alter_configs_request as incremental,
};
use bobbin_tests::configs::{APPEND, BROKER, BROKER_LOGGER, DELETE, SET, SUBTRACT, TOPIC};

use super::{Draw, OFFSETS_TOPIC};
use crate::pair::Exchange;

const CLIENT_METRICS: i8 = 16;
const GROUP: i8 = 32;
const UNKNOWN_TYPE: i8 = 3;

/// Names, each with values to try. No value lets a segment roll or expire, since each broker picks its own moment.
type Settings = &'static [(&'static str, &'static [&'static str])];

const TOPIC_SETTINGS: Settings = &[
    ("cleanup.policy", &["compact", "delete", "compact,delete", " delete , compact", "delete,delete", "Compact"]),
    ("compression.type", &["producer", "uncompressed", "gzip", "snappy", "lz4", "zstd", "none"]),
    ("compression.gzip.level", &["1", "9", "-1", "0"]),
    ("compression.lz4.level", &["1", "17", "18"]),
    ("compression.zstd.level", &["-5", "10", "23"]),
    ("delete.retention.ms", &["0", "1000", "-1"]),
    ("file.delete.delay.ms", &["0", "+100"]),
    ("flush.messages", &["1", "1000", "0"]),
    ("flush.ms", &["0", "1000"]),
    ("follower.replication.throttled.replicas", &["*", "0:1", "0:1,1:1", "0"]),
    ("index.interval.bytes", &["0", "100", "2147483648"]),
    ("max.compaction.lag.ms", &["864000000", "0"]),
    ("max.message.bytes", &["2000", " 100000 ", "0"]),
    ("message.timestamp.after.max.ms", &["0", "9223372036854775807"]),
    ("message.timestamp.before.max.ms", &["1000", "86400000"]),
    ("message.timestamp.type", &["CreateTime", "LogAppendTime", "LogAppendTime", "logappendtime"]),
    ("min.cleanable.dirty.ratio", &["0", "0.25", "1", "1e-4", "1.5"]),
    ("min.compaction.lag.ms", &["0", "1000", "964000000"]),
    ("min.insync.replicas", &["1", "2", "0"]),
    ("preallocate", &["false", "FALSE", "no"]),
    ("retention.bytes", &["-1", "1000000000", "-7"]),
    ("retention.ms", &["-1", "864000000", "-2"]),
    ("local.retention.ms", &["-2", "-1", "964000000", "-3"]),
    ("segment.bytes", &["1048576", "1048575"]),
    ("segment.index.bytes", &["100000", "3"]),
    ("segment.jitter.ms", &["0", "10"]),
    ("segment.ms", &["864000000", "0"]),
    ("unclean.leader.election.enable", &["true", "false"]),
    ("no.such.setting", &["1"]),
];

pub const BROKER_SETTINGS: Settings = &[
    ("log.cleanup.policy", &["compact", "delete", "delete,compact"]),
    ("log.message.timestamp.type", &["CreateTime", "LogAppendTime"]),
    ("log.retention.bytes", &["-1", "1000000000"]),
    ("log.retention.ms", &["-1", "864000000"]),
    ("log.segment.bytes", &["1048576", "1000"]),
    ("log.cleaner.min.cleanable.ratio", &["0.25", "2"]),
    ("message.max.bytes", &["500000", "2000000", "-1"]),
];

/// Kafka has this cluster default from the start, and refuses to be without it.
pub const MIN_ISR: (&str, &str) = ("min.insync.replicas", "1");

pub fn topic_setting(draw: &mut Draw) -> (Str, Option<Str>) {
    setting(draw, TOPIC)
}

fn setting(draw: &mut Draw, resource_type: i8) -> (Str, Option<Str>) {
    let settings = if resource_type == BROKER { BROKER_SETTINGS } else { TOPIC_SETTINGS };
    // The first two change the most.
    let (name, values) = if draw.chance(25) { draw.pick(&settings[..2]) } else { draw.pick(settings) };
    let value = if name == "compression.type" && !draw.pair.recompresses { "producer" } else { draw.pick(values) };
    // Kafka can never end a transaction whose marker is too large.
    let value = if (name, value) == ("max.message.bytes", "0") && draw.pair.has_transactions { "100" } else { value };
    (name.into(), draw.mostly(Some(value), &[None, Some(""), Some("nonsense")]).map(Str::from))
}

fn resource(draw: &mut Draw) -> (i8, Str) {
    let usual = if draw.chance(75) { (TOPIC, draw.topic()) } else { (BROKER, draw.pick(&["", "1"]).into()) };
    draw.mostly(usual, &[(BROKER, "2".into()), (BROKER, "one".into()), (UNKNOWN_TYPE, "1".into())])
}

pub fn describe(draw: &mut Draw) -> Exchange {
    let mut resources = draw.some(|draw| {
        let usual = resource(draw);
        let (resource_type, resource_name) = draw.mostly(usual, &[(TOPIC, OFFSETS_TOPIC.into())]);
        // Of a broker's settings, Bobbin lists only those that it knows.
        let configuration_keys = (resource_type == BROKER || draw.chance(40)).then(|| {
            let mut keys = draw.some(|draw| setting(draw, resource_type).0);
            keys.extend((resource_type == BROKER).then(|| "num.partitions".into()));
            keys
        });
        DescribeConfigsResource { resource_type, resource_name, configuration_keys }
    });
    // Kafka fails every resource for one of an unknown type.
    if resources.iter().any(|resource| resource.resource_type == UNKNOWN_TYPE) {
        resources.retain(|resource| resource.resource_type == UNKNOWN_TYPE);
    }
    let (include_synonyms, include_documentation) = (draw.chance(50), draw.chance(20));
    draw.send(DescribeConfigsRequest { resources, include_synonyms, include_documentation })
}

pub fn alter(draw: &mut Draw) -> Exchange {
    // Kafka never answers if a resource is named twice.
    let resources = draw.distinct(resource).into_iter().map(|(resource_type, resource_name)| {
        let mut configs = draw.some(|draw| {
            let (name, value) = setting(draw, resource_type);
            whole::AlterableConfig { name, value }
        });
        if resource_type == BROKER && resource_name.is_empty() {
            configs.push(whole::AlterableConfig { name: MIN_ISR.0.into(), value: Some(MIN_ISR.1.into()) });
        }
        whole::AlterConfigsResource { resource_type, resource_name, configs }
    });
    let request = AlterConfigsRequest { resources: resources.collect(), validate_only: draw.chance(15) };
    draw.send(request)
}

pub fn alter_incrementally(draw: &mut Draw) -> Exchange {
    let resources = draw.some(|draw| {
        let (resource_type, resource_name) = resource(draw);
        let configs = draw.some(|draw| {
            let (name, value) = setting(draw, resource_type);
            let is_list = name.ends_with("policy") || name.ends_with("throttled.replicas");
            let usual = draw.pick(if is_list { &[SET, DELETE, APPEND, SUBTRACT] } else { &[SET, SET, SET, DELETE] });
            incremental::AlterableConfig { name, config_operation: draw.mostly(usual, &[APPEND, SUBTRACT]), value }
        });
        incremental::AlterConfigsResource { resource_type, resource_name, configs }
    });
    let validate_only = draw.chance(15);
    draw.send(IncrementalAlterConfigsRequest { resources, validate_only })
}

pub fn list_resources(draw: &mut Draw) -> Exchange {
    let resource_types =
        draw.some(|draw| draw.pick(&[TOPIC, TOPIC, BROKER, BROKER_LOGGER, CLIENT_METRICS, GROUP, UNKNOWN_TYPE]));
    draw.send(ListConfigResourcesRequest { resource_types })
}
