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
    api!(DescribeConfigsRequest, describe_configs::handle),
    api!(AlterConfigsRequest, alter_configs::handle),
    api!(IncrementalAlterConfigsRequest, alter_configs::handle_incremental),
    api!(ListConfigResourcesRequest, list_config_resources::handle),
];
