//! Speaks the classic group protocol by hand, one member to a connection.

use std::net::SocketAddr;

use bobbin_client::Connection;
use bobbin_protocol::messages::describe_groups_response::DescribedGroup;
use bobbin_protocol::messages::join_group_request::JoinGroupRequestProtocol;
use bobbin_protocol::messages::leave_group_request::MemberIdentity;
use bobbin_protocol::messages::offset_commit_request::{OffsetCommitRequestPartition, OffsetCommitRequestTopic};
use bobbin_protocol::messages::sync_group_request::SyncGroupRequestAssignment;
use bobbin_protocol::messages::{
    DescribeGroupsRequest, FindCoordinatorRequest, HeartbeatRequest, JoinGroupRequest, JoinGroupResponse,
    LeaveGroupRequest, OffsetCommitRequest, OffsetFetchRequest, SyncGroupRequest, SyncGroupResponse,
};
use bobbin_protocol::{ErrorCode, Str};
use bytes::Bytes;

use crate::{TestTopic, topic, unique_name, wait_for};

/// Only a test that shortens a timeout ever sees it pass.
pub(crate) const LONG_TIMEOUT_MS: i32 = 300_000;

fn connect(address: SocketAddr) -> Connection {
    let mut connection = topic::connect(address);
    connection.set_client_id(Some("tester"));
    connection
}

/// A group as an outsider sees it.
pub struct TestGroup {
    pub id: Str,
    pub connection: Connection,
    address: SocketAddr,
}

impl TestGroup {
    /// A name that nobody has used, whose coordinator is ready.
    pub fn new(address: SocketAddr) -> TestGroup {
        TestGroup::named(address, unique_name("group"))
    }

    pub fn named(address: SocketAddr, id: Str) -> TestGroup {
        let mut group = TestGroup { id, connection: connect(address), address };
        let find = FindCoordinatorRequest { key: group.id.clone(), ..Default::default() };
        wait_for("the coordinator to load", || {
            let found = !group.connection.call(&find, 3).expect("FindCoordinator").error_code.is_error();
            (found && !group.describe().error_code.is_error()).then_some(())
        });
        group
    }

    /// A connection for a member.
    pub(crate) fn connect(&self) -> Connection {
        connect(self.address)
    }

    /// A member that has yet to join. Its metadata for the protocol `range` is `subscription`.
    pub fn member(&self, subscription: &'static str) -> TestMember {
        let join = JoinGroupRequest {
            group_id: self.id.clone(),
            session_timeout_ms: LONG_TIMEOUT_MS,
            rebalance_timeout_ms: LONG_TIMEOUT_MS,
            protocol_type: "test".into(),
            protocols: vec![protocol("range", subscription)],
            ..Default::default()
        };
        TestMember { connection: self.connect(), join, join_version: 9, generation: -1 }
    }

    pub fn describe(&mut self) -> DescribedGroup {
        let request = DescribeGroupsRequest { groups: vec![self.id.clone()], ..Default::default() };
        self.connection.call(&request, 5).expect("DescribeGroups").groups.remove(0)
    }

    #[track_caller]
    pub fn await_state(&mut self, state: &str, member_count: usize) {
        wait_for(&format!("the group to be {state} with {member_count} members"), || {
            let group = self.describe();
            (group.group_state == state && group.members.len() == member_count).then_some(())
        });
    }

    /// Has `newcomer` join the stable group of `leader` alone. Returns the leader's answer, and leaves both to sync.
    pub fn add(&mut self, leader: &mut TestMember, newcomer: &mut TestMember) -> JoinGroupResponse {
        newcomer.start_join();
        self.await_state("PreparingRebalance", 2);
        let answer = leader.join();
        assert_eq!((answer.error_code, newcomer.finish_join().error_code), (ErrorCode::NONE, ErrorCode::NONE));
        answer
    }

    /// A commit from no member. It has the topic's name and its id, so it is good at any version.
    pub fn commit_request(&self, topic: &TestTopic, offsets: &[(i32, i64)]) -> OffsetCommitRequest {
        let partitions = offsets.iter().map(|&(partition_index, committed_offset)| OffsetCommitRequestPartition {
            partition_index,
            committed_offset,
            ..Default::default()
        });
        let topic =
            OffsetCommitRequestTopic { name: topic.name.clone(), topic_id: topic.id, partitions: partitions.collect() };
        OffsetCommitRequest { group_id: self.id.clone(), topics: vec![topic], ..Default::default() }
    }

    /// Returns each partition's code.
    pub fn commit(&mut self, request: &OffsetCommitRequest, version: i16) -> Vec<ErrorCode> {
        let response = self.connection.call(request, version).expect("OffsetCommit");
        response.topics.iter().flat_map(|topic| &topic.partitions).map(|partition| partition.error_code).collect()
    }

