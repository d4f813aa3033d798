//! The quorum, and the listeners that `--bootstrap-controller` reaches.

use bobbin_client::Connection;
use bobbin_protocol::messages::add_raft_voter_request::Listener;
use bobbin_protocol::messages::*;
use bobbin_protocol::{ApiKey, ErrorCode, Uuid};
use bobbin_tests::configs::{BROKER, DELETE, SET, alter, shown};
use bobbin_tests::wait_for;

use super::cluster;
use crate::partition::Placed;
use crate::requests::*;

const CONTROLLER_ENDPOINT: i8 = 2;

/// Each voter's id and the port of its controller listener.
fn ports() -> Vec<(i32, i32)> {
    let nodes = describe_quorum(&mut cluster().connect(1)).nodes;
    sorted(nodes.iter().map(|node| (node.node_id, node.listeners[0].port.into())))
}

fn connect_to_controller(id: i32) -> Connection {
    connect((cluster().address(id).ip(), ports()[id as usize - 1].1 as u16).into())
}

fn leader() -> i32 {
    describe_quorum(&mut cluster().connect(1)).topics[0].partitions[0].leader_id
}

#[test]
fn any_broker_describes_the_quorum_at_every_version() {
    for (id, version) in [(1, 0), (2, 1), (3, 2)] {
        // A majority starts the cluster, so the last voter may have yet to answer the leader.
        let mut response = wait_for("every voter to catch up", || {
            let response = cluster().connect(id).call(&quorum_request("__cluster_metadata", 0), version).unwrap();
            let mut voters = response.topics[0].partitions[0].current_voters.iter();
            let is_known = voters.all(|it| it.log_end_offset > 0 && (version == 0 || it.last_caught_up_timestamp > 0));
            is_known.then_some(response)
        });
        let log = response.topics.remove(0).partitions.remove(0);
        assert_eq!((response.error_code, log.error_code, log.leader_id), (ErrorCode::NONE, ErrorCode::NONE, leader()));
        assert!(log.leader_epoch > 0 && log.high_watermark > 0, "{log:?}");
        assert_eq!(sorted(log.current_voters.iter().map(|voter| voter.replica_id)), [1, 2, 3]);
        let names: Vec<_> = response.nodes.iter().map(|node| &*node.listeners[0].name).collect();
        assert_eq!(names, if version == 2 { vec!["CONTROLLER"; 3] } else { vec![] });
    }
}

#[test]
fn no_other_partition_has_a_quorum() {
    for (topic, index) in [("__cluster_metadata", 1), ("other", 0)] {
        let response = cluster().connect(1).call(&quorum_request(topic, index), 2).unwrap();
        let answer = &response.topics[0].partitions[0];
        assert_eq!((answer.partition_index, answer.error_code), (index, ErrorCode::UNKNOWN_TOPIC_OR_PARTITION));
    }
}

#[test]
fn a_change_of_voters_must_name_this_cluster_a_directory_and_a_listener() {
    let mut admin = cluster().connect(2);
    let listeners = vec![Listener { name: "CONTROLLER".into(), host: "127.0.0.1".into(), port: ports()[0].1 as u16 }];
    let (voter_id, voter_directory_id) = (9, Uuid([9; 16]));
    let valid = AddRaftVoterRequest { cluster_id: None, voter_id, voter_directory_id, listeners, ..Default::default() };
    for (request, code) in [
        (AddRaftVoterRequest { cluster_id: Some("other".into()), ..valid.clone() }, ErrorCode::INCONSISTENT_CLUSTER_ID),
        (AddRaftVoterRequest { voter_directory_id: Uuid::ZERO, ..valid.clone() }, ErrorCode::INVALID_REQUEST),
        (AddRaftVoterRequest { listeners: Vec::new(), ..valid }, ErrorCode::INVALID_REQUEST),
    ] {
        assert_eq!(admin.call(&request, 1).unwrap().error_code, code);
    }
    let stranger = RemoveRaftVoterRequest { cluster_id: None, voter_id, voter_directory_id };
    for (request, code) in [
        (RemoveRaftVoterRequest { cluster_id: Some("other".into()), ..stranger }, ErrorCode::INCONSISTENT_CLUSTER_ID),
        (RemoveRaftVoterRequest { voter_directory_id: Uuid::ZERO, ..stranger.clone() }, ErrorCode::INVALID_REQUEST),
        (stranger, ErrorCode::VOTER_NOT_FOUND),
    ] {
        assert_eq!(admin.call(&request, 0).unwrap().error_code, code);
    }
}

/// KIP-919.
#[test]
fn a_controller_describes_the_controllers_and_not_the_brokers() {
    for id in 1..=3 {
        let mut controller = connect_to_controller(id);
        let request = DescribeClusterRequest { endpoint_type: CONTROLLER_ENDPOINT, ..Default::default() };
        let response = controller.call(&request, 2).unwrap();
        assert_eq!((response.endpoint_type, response.controller_id), (CONTROLLER_ENDPOINT, leader()));
        assert_eq!(sorted(response.brokers.iter().map(|it| (it.broker_id, it.port))), ports());
        let codes =
            [0, 1].map(|version| controller.call(&DescribeClusterRequest::default(), version).unwrap().error_code);
        assert_eq!(codes, [ErrorCode::INVALID_REQUEST, ErrorCode::MISMATCHED_ENDPOINT_TYPE]);
    }
}

#[test]
fn a_controller_offers_admin_requests_and_closes_on_a_clients() {
    let mut controller = connect_to_controller(1);
    let offered: Vec<_> = controller.call(&ApiVersionsRequest::default(), 0).unwrap().api_keys;
    let offers = |key: ApiKey| offered.iter().any(|api| api.api_key == key.0);
    assert!(
        [ApiKey::DESCRIBE_QUORUM, ApiKey::ELECT_LEADERS, ApiKey::INCREMENTAL_ALTER_CONFIGS].map(offers) == [true; 3]
    );
    assert!([ApiKey::PRODUCE, ApiKey::METADATA, ApiKey::FIND_COORDINATOR].map(offers) == [false; 3]);
    assert!(controller.call(&MetadataRequest::default(), 12).is_err());
}

#[test]
fn the_active_controller_takes_topics_reassignments_and_any_brokers_settings() {
    let mut controller = connect_to_controller(leader());
    let placed = Placed::create_through(&mut controller, &[1, 2], &[]);
    assert_eq!(reassign(&mut controller, placed.named(), Some(&[2, 1])), ErrorCode::NONE);
    wait_for("the election", || (elect(&mut controller, placed.named(), PREFERRED) == ErrorCode::NONE).then_some(()));
    placed.await_state(&mut cluster().connect(3), "the new leader", |state| state.leader_id == 2);

    let (other, key) = (leader() % 3 + 1, "leader.replication.throttled.rate");
    let resource = (BROKER, &*other.to_string());
    alter(&mut controller, resource, &[(SET, key, "123456789")]);
    shown(&mut cluster().connect(other), resource, key, "123456789");
    alter(&mut controller, resource, &[(DELETE, key, "")]);
}
