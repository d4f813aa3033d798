//! A group's members, of either protocol. Each has a connection of its own, as a consumer does.

use anyhow::{Context, Result, ensure};
use bobbin_protocol::messages::consumer_group_heartbeat_request::TopicPartitions;
use bobbin_protocol::messages::consumer_protocol_assignment::TopicPartition;
use bobbin_protocol::messages::join_group_request::JoinGroupRequestProtocol;
use bobbin_protocol::messages::offset_commit_request::{OffsetCommitRequestPartition, OffsetCommitRequestTopic};
use bobbin_protocol::messages::sync_group_request::SyncGroupRequestAssignment;
use bobbin_protocol::messages::{
    ConsumerGroupHeartbeatRequest, ConsumerProtocolAssignment, ConsumerProtocolSubscription, HeartbeatRequest,
    JoinGroupRequest, OffsetCommitRequest, SyncGroupRequest,
};
use bobbin_protocol::{ErrorCode, Message, Str, Writer};
use bytes::Bytes;

use super::calls::{self, accepted};
use crate::admin::{Node, Topic};
use crate::compare::{Broker, PATIENCE, wait_until};

pub const MEMBERS: usize = 3;
pub const PARTITIONS_PER_MEMBER: usize = 4;
/// So long that no member expires while others are measured.
pub const SESSION_TIMEOUT_MS: i32 = 600_000;
const PROTOCOL_TYPE: &str = "consumer";
const ASSIGNOR: &str = "range";

pub struct Member {
    pub node: Node,
    pub group: Str,
    pub is_classic: bool,
    pub partitions: Vec<i32>,
    /// For each of its partitions.
    pub committed: i64,
    id: Str,
    /// Or generation.
    epoch: i32,
}

/// Returns once the members have equal shares of `topic`.
pub fn form_group(broker: &Broker, topic: &Topic, group: &str, is_classic: bool) -> Result<Vec<Member>> {
    let member = |number| {
        let id = if is_classic { Str::default() } else { format!("member-{number}").into() };
        let (node, group) = (calls::connect(broker)?, Str::copy_from(group));
        Ok(Member { node, group, is_classic, partitions: Vec::new(), committed: 0, id, epoch: 0 })
    };
    let mut members = (0..MEMBERS).map(member).collect::<Result<Vec<_>>>()?;
    if is_classic {
        // A stable group waits for those that have their ids, so the second round takes all of them, whatever their order.
        rebalance(&mut members[..1], topic)?;
        rebalance(&mut members, topic)?;
    } else {
        wait_until("a group to settle", PATIENCE, || reconcile(&mut members, topic))?;
    }
    Ok(members)
}

/// One round of heartbeats. True if it found equal shares, and changed nothing.
fn reconcile(members: &mut [Member], topic: &Topic) -> Result<bool> {
    let mut is_settled = true;
    for member in members {
        let before = (member.epoch, member.partitions.clone());
        member.heartbeat(topic)?;
        is_settled &= before == (member.epoch, member.partitions.clone()) && before.1.len() == PARTITIONS_PER_MEMBER;
    }
    Ok(is_settled)
}

