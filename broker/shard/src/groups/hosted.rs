//! What the host of a group coordinator needs to know about it: its topic, its settings and its records.

use std::time::Duration;

use bobbin_cluster::{Image, OFFSETS_TOPIC};
use bobbin_coordinator::{Config, Coordinator, Now, RecordError, Replay};
use bobbin_protocol::batch::Compression;
use bobbin_settings::{BrokerSettings, keys};

use super::catalog::Topics;
use crate::Shard;
use crate::hosting::{self, Hosted, Hosts};
use crate::lifecycle::millis;

impl Hosted for Coordinator {
    type Replay = Replay;
    type Config = Config;

    const TOPIC: &'static str = OFFSETS_TOPIC;

    fn partition_count(image: &Image) -> usize {
        image.group_partition_count()
    }

    fn hosts(shard: &Shard) -> &Hosts<Self> {
        &shard.groups.hosts
    }

    fn config(settings: &BrokerSettings, max_record_bytes: usize) -> Config {
        let get = |key| settings.get(key);
        let count = |key| usize::try_from(get(key)).unwrap_or(0);
        Config {
            session_timeout_ms: get(&keys::GROUP_MIN_SESSION_TIMEOUT_MS)..=get(&keys::GROUP_MAX_SESSION_TIMEOUT_MS),
            initial_rebalance_delay: millis(get(&keys::GROUP_INITIAL_REBALANCE_DELAY_MS).into()),
            max_members: count(&keys::GROUP_MAX_SIZE),
            max_offset_metadata_bytes: count(&keys::OFFSET_METADATA_MAX_BYTES),
            offsets_retention_ms: i64::from(get(&keys::OFFSETS_RETENTION_MINUTES)) * 60_000,
            retention_check_interval: millis(settings.get(&keys::OFFSETS_RETENTION_CHECK_INTERVAL_MS)),
            max_record_bytes,
            consumer: super::consumer::config(settings),
        }
    }

    fn compression(settings: &BrokerSettings) -> Compression {
        match settings.get(&keys::OFFSETS_TOPIC_COMPRESSION_CODEC) {
            1 => Compression::Gzip,
            2 => Compression::Snappy,
            3 => Compression::Lz4,
            4 => Compression::Zstd,
            _ => Compression::None,
        }
    }

    fn patience(settings: &BrokerSettings) -> Duration {
        millis(settings.get(&keys::OFFSETS_COMMIT_TIMEOUT_MS).into())
    }

    fn restore(replay: Replay, config: Config, now: Now) -> Coordinator {
        replay.finish(config, now)
    }

    fn reconfigure(&mut self, config: Config) {
        self.set_config(config);
    }

    fn resume(&mut self, now: Now, image: &Image) {
        self.topics_changed(now, &Topics(image));
    }
}

impl hosting::Replay for Replay {
    fn record(
        &mut self,
        transaction: Option<i64>,
        key: Option<&[u8]>,
        value: Option<&[u8]>,
    ) -> Result<(), RecordError> {
        match transaction {
            Some(producer_id) => self.apply_in_transaction(producer_id, key, value),
            None => self.apply(key, value),
        }
    }

    fn marker(&mut self, producer_id: i64, is_commit: bool) {
        self.end_transaction(producer_id, is_commit);
    }
}