    /// Every committed topic, partition and offset, sorted.
    pub fn offsets(&mut self) -> Vec<(Str, i32, i64)> {
        let request = OffsetFetchRequest { group_id: self.id.clone(), topics: None, ..Default::default() };
        let response = self.connection.call(&request, 7).expect("OffsetFetch");
        assert_eq!(response.error_code, ErrorCode::NONE);
        let mut offsets = Vec::new();
        for topic in &response.topics {
            offsets.extend(
                topic.partitions.iter().map(|at| (topic.name.clone(), at.partition_index, at.committed_offset)),
            );
        }
        offsets.sort();
        offsets
    }
}

pub fn protocol(name: &'static str, metadata: &'static str) -> JoinGroupRequestProtocol {
    JoinGroupRequestProtocol { name: name.into(), metadata: Bytes::from(metadata) }
}

/// One member. A test changes `join` to change what it asks for.
pub struct TestMember {
    pub connection: Connection,
    pub join: JoinGroupRequest,
    pub join_version: i16,
    pub generation: i32,
}

impl TestMember {
    pub fn id(&self) -> Str {
        self.join.member_id.clone()
    }

    pub fn with_instance_id(mut self, instance_id: &'static str) -> TestMember {
        self.join.group_instance_id = Some(instance_id.into());
        self
    }

    /// Sends one JoinGroup and takes its answer, whatever that is.
    pub fn join_once(&mut self) -> JoinGroupResponse {
        self.connection.send(&self.join, self.join_version).expect("JoinGroup");
        self.finish_join()
    }

    /// Fetches an id if the version calls for that, and sends the join that counts.
    pub fn start_join(&mut self) {
        if self.join_version >= 4 && self.join.member_id.is_empty() && self.join.group_instance_id.is_none() {
            assert_eq!(self.join_once().error_code, ErrorCode::MEMBER_ID_REQUIRED);
        }
        self.connection.send(&self.join, self.join_version).expect("JoinGroup");
    }

    pub fn finish_join(&mut self) -> JoinGroupResponse {
        let response = self.connection.receive::<JoinGroupRequest>(self.join_version).expect("JoinGroup");
        if [ErrorCode::NONE, ErrorCode::MEMBER_ID_REQUIRED].contains(&response.error_code) {
            (self.join.member_id, self.generation) = (response.member_id.clone(), response.generation_id);
        }
        response
    }

    pub fn join(&mut self) -> JoinGroupResponse {
        self.start_join();
        self.finish_join()
    }

    /// Joins an empty group, and assigns itself `assignment`.
    #[track_caller]
    pub fn settle(mut self, assignment: &'static str) -> TestMember {
        assert_eq!(self.join().error_code, ErrorCode::NONE);
        assert_eq!(self.sync(&[(self.id(), assignment)]).assignment, assignment);
        self
    }

    pub fn sync_request(&self, assignments: &[(Str, &'static str)]) -> SyncGroupRequest {
        let assignments = assignments.iter().map(|(member_id, assignment)| SyncGroupRequestAssignment {
            member_id: member_id.clone(),
            assignment: Bytes::from(*assignment),
        });
        SyncGroupRequest {
            group_id: self.join.group_id.clone(),
            generation_id: self.generation,
            member_id: self.id(),
            group_instance_id: self.join.group_instance_id.clone(),
            assignments: assignments.collect(),
            ..Default::default()
        }
    }

    /// At version 4, the last that need not name the protocol.
    pub fn sync(&mut self, assignments: &[(Str, &'static str)]) -> SyncGroupResponse {
        self.connection.call(&self.sync_request(assignments), 4).expect("SyncGroup")
    }

    pub fn heartbeat_request(&self) -> HeartbeatRequest {
        HeartbeatRequest {
            group_id: self.join.group_id.clone(),
            generation_id: self.generation,
            member_id: self.id(),
            group_instance_id: self.join.group_instance_id.clone(),
        }
    }

    pub fn heartbeat(&mut self) -> ErrorCode {
        self.connection.call(&self.heartbeat_request(), 4).expect("Heartbeat").error_code
    }

    /// It names the member both ways, so it is good at any version.
    pub fn leave_request(&self) -> LeaveGroupRequest {
        let members = vec![MemberIdentity { member_id: self.id(), ..Default::default() }];
        LeaveGroupRequest { group_id: self.join.group_id.clone(), member_id: self.id(), members }
    }

    /// Makes `request` this member's.
    pub fn sign(&self, request: OffsetCommitRequest) -> OffsetCommitRequest {
        OffsetCommitRequest {
            member_id: self.id(),
            generation_id_or_member_epoch: self.generation,
            group_instance_id: self.join.group_instance_id.clone(),
            ..request
        }
    }
}
