//! A topic's settings: its own values over the broker's.

use std::collections::BTreeMap;

use crate::table::def::{Def, Status};
use crate::table::topic::keys;
use crate::table::{self, TOPIC};
use crate::value::Value;
use crate::{BrokerSettings, FromValue, InvalidSetting, Key, SHARD_ID_STRIDE};

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct CleanupPolicy {
    pub delete: bool,
    pub compact: bool,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum CompressionType {
    /// Keep the codec that the producer used.
    Producer,
    Uncompressed,
    Gzip,
    Snappy,
    Lz4,
    Zstd,
}

/// The replicas that a throttle applies to.
#[derive(Clone, Debug, PartialEq, Eq)]
pub enum ThrottledReplicas {
    All,
    /// Pairs of partition and broker id, sorted.
    Listed(Vec<(i32, i32)>),
}

/// Each field is the setting of that name.
#[derive(Clone, Debug, PartialEq)]
pub struct TopicSettings {
    pub cleanup_policy: CleanupPolicy,
    pub compression_type: CompressionType,
    pub compression_gzip_level: i32,
    pub compression_lz4_level: i32,
    pub compression_zstd_level: i32,
    pub delete_retention_ms: i64,
    pub file_delete_delay_ms: i64,
    pub flush_messages: i64,
    pub flush_ms: i64,
    pub follower_throttled_replicas: ThrottledReplicas,
    pub index_interval_bytes: i32,
    pub leader_throttled_replicas: ThrottledReplicas,
    /// Whether `message.timestamp.type` is `LogAppendTime`.
    pub log_append_time: bool,
    pub max_compaction_lag_ms: i64,
    pub max_decompressed_message_bytes: i32,
    pub max_message_bytes: i32,
    pub message_timestamp_after_max_ms: i64,
    pub message_timestamp_before_max_ms: i64,
    pub min_cleanable_dirty_ratio: f64,
    pub min_compaction_lag_ms: i64,
    /// Negative for no limit.
    pub retention_bytes: i64,
    /// -1 for no limit.
    pub retention_ms: i64,
    /// `internal.segment.bytes`, where that is set.
    pub segment_bytes: i32,
    pub segment_index_bytes: i32,
    pub segment_jitter_ms: i64,
    pub segment_ms: i64,
}

impl TopicSettings {
    /// An override that [`validate_topic`] would refuse counts as absent.
    pub fn resolve(broker: &BrokerSettings, overrides: &BTreeMap<String, String>) -> TopicSettings {
        let topic = Layered { broker, overrides };
        let policy = topic.get(&keys::CLEANUP_POLICY);
        let has_policy = |name| policy.iter().any(|item| item == name);
        let internal_segment_bytes = topic.get(&keys::INTERNAL_SEGMENT_BYTES).filter(|bytes| *bytes > 0);
        let throttled = |key: &Key<Vec<String>>| ThrottledReplicas::parse(&topic.get(key));
        TopicSettings {
            cleanup_policy: CleanupPolicy { delete: has_policy("delete"), compact: has_policy("compact") },
            compression_type: CompressionType::named(&topic.get(&keys::COMPRESSION_TYPE)),
            compression_gzip_level: topic.get(&keys::COMPRESSION_GZIP_LEVEL),
            compression_lz4_level: topic.get(&keys::COMPRESSION_LZ4_LEVEL),
            compression_zstd_level: topic.get(&keys::COMPRESSION_ZSTD_LEVEL),
            delete_retention_ms: topic.get(&keys::DELETE_RETENTION_MS),
            file_delete_delay_ms: topic.get(&keys::FILE_DELETE_DELAY_MS),
            flush_messages: topic.get(&keys::FLUSH_MESSAGES),
            flush_ms: topic.get(&keys::FLUSH_MS),
            follower_throttled_replicas: throttled(&keys::FOLLOWER_REPLICATION_THROTTLED_REPLICAS),
            index_interval_bytes: topic.get(&keys::INDEX_INTERVAL_BYTES),
            leader_throttled_replicas: throttled(&keys::LEADER_REPLICATION_THROTTLED_REPLICAS),
            log_append_time: topic.get(&keys::MESSAGE_TIMESTAMP_TYPE) == "LogAppendTime",
            max_compaction_lag_ms: topic.get(&keys::MAX_COMPACTION_LAG_MS),
            max_decompressed_message_bytes: topic.get(&keys::MAX_DECOMPRESSED_MESSAGE_BYTES),
            max_message_bytes: topic.get(&keys::MAX_MESSAGE_BYTES),
            message_timestamp_after_max_ms: topic.get(&keys::MESSAGE_TIMESTAMP_AFTER_MAX_MS),
            message_timestamp_before_max_ms: topic.get(&keys::MESSAGE_TIMESTAMP_BEFORE_MAX_MS),
            min_cleanable_dirty_ratio: topic.get(&keys::MIN_CLEANABLE_DIRTY_RATIO),
            min_compaction_lag_ms: topic.get(&keys::MIN_COMPACTION_LAG_MS),
            retention_bytes: topic.get(&keys::RETENTION_BYTES),
            retention_ms: topic.get(&keys::RETENTION_MS),
            segment_bytes: internal_segment_bytes.unwrap_or_else(|| topic.get(&keys::SEGMENT_BYTES)),
            segment_index_bytes: topic.get(&keys::SEGMENT_INDEX_BYTES),
            segment_jitter_ms: topic.get(&keys::SEGMENT_JITTER_MS),
            segment_ms: topic.get(&keys::SEGMENT_MS),
        }
    }
}

impl ThrottledReplicas {
    fn parse(items: &[String]) -> ThrottledReplicas {
        if items == ["*"] {
            return ThrottledReplicas::All;
        }
        let pair = |item: &String| {
            let (partition, broker) = item.split_once(':')?;
            partition.parse().ok().zip(broker.parse().ok())
        };
        let mut pairs: Vec<(i32, i32)> = items.iter().filter_map(pair).collect();
        pairs.sort_unstable();
        ThrottledReplicas::Listed(pairs)
    }

    /// A tool on a shard-aware listener names a node by the broker id of any of its shards.
    pub fn contains(&self, partition: i32, node_id: i32) -> bool {
        let ThrottledReplicas::Listed(pairs) = self else { return true };
        let from_partition = pairs[pairs.partition_point(|pair| pair.0 < partition)..].iter();
        let mut brokers = from_partition.take_while(|pair| pair.0 == partition).map(|pair| pair.1);
        brokers.any(|broker| broker == node_id || broker % SHARD_ID_STRIDE == node_id)
    }
}

impl CompressionType {
    fn named(name: &str) -> CompressionType {
        match name {
            "uncompressed" => CompressionType::Uncompressed,
            "gzip" => CompressionType::Gzip,
            "snappy" => CompressionType::Snappy,
            "lz4" => CompressionType::Lz4,
            "zstd" => CompressionType::Zstd,
            _ => CompressionType::Producer,
        }
    }
}

pub(crate) struct Layered<'a> {
    pub broker: &'a BrokerSettings,
    pub overrides: &'a BTreeMap<String, String>,
}

