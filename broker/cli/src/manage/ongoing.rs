//! The reassignments under way, without which a client cannot tell a replica that is new from one that has failed.

use std::collections::BTreeMap;

use bobbin_client::{Cluster, Error, Target, TopicPartition};
use bobbin_protocol::messages::ListPartitionReassignmentsRequest;

/// The partitions on the move, each with how many replicas it is adding.
#[derive(Default)]
pub struct Ongoing(BTreeMap<TopicPartition, usize>);

impl Ongoing {
    pub fn list(cluster: &mut Cluster) -> Result<Ongoing, Error> {
        cluster.retry(|cluster| Ongoing::ask(cluster, cluster.timeout_ms()))
    }

    /// One attempt, for which the controller has `timeout_ms`.
    pub fn ask(cluster: &mut Cluster, timeout_ms: i32) -> Result<Ongoing, Error> {
        let request = ListPartitionReassignmentsRequest { timeout_ms, topics: None };
        let response = cluster.call(Target::Controller, &request)?;
        Error::check("the list of reassignments", response.error_code, response.error_message.as_deref())?;
        let mut adding = BTreeMap::new();
        for topic in &response.topics {
            let named = |index| TopicPartition::new(&topic.name, index);
            adding.extend(topic.partitions.iter().map(|it| (named(it.partition_index), it.adding_replicas.len())));
        }
        Ok(Ongoing(adding))
    }

    pub fn count(&self) -> usize {
        self.0.len()
    }

    pub fn contains(&self, name: &TopicPartition) -> bool {
        self.0.contains_key(name)
    }

    pub fn merge(&mut self, later: Ongoing) {
        self.0.extend(later.0);
    }

    /// Of a partition whose metadata lists so many `replicas`. As for `kafka-topics`, those being added do not count.
    pub fn replication_factor(&self, name: &TopicPartition, replicas: usize) -> usize {
        replicas.saturating_sub(self.0.get(name).copied().unwrap_or(0))
    }

    pub fn is_under_replicated(&self, name: &TopicPartition, replicas: usize, in_sync: usize) -> bool {
        in_sync < self.replication_factor(name, replicas)
    }
}
