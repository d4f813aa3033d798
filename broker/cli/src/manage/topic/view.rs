//! `bobbin topic list` and `describe`.

use std::collections::BTreeMap;

use bobbin_client::offsets::{self, At};
use bobbin_client::{Cluster, Partition, Topic, TopicPartition, topics};
use bobbin_protocol::NodeId;
use serde::Serialize;

use crate::manage::ongoing::Ongoing;
use crate::manage::output::Page;
use crate::manage::text::{self, counted, or_dash};
use crate::manage::{Outcome, Session};

/// A cluster that has lost its controller must still list its topics promptly.
const CONTROLLER_PATIENCE_MS: i32 = 2000;

#[derive(Serialize)]
struct Summary<'a> {
    topic: &'a str,
    partitions: usize,
    replication_factor: usize,
    size_bytes: Option<u64>,
    offline_partitions: usize,
    under_replicated_partitions: usize,
}

#[derive(Serialize)]
struct Description<'a> {
    topic: &'a str,
    id: String,
    configs: Option<BTreeMap<String, Option<String>>>,
    partitions: Vec<PartitionRow>,
}

#[derive(Serialize)]
struct PartitionRow {
    partition: i32,
    leader: Option<i32>,
    replicas: Vec<i32>,
    in_sync: Vec<i32>,
    start_offset: Option<i64>,
    end_offset: Option<i64>,
    size_bytes: Option<u64>,
}

pub fn list(cluster: &mut Cluster, with_internal: bool, session: &Session) -> Outcome {
    let metadata = cluster.metadata()?;
    let shown = metadata.topics.iter().filter(|topic| with_internal || !topic.is_internal);
    let (ongoing, sizes) = (moves_among(cluster, shown.clone()), topics::sizes(cluster)?);
    let summaries: Vec<_> = shown.map(|topic| Summary::new(topic, &sizes, &ongoing)).collect();
    session.show(&summaries, |page| {
        page.table(["TOPIC", "PARTITIONS", "REPLICAS", "SIZE", "HEALTH"], summaries.iter().map(Summary::cells));
    })
}

pub fn describe(cluster: &mut Cluster, name: &str, all_configs: bool, session: &Session) -> Outcome {
    let topic = cluster.topic(name)?;
    let ongoing = moves_among(cluster, [&topic]);
    let names: Vec<_> = topic.partition_names().collect();
    let (starts, ends) = (offsets::list(cluster, &names, At::Start)?, offsets::list(cluster, &names, At::End)?);
    let sizes = topics::sizes(cluster)?;
    let ids = |nodes: &[NodeId]| nodes.iter().map(|node| node.0).collect();
    let row = |(partition, name): (&Partition, &TopicPartition)| PartitionRow {
        partition: partition.index,
        leader: partition.leader.map(|node| node.0),
        replicas: ids(&partition.replicas),
        in_sync: ids(&partition.in_sync),
        start_offset: starts.get(name).map(|offset| offset.0),
        end_offset: ends.get(name).map(|offset| offset.0),
        size_bytes: sizes.get(name).copied(),
    };
    let configs = topics::settings(cluster, &[name])?.remove(name).map(|settings| {
        let shown = settings.into_iter().filter(|setting| all_configs || setting.is_own);
        shown.map(|setting| (setting.name, setting.value)).collect()
    });
    let partitions = topic.partitions.iter().zip(&names).map(row).collect();
    let description = Description { topic: name, id: topic.id.to_string(), configs, partitions };
    session.show(&description, |page| description.write(&Summary::new(&topic, &sizes, &ongoing), page))
}

/// Asks only if a replica is out of sync. Without an answer, which takes `Describe` on the cluster, nothing counts as new.
fn moves_among<'a>(cluster: &mut Cluster, topics: impl IntoIterator<Item = &'a Topic>) -> Ongoing {
    if topics.into_iter().flat_map(|topic| &topic.partitions).all(|it| it.in_sync.len() == it.replicas.len()) {
        return Ongoing::default();
    }
    Ongoing::ask(cluster, cluster.timeout_ms().min(CONTROLLER_PATIENCE_MS)).unwrap_or_default()
}

impl Summary<'_> {
    fn new<'a>(topic: &'a Topic, sizes: &BTreeMap<TopicPartition, u64>, ongoing: &Ongoing) -> Summary<'a> {
        let named = || topic.partition_names().zip(&topic.partitions);
        let factors = named().map(|(name, it)| ongoing.replication_factor(&name, it.replicas.len()));
        let led = named().filter(|(_, it)| it.leader.is_some());
        let short = led.filter(|(name, it)| ongoing.is_under_replicated(name, it.replicas.len(), it.in_sync.len()));
        let known_sizes = topic.partition_names().filter_map(|name| sizes.get(&name).copied());
        Summary {
            topic: &topic.name,
            partitions: topic.partitions.len(),
            replication_factor: factors.min().unwrap_or(0),
            size_bytes: known_sizes.reduce(u64::saturating_add),
            offline_partitions: topic.partitions.iter().filter(|it| it.leader.is_none()).count(),
            under_replicated_partitions: short.count(),
        }
    }

    fn health(&self) -> String {
        match (self.offline_partitions, self.under_replicated_partitions) {
            (0, 0) => "ok".to_owned(),
            (0, short) => format!("under-replicated: {short}"),
            (offline, 0) => format!("offline: {offline}"),
            (offline, short) => format!("offline: {offline}, under-replicated: {short}"),
        }
    }

    fn cells(&self) -> [String; 5] {
        let size = or_dash(self.size_bytes.map(text::bytes));
        [self.topic.to_owned(), self.partitions.to_string(), self.replication_factor.to_string(), size, self.health()]
    }
}

impl Description<'_> {
    fn write(&self, summary: &Summary<'_>, page: &mut Page) {
        let (partitions, replicas) = (counted(summary.partitions, "partition"), summary.replication_factor);
        page.line(format!(
            "Topic {} ({}): {partitions}, replication factor {replicas}, {}",
            self.topic,
            self.id,
            summary.health()
        ));
        for (key, value) in self.configs.iter().flatten() {
            page.line(format!("  {key}={}", value.as_deref().unwrap_or_default()));
        }
        page.line("");
        let headings = ["PARTITION", "LEADER", "REPLICAS", "IN-SYNC", "START", "END", "SIZE"];
        page.table(headings, self.partitions.iter().map(PartitionRow::cells));
    }
}

impl PartitionRow {
    fn cells(&self) -> [String; 7] {
        [
            self.partition.to_string(),
            or_dash(self.leader),
            text::list(&self.replicas),
            text::list(&self.in_sync),
            or_dash(self.start_offset),
            or_dash(self.end_offset),
            or_dash(self.size_bytes.map(text::bytes)),
        ]
    }
}
