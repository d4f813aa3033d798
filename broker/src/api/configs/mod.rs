//! The requests that read settings.

mod describe_configs;

use bobbin_protocol::messages::DescribeConfigsRequest;

use super::{Api, api};

pub(super) const APIS: &[Api] = &[api!(DescribeConfigsRequest, describe_configs::handle)];