fn rebalance(members: &mut [Member], topic: &Topic) -> Result<()> {
    for member in members.iter_mut().filter(|member| member.id.is_empty()) {
        let answer = member.node.call(&member.join_request(topic))?;
        ensure!(answer.error_code == ErrorCode::MEMBER_ID_REQUIRED, "a first join got {}", answer.error_code);
        member.id = answer.member_id;
    }
    members.iter_mut().try_for_each(|member| member.node.send(&member.join_request(topic)))?;
    let (mut assignments, mut leader) = (Vec::new(), Str::default());
    for (member, first) in members.iter_mut().zip((0..).step_by(PARTITIONS_PER_MEMBER)) {
        let answer = member.node.receive::<JoinGroupRequest>()?;
        accepted("a join", answer.error_code)?;
        (member.epoch, leader) = (answer.generation_id, answer.leader);
        member.partitions = (first..).take(PARTITIONS_PER_MEMBER).collect();
        let assigned_partitions =
            vec![TopicPartition { topic: topic.name.clone(), partitions: member.partitions.clone() }];
        let assignment = embedded(&ConsumerProtocolAssignment { assigned_partitions, user_data: None });
        assignments.push(SyncGroupRequestAssignment { member_id: member.id.clone(), assignment });
    }
    for member in members.iter_mut() {
        member.node.send(&SyncGroupRequest {
            group_id: member.group.clone(),
            generation_id: member.epoch,
            member_id: member.id.clone(),
            protocol_type: Some(PROTOCOL_TYPE.into()),
            protocol_name: Some(ASSIGNOR.into()),
            assignments: if member.id == leader { assignments.clone() } else { Vec::new() },
            ..Default::default()
        })?;
    }
    members.iter_mut().try_for_each(|member| accepted("a sync", member.node.receive::<SyncGroupRequest>()?.error_code))
}

impl Member {
    /// Fails if the coordinator does not know the member as it knows itself.
    pub fn heartbeat(&mut self, topic: &Topic) -> Result<()> {
        let (group_id, member_id) = (self.group.clone(), self.id.clone());
        if self.is_classic {
            let request = HeartbeatRequest { group_id, member_id, generation_id: self.epoch, ..Default::default() };
            return accepted("a heartbeat", self.node.call(&request)?.error_code);
        }
        let mut request =
            ConsumerGroupHeartbeatRequest { group_id, member_id, member_epoch: self.epoch, ..Default::default() };
        if self.epoch == 0 {
            request.rebalance_timeout_ms = SESSION_TIMEOUT_MS;
            request.subscribed_topic_names = Some(vec![topic.name.clone()]);
        }
        let owned = TopicPartitions { topic_id: topic.id, partitions: self.partitions.clone() };
        request.topic_partitions = Some(if self.partitions.is_empty() { Vec::new() } else { vec![owned] });
        let answer = self.node.call(&request)?;
        accepted("a heartbeat", answer.error_code)?;
        self.epoch = answer.member_epoch;
        if let Some(assignment) = answer.assignment {
            self.partitions = assignment.topic_partitions.into_iter().flat_map(|topic| topic.partitions).collect();
        }
        Ok(())
    }

    /// Moves all of its partitions on by one.
    pub fn commit(&mut self, topic: &Topic) -> Result<()> {
        self.committed += 1;
        let committed_offset = self.committed;
        let partition =
            |&partition_index| OffsetCommitRequestPartition { partition_index, committed_offset, ..Default::default() };
        let partitions = self.partitions.iter().map(partition).collect();
        let answer = self.node.call(&OffsetCommitRequest {
            group_id: self.group.clone(),
            generation_id_or_member_epoch: self.epoch,
            member_id: self.id.clone(),
            topics: vec![OffsetCommitRequestTopic { name: topic.name.clone(), topic_id: topic.id, partitions }],
            ..Default::default()
        })?;
        let partitions = &answer.topics.first().context("the answer is empty")?.partitions;
        partitions.iter().try_for_each(|partition| accepted("a commit", partition.error_code))
    }

    fn join_request(&self, topic: &Topic) -> JoinGroupRequest {
        let metadata =
            embedded(&ConsumerProtocolSubscription { topics: vec![topic.name.clone()], ..Default::default() });
        JoinGroupRequest {
            group_id: self.group.clone(),
            session_timeout_ms: SESSION_TIMEOUT_MS,
            rebalance_timeout_ms: SESSION_TIMEOUT_MS,
            member_id: self.id.clone(),
            protocol_type: PROTOCOL_TYPE.into(),
            protocols: vec![JoinGroupRequestProtocol { name: ASSIGNOR.into(), metadata }],
            ..Default::default()
        }
    }
}

/// As the classic protocol carries it: after its version.
fn embedded(message: &impl Message) -> Bytes {
    let mut writer = Writer::default();
    writer.i16(0);
    message.encode(&mut writer, 0);
    writer.into_bytes()
}
