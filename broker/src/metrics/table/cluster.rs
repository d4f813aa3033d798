//! The health of the cluster, and of this node's partitions.

use std::time::Duration;

use bobbin_cluster::{Partition, Standing};

use super::{Metric, table};

pub(super) const CLUSTER: &[Metric] = table! {
    node_info: Gauge [node, cluster, version] |it| it.identity(), "Always 1. It gives the node's id, its cluster's, and its release.";
    start_time_seconds: Gauge [] |it| Duration::from_millis(it.node.started_ms.max(0) as u64),
        "When the process started, since the Unix epoch.";
    active_controller: Gauge [] |it| u64::from(it.node.is_active_controller),
        "1 on the node that leads the controllers. The sum over a cluster should be 1.";
    has_controller: Gauge [] |it| u64::from(it.node.sessions.is_open),
        "1 while the node is in touch with the active controller. Without that, its view of the cluster stands still.";
    controller_sessions: Counter [] |it| it.node.sessions.begun,
        "Times that the node has joined an active controller: at its start, after an election, or after losing touch.";
    metadata_version: Gauge [] |it| it.node.image.version,
        "Rises with each change of metadata that the node has taken up. One that stays behind the others is cut off.";
    active_brokers: Gauge [] |it| it.brokers(|standing| standing != Standing::Fenced), "Brokers that clients are told of.";
    fenced_brokers: Gauge [] |it| it.brokers(|standing| standing == Standing::Fenced),
        "Registered brokers that are down or cut off.";
    cluster_topics: Gauge [] |it| it.node.image.topics().len() as u64, "Topics of the whole cluster.";
    cluster_partitions: Gauge [] |it| it.partitions(|_| true), "Partitions of the whole cluster.";
    leaderless_partitions: Gauge [] |it| it.partitions(|partition| partition.leader.is_none()),
        "Partitions of the whole cluster that have no leader.";
    unpreferred_leaders: Gauge [] |it| it.partitions(has_unpreferred_leader),
        "Partitions of the whole cluster that are led by another than their first replica.";
};

pub(super) const PARTITIONS: &[Metric] = table! {
    leaders: Gauge [shard] |it| it.census.leaders, "Partitions that the shard leads.";
    replicas: Gauge [shard] |it| it.census.replicas, "Partitions that the shard leads or follows.";
    offline_replicas: Gauge [shard] |it| it.census.offline, "Replicas whose log is damaged or has failed.";
    under_replicated_partitions: Gauge [shard] |it| it.census.under_replicated,
        "Partitions that the shard leads, with a replica out of sync. One that a reassignment is adding does not count.";
    under_min_insync_partitions: Gauge [shard] |it| it.census.under_min_in_sync,
        "Partitions that the shard leads with fewer in sync than min.insync.replicas, which refuse acks=all.";
    at_min_insync_partitions: Gauge [shard] |it| it.census.at_min_in_sync,
        "Replicated partitions that the shard leads with just min.insync.replicas in sync.";
    in_sync_shrinks: Counter [shard] |it| it.replication.in_sync_shrinks, "Times that an in-sync set lost a member.";
    in_sync_expands: Counter [shard] |it| it.replication.in_sync_expands, "Times that an in-sync set gained one.";
    replica_lag_records: Gauge [follower] |it| it.by_follower(|lag| lag.records),
        "Offsets that a node has yet to acknowledge, over all partitions in which it follows this one.";
    replica_max_lag_records: Gauge [follower] |it| it.by_follower(|lag| lag.max_records), "The same for its worst partition.";
    reassigning_partitions: Gauge [shard] |it| it.census.reassigning, "Partitions that the shard leads during a reassignment.";
    reassignment_remaining_records: Gauge [shard] |it| it.census.uncopied_records,
        "Offsets that their new replicas have yet to copy.";
    reassignment_remaining_bytes: Gauge [shard] |it| it.census.uncopied_bytes,
        "The same in bytes, estimated from each log's size.";
    replication_sent_bytes: Counter [shard] |it| it.replication.sent_bytes, "Record bytes sent to followers.";
    replication_received_bytes: Counter [shard] |it| it.replication.received_bytes, "Record bytes received from leaders.";
    produced_records: Counter [shard] |it| it.flow.produced_records, "Records that clients have added to the shard's partitions.";
    produced_bytes: Counter [shard] |it| it.flow.produced_bytes, "Bytes in their batches, as stored.";
    fetched_bytes: Counter [shard] |it| it.flow.fetched_bytes, "Bytes of batches that the shard's clients have fetched.";
    hot_partition_bytes_per_second: Gauge [topic, partition, direction] |it| it.hottest(),
        "The node's ten busiest partitions by what is produced (`in`), and ten by what is fetched (`out`).";
};

fn has_unpreferred_leader(partition: &Partition) -> bool {
    partition.leader.zip(partition.replicas.first()).is_some_and(|(leader, preferred)| leader != preferred.node)
}
