//! The things compared: a broker program with its settings.

use clap::ValueEnum;

/// What Kafka's start script gives its broker.
const STOCK_JVM: &[&str] = &[
    "-Xms1G",
    "-Xmx1G",
    "-XX:+UseG1GC",
    "-XX:MaxGCPauseMillis=20",
    "-XX:InitiatingHeapOccupancyPercent=35",
    "-XX:+ExplicitGCInvokesConcurrent",
    "-XX:MaxInlineLevel=15",
];
/// On one core a concurrent collector only adds barriers and threads. The heap is touched before the runs.
const TUNED_JVM: &[&str] = &[
    "-Xms1G",
    "-Xmx1G",
    "-XX:+UseSerialGC",
    "-XX:+AlwaysPreTouch",
    "-XX:+UseTransparentHugePages",
    "-XX:MaxInlineLevel=15",
];
/// More threads only take turns on one core. Buffers of -1 let the kernel grow them for large batches.
const TUNED_KAFKA: &[(&str, &str)] = &[
    ("num.network.threads", "1"),
    ("num.io.threads", "1"),
    ("socket.send.buffer.bytes", "-1"),
    ("socket.receive.buffer.bytes", "-1"),
];
const REPLICATED: &[(&str, &str)] = &[("default.replication.factor", "3"), ("min.insync.replicas", "2")];
/// The first choice of both brokers, and of Kafka's client.
const ONE_SUITE: &[(&str, &str)] =
    &[("ssl.enabled.protocols", "TLSv1.3"), ("ssl.cipher.suites", "TLS_AES_256_GCM_SHA384")];

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, ValueEnum)]
pub enum Subject {
    Bobbin,
    BobbinPageCache,
    BobbinTwoShards,
    BobbinTwoShardsAware,
    KafkaStock,
    KafkaTuned,
    KafkaStockFlush,
    KafkaTunedFlush,
    BobbinCluster,
    KafkaStockCluster,
    KafkaTunedCluster,
    BobbinTls,
    KafkaStockTls,
    KafkaTunedTls,
}

impl Subject {
    /// Claims are judged against the better of these.
    pub const KAFKA: [Self; 2] = [Self::KafkaStock, Self::KafkaTuned];
    pub const DEFAULTS: [Self; 3] = [Self::Bobbin, Self::KafkaStock, Self::KafkaTuned];
    pub const KAFKA_FLUSH: [Self; 2] = [Self::KafkaStockFlush, Self::KafkaTunedFlush];
    pub const KAFKA_CLUSTERS: [Self; 2] = [Self::KafkaStockCluster, Self::KafkaTunedCluster];
    pub const CLUSTERS: [Self; 3] = [Self::BobbinCluster, Self::KafkaStockCluster, Self::KafkaTunedCluster];
    pub const KAFKA_TLS: [Self; 2] = [Self::KafkaStockTls, Self::KafkaTunedTls];
    pub const TLS: [Self; 3] = [Self::BobbinTls, Self::KafkaStockTls, Self::KafkaTunedTls];

    /// Its name on the command line and in the report.
    pub fn id(self) -> String {
        self.to_possible_value().expect("no subject is hidden").get_name().to_owned()
    }

    pub fn label(self) -> &'static str {
        match self {
            Self::Bobbin => "Bobbin",
            Self::BobbinPageCache => "Bobbin, page-cache",
            Self::BobbinTwoShards => "Bobbin, two shards",
            Self::BobbinTwoShardsAware => "Bobbin, two shards, shard-aware",
            Self::KafkaStock => "Kafka",
            Self::KafkaTuned => "Kafka tuned",
            Self::KafkaStockFlush => "Kafka, flushing",
            Self::KafkaTunedFlush => "Kafka tuned, flushing",
            Self::BobbinCluster => "Bobbin, three nodes",
            Self::KafkaStockCluster => "Kafka, three nodes",
            Self::KafkaTunedCluster => "Kafka tuned, three nodes",
            Self::BobbinTls => "Bobbin, TLS",
            Self::KafkaStockTls => "Kafka, TLS",
            Self::KafkaTunedTls => "Kafka tuned, TLS",
        }
    }

    pub fn is_kafka(self) -> bool {
        [Self::KAFKA, Self::KAFKA_CLUSTERS, Self::KAFKA_TLS].as_flattened().contains(&self.process())
    }

    pub fn has_tls(self) -> bool {
        Self::TLS.contains(&self)
    }

    /// The subject whose process serves this one too: flushing is a setting of topics, and needs no JVM of its own.
    pub fn process(self) -> Self {
        match self {
            Self::KafkaStockFlush => Self::KafkaStock,
            Self::KafkaTunedFlush => Self::KafkaTuned,
            other => other,
        }
    }

    pub fn nodes(self) -> u16 {
        if Self::CLUSTERS.contains(&self) { 3 } else { 1 }
    }

    /// For all its nodes together.
    pub fn cores(self) -> usize {
        if matches!(self, Self::BobbinTwoShards | Self::BobbinTwoShardsAware) { 2 } else { 1 }
    }

    /// Where the broker's settings differ from its defaults.
    pub fn settings(self) -> Vec<(&'static str, &'static str)> {
        let own: &[_] = match self {
            Self::BobbinPageCache => &[("log.durability", "page-cache")],
            Self::BobbinTwoShards => &[("num.shards", "2")],
            Self::BobbinTwoShardsAware => &[("num.shards", "2"), ("shard.aware.listener.names", "PLAINTEXT")],
            Self::KafkaTuned | Self::KafkaTunedFlush | Self::KafkaTunedCluster | Self::KafkaTunedTls => TUNED_KAFKA,
            _ => &[],
        };
        [own, if self.nodes() > 1 { REPLICATED } else { &[] }, if self.has_tls() { ONE_SUITE } else { &[] }].concat()
    }

    pub fn topic_configs(self) -> &'static [(&'static str, &'static str)] {
        if Self::KAFKA_FLUSH.contains(&self) { &[("flush.messages", "1")] } else { &[] }
    }

    pub fn jvm_options(self) -> &'static [&'static str] {
        match self.process() {
            Self::KafkaStock | Self::KafkaStockCluster | Self::KafkaStockTls => STOCK_JVM,
            Self::KafkaTuned | Self::KafkaTunedCluster | Self::KafkaTunedTls => TUNED_JVM,
            _ => &[],
        }
    }
}
