//! Requests about the cluster and its topics.

mod create_partitions;
mod create_topics;
mod delete_topics;
mod describe_cluster;
mod describe_topic_partitions;
mod metadata;

use bobbin_protocol::messages::{
    CreatePartitionsRequest, CreateTopicsRequest, DeleteTopicsRequest, DescribeClusterRequest,
    DescribeTopicPartitionsRequest, MetadataRequest,
};

use super::{Api, api};

pub(super) const APIS: &[Api] = &[
    api!(MetadataRequest, metadata::handle),
    api!(CreateTopicsRequest, create_topics::handle),
    api!(CreatePartitionsRequest, create_partitions::handle),
    api!(DeleteTopicsRequest, delete_topics::handle),
    api!(DescribeClusterRequest, describe_cluster::handle),
    api!(DescribeTopicPartitionsRequest, describe_topic_partitions::handle),
];
