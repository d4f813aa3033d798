//! Speaks the consumer group protocol (KIP-848) by hand, one member to a connection.

use std::collections::BTreeSet;

use bobbin_client::Connection;
use bobbin_protocol::messages::consumer_group_describe_response::DescribedGroup;
use bobbin_protocol::messages::consumer_group_heartbeat_request::TopicPartitions;
use bobbin_protocol::messages::{
    ConsumerGroupDescribeRequest, ConsumerGroupHeartbeatRequest, ConsumerGroupHeartbeatResponse, OffsetCommitRequest,
};
use bobbin_protocol::{ErrorCode, Str, Uuid};

use crate::groups::{LONG_TIMEOUT_MS, TestGroup};
use crate::{TestTopic, wait_for};

/// Pairs of topic id and index.
pub type Partitions = BTreeSet<(Uuid, i32)>;

pub fn partitions(topic: &TestTopic, indexes: impl IntoIterator<Item = i32>) -> Partitions {
    indexes.into_iter().map(|index| (topic.id, index)).collect()
}

pub fn describe(group: &mut TestGroup) -> DescribedGroup {
    let request = ConsumerGroupDescribeRequest { group_ids: vec![group.id.clone()], ..Default::default() };
    group.connection.call(&request, 1).expect("ConsumerGroupDescribe").groups.remove(0)
}

/// Sends heartbeats until the group is stable and `members` own `count` partitions. None may ever have two owners.
#[track_caller]
pub fn settle(group: &mut TestGroup, members: &mut [&mut TestConsumer], count: usize) {
    wait_for(&format!("a stable group with {count} partitions"), || {
        let mut owned = Partitions::new();
        for turn in 0..members.len() {
            let response = members[turn].heartbeat();
            assert_eq!(response.error_code, ErrorCode::NONE, "{:?}", response.error_message);
            owned.clear();
            assert!(members.iter().flat_map(|member| &member.owned).all(|it| owned.insert(*it)), "owned twice");
        }
        (owned.len() == count && describe(group).group_state == "Stable").then_some(())
    });
}

/// One member. A test changes `join` to change what it asks for.
pub struct TestConsumer {
    pub connection: Connection,
    pub join: ConsumerGroupHeartbeatRequest,
    pub version: i16,
    pub epoch: i32,
    /// What it was last given.
    pub owned: Partitions,
}

impl TestConsumer {
    /// A member that has yet to join.
    pub fn new(group: &TestGroup, member_id: &'static str, topics: &[&TestTopic]) -> TestConsumer {
        let join = ConsumerGroupHeartbeatRequest {
            group_id: group.id.clone(),
            member_id: member_id.into(),
            rebalance_timeout_ms: LONG_TIMEOUT_MS,
            subscribed_topic_names: Some(topics.iter().map(|topic| topic.name.clone()).collect()),
            topic_partitions: Some(Vec::new()),
            ..Default::default()
        };
        TestConsumer { connection: group.connect(), join, version: 1, epoch: 0, owned: Partitions::new() }
    }

    pub fn id(&self) -> Str {
        self.join.member_id.clone()
    }

    pub fn with_instance_id(mut self, instance_id: &'static str) -> TestConsumer {
        self.join.instance_id = Some(instance_id.into());
        self
    }

    pub fn with_assignor(mut self, assignor: &'static str) -> TestConsumer {
        self.join.server_assignor = Some(assignor.into());
        self
    }

    /// Takes the id, the epoch and any assignment from an answer without an error.
    pub fn send(&mut self, request: &ConsumerGroupHeartbeatRequest) -> ConsumerGroupHeartbeatResponse {
        let response = self.connection.call(request, self.version).expect("ConsumerGroupHeartbeat");
        if response.error_code == ErrorCode::NONE {
            (self.join.member_id, self.epoch) = (response.member_id.clone().expect("an id"), response.member_epoch);
        }
        if let Some(assignment) = &response.assignment {
            let topics = assignment.topic_partitions.iter();
            self.owned = topics.flat_map(|topic| topic.partitions.iter().map(|at| (topic.topic_id, *at))).collect();
        }
        response
    }

    pub fn join(&mut self) -> ConsumerGroupHeartbeatResponse {
        self.send(&self.join.clone())
    }

    #[track_caller]
    pub fn joined(mut self) -> TestConsumer {
        let response = self.join();
        assert_eq!(response.error_code, ErrorCode::NONE, "{:?}", response.error_message);
        self
    }

    /// A heartbeat that says nothing but who sends it.
    pub fn bare(&self) -> ConsumerGroupHeartbeatRequest {
        ConsumerGroupHeartbeatRequest {
            group_id: self.join.group_id.clone(),
            member_id: self.id(),
            member_epoch: self.epoch,
            instance_id: self.join.instance_id.clone(),
            ..Default::default()
        }
    }

    /// A heartbeat that lists what the member owns.
    pub fn owning(&self, owned: &Partitions) -> ConsumerGroupHeartbeatRequest {
        let owned = Vec::from_iter(owned);
        let topics = owned.chunk_by(|left, right| left.0 == right.0).map(|topic| TopicPartitions {
            topic_id: topic[0].0,
            partitions: topic.iter().map(|(_, index)| *index).collect(),
        });
        ConsumerGroupHeartbeatRequest { topic_partitions: Some(topics.collect()), ..self.bare() }
    }

    /// Confirms the last assignment.
    pub fn heartbeat(&mut self) -> ConsumerGroupHeartbeatResponse {
        self.send(&self.owning(&self.owned))
    }

    /// A bare heartbeat. An epoch of -1 leaves, and one of -2 is a static member's pause.
    pub fn heartbeat_at(&mut self, member_epoch: i32) -> ConsumerGroupHeartbeatResponse {
        self.send(&ConsumerGroupHeartbeatRequest { member_epoch, ..self.bare() })
    }

    /// Makes `request` this member's.
    pub fn sign(&self, request: OffsetCommitRequest) -> OffsetCommitRequest {
        OffsetCommitRequest { member_id: self.id(), generation_id_or_member_epoch: self.epoch, ..request }
    }
}
