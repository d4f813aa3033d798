//! Asks a cluster for its layout, and measures its load.

use std::collections::{BTreeMap, BTreeSet};
use std::thread;
use std::time::{Duration, Instant};

use bobbin_client::offsets::{self, At, Offsets};
use bobbin_client::{Cluster, Error, Target, TopicPartition};
use bobbin_protocol::messages::{DescribeClusterRequest, DescribeLogDirsRequest, DescribeLogDirsResponse};
use bobbin_protocol::{ErrorCode, NodeId, Request};

use super::layout::{Layout, Node, Partition, Place};

/// With no sizes and no traffic yet.
pub fn layout(cluster: &mut Cluster) -> Result<Layout, Error> {
    let mut layout = cluster.retry(nodes)?;
    let mut partitions = Vec::new();
    for topic in cluster.metadata()?.topics {
        for partition in &topic.partitions {
            let found = Partition {
                name: TopicPartition::new(&topic.name, partition.index),
                replicas: partition.replicas.iter().map(|id| layout.place(id.0)).collect(),
                leader: partition.leader.map(|id| layout.place(id.0).node),
                in_sync: partition.in_sync.iter().map(|id| layout.place(id.0).node).collect(),
                size_bytes: 0,
                bytes_per_second: 0,
            };
            for place in &found.replicas {
                layout.nodes.entry(place.node).or_insert(Node { shards: 1, ..Node::default() });
            }
            partitions.push((f64::from(partition.index) / topic.partitions.len() as f64, found));
        }
    }
    // Of equal partitions the planner moves the first. In this order, those are a like part of every topic.
    partitions.sort_by(|a, b| a.0.total_cmp(&b.0));
    layout.partitions = partitions.into_iter().map(|(_, partition)| partition).collect();
    Ok(layout)
}

fn nodes(cluster: &mut Cluster) -> Result<Layout, Error> {
    let with_fenced = DescribeClusterRequest { include_fenced_brokers: true, ..Default::default() };
    let mut described = match cluster.call_at(Target::Any, &with_fenced, 2..=i16::MAX) {
        Err(Error::Unsupported { .. }) => cluster.call(Target::Any, &DescribeClusterRequest::default())?,
        described => described?,
    };
    Error::check("the cluster", described.error_code, described.error_message.as_deref())?;
    described.brokers.sort_by_key(|broker| broker.broker_id);
    let mut layout = Layout::default();
    for broker in &described.brokers {
        layout.add_broker(broker.broker_id, &broker.host, broker.port, broker.rack.as_deref(), !broker.is_fenced);
    }
    Ok(layout)
}

/// What the running nodes' data folders hold.
#[derive(Default)]
pub struct Disks {
    pub sizes: BTreeMap<TopicPartition, BTreeMap<NodeId, u64>>,
    pub free_bytes: BTreeMap<NodeId, u64>,
    pub offline_folders: BTreeSet<(NodeId, String)>,
    /// The nodes that did not tell.
    pub errors: BTreeMap<NodeId, Error>,
}

impl Disks {
    pub fn read(cluster: &mut Cluster, layout: &Layout) -> Result<Disks, Error> {
        // Shards that share a port each answer for the whole node.
        let brokers = cluster.metadata_of(&[])?.brokers;
        let ports: BTreeMap<_, _> = brokers.iter().rev().map(|broker| (&broker.address, broker.id)).collect();
        let requests = ports.into_values().map(|id| (id, DescribeLogDirsRequest { topics: None }));
        let mut disks = Disks::default();
        for (id, response) in cluster.call_each(requests, DescribeLogDirsRequest::VERSIONS) {
            let place = layout.place(id.0);
            if let Err(error) = response.and_then(|response| disks.note(place, response)) {
                disks.errors.insert(place.node, error);
            }
        }
        Ok(disks)
    }

    fn note(&mut self, Place { node, shard }: Place, response: DescribeLogDirsResponse) -> Result<(), Error> {
        Error::check(format_args!("the folders of node {node}"), response.error_code, None)?;
        for folder in response.results {
            if folder.error_code == ErrorCode::KAFKA_STORAGE_ERROR {
                self.offline_folders.insert((node, folder.log_dir.to_string()));
            }
            if let (0, Ok(free)) = (shard, u64::try_from(folder.usable_bytes)) {
                let total = self.free_bytes.entry(node).or_default();
                *total = total.saturating_add(free);
            }
            for topic in folder.topics {
                for replica in topic.partitions.iter().filter(|replica| !replica.is_future_key) {
                    let sizes = self.sizes.entry(TopicPartition::new(&topic.name, replica.partition_index));
                    sizes.or_default().insert(node, replica.partition_size.try_into().unwrap_or(0));
                }
            }
        }
        Ok(())
    }

    /// The largest replica's.
    pub fn size(&self, name: &TopicPartition) -> u64 {
        self.sizes.get(name).and_then(|sizes| sizes.values().copied().max()).unwrap_or(0)
    }
}

/// Fills in each partition's traffic: how it grows in `period` from the sizes in `before`, which were just read.
pub fn sample(cluster: &mut Cluster, layout: &mut Layout, before: &Disks, period: Duration) -> Result<(), Error> {
    if period.is_zero() || layout.partitions.is_empty() {
        return Ok(());
    }
    let began = Instant::now();
    let names: Vec<_> = layout.partitions.iter().map(|partition| partition.name.clone()).collect();
    let first_ends = offsets::list(cluster, &names, At::End)?;
    thread::sleep(period);
    let (after, seconds) = (Disks::read(cluster, layout)?, began.elapsed().as_secs_f64());
    let (ends, starts) = (offsets::list(cluster, &names, At::End)?, offsets::list(cluster, &names, At::Start)?);
    for partition in &mut layout.partitions {
        let name = &partition.name;
        let since =
            |from: &Offsets| from.get(name).zip(ends.get(name)).map_or(0, |(from, end)| end.0.saturating_sub(from.0));
        let written = written_bytes([before.size(name), after.size(name)], since(&first_ends), since(&starts));
        partition.bytes_per_second = (written / seconds) as u64;
    }
    Ok(())
}

/// Retention may shrink a log while it is written to. Then the new records are taken to be as large as those it holds.
fn written_bytes([before, after]: [u64; 2], new_records: i64, held_records: i64) -> f64 {
    match new_records {
        ..=0 => 0.0,
        _ if after > before => (after - before) as f64,
        _ => new_records as f64 * after as f64 / held_records.max(1) as f64,
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn traffic_is_growth_unless_retention_hid_it() {
        assert_eq!(written_bytes([1000, 1500], 5, 100), 500.0);
        assert_eq!(written_bytes([9000, 2000], 5, 100), 100.0);
        assert_eq!(written_bytes([1000, 1500], 0, 100), 0.0);
    }
}