impl Layered<'_> {
    fn get<T: FromValue>(&self, key: &Key<T>) -> T {
        T::from_value(self.value(&TOPIC.rows[key.row]).as_ref()).expect("a key without a default is read as an Option")
    }

    pub fn value(&self, def: &Def) -> Option<Value> {
        own_value(def, self.overrides).or_else(|| self.inherited(def.inherits?)).or_else(|| Value::default_of(def))
    }

    fn inherited(&self, name: &str) -> Option<Value> {
        let Some(family) = table::family(name) else { return self.broker.value(name).cloned() };
        family.iter().find_map(|&(member, unit_ms)| {
            // Any negative time means "no limit", which a topic spells -1.
            Some(Value::Number(match self.broker.value(member)? {
                Value::Number(count) => count.saturating_mul(unit_ms).max(-1),
                _ => return None,
            }))
        })
    }
}

pub(crate) fn own_value(def: &Def, overrides: &BTreeMap<String, String>) -> Option<Value> {
    Value::parse(def, overrides.get(def.name)?).ok()
}

/// Checks the settings that a client gives a topic.
pub fn validate_topic(overrides: &BTreeMap<String, String>) -> Result<(), InvalidSetting> {
    for (name, text) in overrides {
        let def = TOPIC.find(name).ok_or_else(|| InvalidSetting(format!("Unknown topic config name: {name}")))?;
        let invalid = |reason: &str| InvalidSetting(format!("Invalid value {text} for configuration {name}: {reason}"));
        let value = Value::parse(def, text).map_err(|reason| invalid(&reason))?;
        if let Status::Refused(lack) = def.status
            && Some(value) != Value::default_of(def)
        {
            return Err(invalid(lack.reason()));
        }
    }
    let lag_ms = |key: &Key<i64>| i64::from_value(own_value(&TOPIC.rows[key.row], overrides).as_ref());
    match (lag_ms(&keys::MIN_COMPACTION_LAG_MS), lag_ms(&keys::MAX_COMPACTION_LAG_MS)) {
        (Some(least), Some(most)) if least > most => Err(InvalidSetting(format!(
            "conflict topic config setting min.compaction.lag.ms ({least}) > max.compaction.lag.ms ({most})"
        ))),
        _ => Ok(()),
    }
}
