//! Requests about the cluster and its topics.

mod create_partitions;
mod create_topics;
mod delete_topics;
mod describe_cluster;
mod describe_topic_partitions;
mod metadata;

use std::collections::BTreeMap;

use bobbin_cluster::Refusal;
use bobbin_protocol::messages::{
    CreatePartitionsRequest, CreateTopicsRequest, DeleteTopicsRequest, DescribeClusterRequest,
    DescribeTopicPartitionsRequest, MetadataRequest,
};
use bobbin_protocol::{ErrorCode, Str};

use super::{Api, api};

pub(super) const APIS: &[Api] = &[
    api!(MetadataRequest, metadata::handle, needs: [Describe on Topic, Create on Topic, Create on Cluster, Describe on Cluster]),
    api!(CreateTopicsRequest, create_topics::handle, needs: [Create on Topic, Create on Cluster, DescribeConfigs on Topic]),
    api!(CreatePartitionsRequest, create_partitions::handle, needs: [Alter on Topic]),
    api!(DeleteTopicsRequest, delete_topics::handle, needs: [Delete on Topic, Describe on Topic, Delete on Cluster]),
    api!(DescribeClusterRequest, describe_cluster::handle, needs: [Describe on Cluster, Alter on Cluster]),
    api!(DescribeTopicPartitionsRequest, describe_topic_partitions::handle, needs: [Describe on Topic]),
];

/// One refusal for each topic that the client has no right to. As in Kafka, one that is named twice is refused for that.
fn deny_each(names: impl Iterator<Item = Str>, message: &str) -> Vec<(Str, Refusal)> {
    let mut refusals = BTreeMap::new();
    for name in names {
        let repeated = |refusal: &mut _| *refusal = Refusal::new(ErrorCode::INVALID_REQUEST, "Duplicate topic name.");
        let denied = || Refusal::new(ErrorCode::TOPIC_AUTHORIZATION_FAILED, message);
        refusals.entry(name).and_modify(repeated).or_insert_with(denied);
    }
    refusals.into_iter().collect()
}
