//! Rows for the requests that operate the cluster.

use bobbin_cluster::Operation::*;
use bobbin_cluster::ResourceType::*;
use bobbin_protocol::messages::*;

use super::row::{Row, row};
use super::scene::Scene;
use crate::fixture::allow;
use crate::guarded::{any_acl, describe_request};

/// A broker, a voter or a cluster that is not there, so that an allowed request changes nothing.
const NO_NODE: i32 = 999;
const NO_CLUSTER: &str = "AAAAAAAAAAAAAAAAAAAAAg";

pub fn rows() -> Vec<Row> {
    let (alter, describe) = (&[(Alter, Cluster)], &[(Describe, Cluster)]);
    vec![
        row(describe, |_| DescribeClusterRequest { include_cluster_authorized_operations: true, ..Default::default() }),
        row(alter, elect),
        row(alter, cancel_reassignment),
        row(describe, |_| ListPartitionReassignmentsRequest::default()),
        row(alter, |_| UnregisterBrokerRequest { broker_id: NO_NODE }),
        row(describe, describe_quorum),
        row(alter, |_| AddRaftVoterRequest {
            cluster_id: Some(NO_CLUSTER.into()),
            voter_id: NO_NODE,
            timeout_ms: 30_000,
            ..Default::default()
        }),
        row(alter, |_| RemoveRaftVoterRequest {
            cluster_id: Some(NO_CLUSTER.into()),
            voter_id: NO_NODE,
            ..Default::default()
        }),
        row(alter, move_to_no_folder),
        row(describe, |_| DescribeLogDirsRequest { topics: None }),
        row(describe, |_| describe_request(any_acl())),
        row(alter, |_| CreateAclsRequest { creations: vec![allow("nobody", Read, Topic, "")] }),
        row(alter, delete_acls),
        row(&[(DescribeConfigs, Cluster)], describe_quota),
        row(&[(AlterConfigs, Cluster)], remove_quota),
        row(describe, describe_credential),
        row(alter, delete_credential),
    ]
}

fn elect(scene: &Scene) -> ElectLeadersRequest {
    let partition = elect_leaders_request::TopicPartitions { topic: scene.topic.name.clone(), partitions: vec![0] };
    ElectLeadersRequest { topic_partitions: Some(vec![partition]), ..Default::default() }
}

fn cancel_reassignment(scene: &Scene) -> AlterPartitionReassignmentsRequest {
    use alter_partition_reassignments_request::*;
    let partitions = vec![ReassignablePartition { partition_index: 0, replicas: None }];
    AlterPartitionReassignmentsRequest {
        topics: vec![ReassignableTopic { name: scene.topic.name.clone(), partitions }],
        ..Default::default()
    }
}

fn describe_quorum(_: &Scene) -> DescribeQuorumRequest {
    let (topic_name, partitions) = ("__cluster_metadata".into(), vec![Default::default()]);
    DescribeQuorumRequest { topics: vec![describe_quorum_request::TopicData { topic_name, partitions }] }
}

fn move_to_no_folder(scene: &Scene) -> AlterReplicaLogDirsRequest {
    use alter_replica_log_dirs_request::*;
    let topics = vec![AlterReplicaLogDirTopic { name: scene.topic.name.clone(), partitions: vec![0] }];
    AlterReplicaLogDirsRequest { dirs: vec![AlterReplicaLogDir { path: "/no/such/folder".into(), topics }] }
}

fn delete_acls(_: &Scene) -> DeleteAclsRequest {
    let filter = delete_acls_request::DeleteAclsFilter { principal_filter: Some("User:nobody".into()), ..any_acl() };
    DeleteAclsRequest { filters: vec![filter] }
}

fn describe_quota(_: &Scene) -> DescribeClientQuotasRequest {
    use describe_client_quotas_request::ComponentData;
    let user = ComponentData { entity_type: "user".into(), match_type: 0, r#match: Some("nobody".into()) };
    DescribeClientQuotasRequest { components: vec![user], strict: true }
}

fn remove_quota(_: &Scene) -> AlterClientQuotasRequest {
    use alter_client_quotas_request::*;
    let entity = vec![EntityData { entity_type: "user".into(), entity_name: Some("nobody".into()) }];
    let ops = vec![OpData { key: "producer_byte_rate".into(), value: 0.0, remove: true }];
    AlterClientQuotasRequest { entries: vec![EntryData { entity, ops }], validate_only: false }
}

fn describe_credential(_: &Scene) -> DescribeUserScramCredentialsRequest {
    let user = describe_user_scram_credentials_request::UserName { name: "nobody".into() };
    DescribeUserScramCredentialsRequest { users: Some(vec![user]) }
}

fn delete_credential(_: &Scene) -> AlterUserScramCredentialsRequest {
    let deletion =
        alter_user_scram_credentials_request::ScramCredentialDeletion { name: "nobody".into(), mechanism: 1 };
    AlterUserScramCredentialsRequest { deletions: vec![deletion], ..Default::default() }
}
