//! The requests that list, read and change settings.

mod alter_configs;
mod describe_configs;
mod list_config_resources;
mod loggers;
mod resource;

use bobbin_protocol::messages::{
    AlterConfigsRequest, DescribeConfigsRequest, IncrementalAlterConfigsRequest, ListConfigResourcesRequest,
};

use super::{Api, api};

pub(super) const APIS: &[Api] = &[
    api!(DescribeConfigsRequest, describe_configs::handle, needs: [DescribeConfigs on Topic, DescribeConfigs on Group, DescribeConfigs on Cluster]),
    api!(AlterConfigsRequest, alter_configs::handle, needs: [AlterConfigs on Topic, AlterConfigs on Group, AlterConfigs on Cluster]),
    api!(IncrementalAlterConfigsRequest, alter_configs::handle_incremental, needs: [AlterConfigs on Topic, AlterConfigs on Group, AlterConfigs on Cluster, ClusterAction on Cluster]),
    api!(ListConfigResourcesRequest, list_config_resources::handle, needs: [DescribeConfigs on Cluster]),
];
