//! Requests that move leaders and replicas between brokers. Any node takes them to the active controller.

mod alter_partition_reassignments;
mod elect_leaders;
mod list_partition_reassignments;
mod unregister_broker;

use bobbin_protocol::messages::{
    AlterPartitionReassignmentsRequest, ElectLeadersRequest, ListPartitionReassignmentsRequest, UnregisterBrokerRequest,
};

use super::{Api, api};

pub(super) const APIS: &[Api] = &[
    api!(ElectLeadersRequest, elect_leaders::handle, needs: [Alter on Cluster]),
    api!(AlterPartitionReassignmentsRequest, alter_partition_reassignments::handle, needs: [Alter on Cluster]),
    api!(ListPartitionReassignmentsRequest, list_partition_reassignments::handle, needs: [Describe on Cluster]),
    api!(UnregisterBrokerRequest, unregister_broker::handle, needs: [Alter on Cluster]),
];
