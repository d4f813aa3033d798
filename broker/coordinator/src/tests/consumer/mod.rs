//! Consumer groups (KIP-848), and classic members in them.

mod clients;
mod migration;
mod offsets;
mod patterns;
mod random;
mod reconciliation;
mod sight;

use std::collections::BTreeSet;

use bobbin_protocol::messages::consumer_group_describe_response::DescribedGroup;
use bobbin_protocol::messages::consumer_group_heartbeat_request::TopicPartitions;
use bobbin_protocol::messages::{
    ConsumerGroupHeartbeatRequest as Beat, ConsumerGroupHeartbeatResponse as Reply, ConsumerProtocolAssignment,
    ConsumerProtocolSubscription, consumer_protocol_assignment, consumer_protocol_subscription,
};
use bobbin_protocol::{Message, Reader, Writer};

use super::*;
use crate::ConsumerConfig;

/// Partitions, by their topic's name.
type Share = BTreeSet<(&'static str, i32)>;

/// Every topic that a test may make. Its id repeats its place in this list, from 1.
const NAMES: [&str; 3] = ["t", "u", "tv"];

fn config() -> Config {
    let consumer =
        ConsumerConfig { session_timeout_ms: SESSION_MS as i32, assignment_interval_ms: 0, ..Default::default() };
    Config { consumer, ..no_delay() }
}

fn of_t(indexes: impl IntoIterator<Item = i32>) -> Share {
    indexes.into_iter().map(|index| ("t", index)).collect()
}

fn claim(share: &Share) -> Option<Vec<TopicPartitions>> {
    let id_of = |name| Uuid([NAMES.iter().position(|&known| known == name).unwrap() as u8 + 1; 16]);
    Some(
        share.iter().map(|&(name, index)| TopicPartitions { topic_id: id_of(name), partitions: vec![index] }).collect(),
    )
}

fn share_of(reply: &Reply) -> Option<Share> {
    let topics = reply.assignment.as_ref()?.topic_partitions.iter();
    Some(
        topics
            .flat_map(|it| it.partitions.iter().map(|&index| (NAMES[usize::from(it.topic_id.0[0]) - 1], index)))
            .collect(),
    )
}

/// A heartbeat that says nothing new.
fn beat(id: &str, member_epoch: i32) -> Beat {
    Beat { group_id: GROUP.into(), member_id: Str::copy_from(id), member_epoch, ..Default::default() }
}

fn owning(id: &str, epoch: i32, share: &Share) -> Beat {
    Beat { topic_partitions: claim(share), ..beat(id, epoch) }
}

/// A join that subscribes to `t`.
pub(super) fn joining(id: &str) -> Beat {
    let subscribed_topic_names = Some(vec!["t".into()]);
    Beat { rebalance_timeout_ms: REBALANCE_MS as i32, subscribed_topic_names, ..owning(id, 0, &Share::new()) }
}

fn as_instance(instance_id: &'static str, request: Beat) -> Beat {
    Beat { instance_id: Some(instance_id.into()), ..request }
}

fn embed(message: &impl Message) -> Bytes {
    let mut writer = Writer::default();
    writer.i16(1);
    message.encode(&mut writer, 1);
    writer.into_bytes()
}

fn extract<M: Message>(bytes: &Bytes) -> M {
    let mut reader = Reader::new(bytes.clone());
    let version = reader.i16().unwrap();
    M::decode(&mut reader, version).unwrap()
}

fn known_name(name: &str) -> &'static str {
    NAMES.into_iter().find(|&known| known == name).unwrap()
}

fn classic_subscription(topics: &[&'static str], owned: &Share) -> ConsumerProtocolSubscription {
    let owned = owned.iter().map(|&(name, index)| consumer_protocol_subscription::TopicPartition {
        topic: name.into(),
        partitions: vec![index],
    });
    let topics = topics.iter().map(|&name| name.into()).collect();
    ConsumerProtocolSubscription { topics, owned_partitions: owned.collect(), ..Default::default() }
}

fn classic_join(subscription: &ConsumerProtocolSubscription) -> JoinGroupRequest {
    let protocols = vec![JoinGroupRequestProtocol { name: "sticky".into(), metadata: embed(subscription) }];
    JoinGroupRequest { protocols, ..dynamic() }
}

fn classic_assignment(share: &Share) -> ConsumerProtocolAssignment {
    let topics = share.iter().map(|&(name, index)| consumer_protocol_assignment::TopicPartition {
        topic: name.into(),
        partitions: vec![index],
    });
    ConsumerProtocolAssignment { assigned_partitions: topics.collect(), user_data: None }
}

fn classic_share(assignment: &Bytes) -> Share {
    let topics =
        if assignment.is_empty() { Default::default() } else { extract::<ConsumerProtocolAssignment>(assignment) };
    let topics = topics.assigned_partitions.iter();
    topics.flat_map(|it| it.partitions.iter().map(|&index| (known_name(&it.topic), index))).collect()
}

impl Rig {
    pub(super) fn beat(&mut self, request: &Beat) -> Reply {
        self.request(|it, now, topics| it.consumer_heartbeat(now, request, &joiner(1, 0), topics)).reply
    }

    /// The epoch and any assignment of a heartbeat that must succeed.
    #[track_caller]
    fn told(&mut self, request: &Beat) -> (i32, Option<Share>) {
        let reply = self.beat(request);
        assert_eq!(reply.error_code, OK, "{:?}", reply.error_message);
        (reply.member_epoch, share_of(&reply))
    }

    #[track_caller]
    fn consumers(&self) -> DescribedGroup {
        self.coordinator.describe_consumers(GROUP, &self.topics).reply.unwrap()
    }

    fn member_ids(&self) -> Vec<Str> {
        self.consumers().members.into_iter().map(|member| member.member_id).collect()
    }

    /// The group's type and state.
    fn listed(&self) -> String {
        let groups = self.coordinator.list().reply;
        groups.first().map(|group| format!("{} {}", group.group_type, group.group_state)).unwrap_or_default()
    }

    /// Member `a` holds all of `t` at epoch 2, and is told to give half to `b`, which is at 3. Returns the two halves.
    fn start_handover(&mut self) -> (Share, Share) {
        assert_eq!(self.told(&joining("a")), (2, Some(of_t(0..4))));
        assert_eq!(self.told(&joining("b")), (3, Some(Share::new())));
        let (epoch, kept) = self.told(&beat("a", 2));
        let kept = kept.unwrap();
        assert_eq!((epoch, kept.len()), (2, 2));
        let given = &of_t(0..4) - &kept;
        (kept, given)
    }

    /// Lets time pass while `request` is sent every second.
    fn pass_sending(&mut self, milliseconds: u64, request: &Beat) {
        for start in (0..milliseconds).step_by(1000) {
            self.beat(request);
            self.pass((milliseconds - start).min(1000));
        }
    }
}
