//! The records of `__consumer_offsets`.

use std::net::Ipv4Addr;
use std::sync::LazyLock;
use std::time::Duration;

use bobbin_coordinator::{
    Catalog, Config, Coordinator, GroupOverrides, Joiner, Machine, Now, Replay, Ticket, TopicFacts, Viewer,
};
use bobbin_protocol::messages::join_group_request::JoinGroupRequestProtocol;
use bobbin_protocol::messages::offset_commit_request::{OffsetCommitRequestPartition, OffsetCommitRequestTopic};
use bobbin_protocol::messages::offset_fetch_request::OffsetFetchRequestGroup;
use bobbin_protocol::messages::sync_group_request::SyncGroupRequestAssignment;
use bobbin_protocol::messages::{
    ConsumerGroupHeartbeatRequest, ConsumerProtocolAssignment, ConsumerProtocolSubscription, JoinGroupRequest,
    OffsetCommitRequest, SyncGroupRequest, consumer_protocol_assignment,
};
use bobbin_protocol::{Message, Str, TopicId, Uuid, Writer};
use bytes::Bytes;

use super::records::{self, ENDINGS, Records, at};
use crate::disk::edit::Plan;

const GROUPS: [&str; 4] = ["offsets", "classic", "consumers", "mixed"];

/// The topics `t` and `u`, with so many partitions.
struct Topics(usize);

impl Catalog for Topics {
    fn by_name(&self, name: &str) -> Option<TopicFacts<'_>> {
        self.topics().find(|topic| topic.name == name)
    }

    fn by_id(&self, id: TopicId) -> Option<TopicFacts<'_>> {
        self.topics().find(|topic| topic.id == id)
    }

    fn topics(&self) -> impl Iterator<Item = TopicFacts<'_>> {
        let facts = |(name, id)| TopicFacts { id: TopicId(Uuid([id; 16])), name, partition_count: self.0 };
        [("t", 1), ("u", 2)].into_iter().map(facts)
    }

    fn group_settings(&self, _: &str) -> GroupOverrides {
        GroupOverrides { assignment_interval_ms: Some(0), ..GroupOverrides::default() }
    }

    fn may_describe(&self, _: &Viewer, _: &str) -> bool {
        true
    }
}

static WRITTEN: LazyLock<Records> = LazyLock::new(|| {
    let mut clients = Clients { coordinator: Coordinator::new(config()), now: at(0), topics: Topics(3) };
    clients.commit("offsets");
    for group in ["classic", "mixed"] {
        clients.join_classic(group, "static");
    }
    clients.beat("consumers", "first".into(), 0);
    clients.beat("consumers", "second".into(), 0);
    clients.beat("mixed", "third".into(), 0);
    clients.beat_all("consumers");
    let mut records = Records::default();
    records.take_from(&mut clients.coordinator);
    records
});

fn config() -> Config {
    Config { initial_rebalance_delay: Duration::ZERO, ..Config::default() }
}

pub fn run(plan: &Plan) {
    let (edited, mut replay) = (plan.apply(&WRITTEN.folder, ENDINGS), Replay::default());
    // The first record is an offset, which may as well be in a transaction.
    for (number, record) in WRITTEN.iter(&edited).enumerate() {
        _ = match record.producer.or((number == 0).then_some(7)) {
            Some(producer) => replay.apply_in_transaction(producer, record.key, record.value),
            None => replay.apply(record.key, record.value),
        };
    }
    if plan.sequel & 1 == 0 {
        replay.end_transaction(7, true);
    }
    let topics = Topics(usize::from(plan.sequel / 2 % 4) + 1);
    let mut clients = Clients { coordinator: replay.finish(config(), at(1)), now: at(1), topics };
    clients.coordinator.topics_changed(clients.now, &clients.topics);
    for seconds in [1, 40, 80, 1_000_000] {
        clients.now = at(seconds);
        records::expire(&mut clients.coordinator, clients.now);
        GROUPS.into_iter().for_each(|group| clients.visit(group, plan.sequel / 8 % 4));
    }
    let mut replay = Replay::default();
    clients.coordinator.outbox().drain_records(|record| replay.apply(Some(record.key), record.value).unwrap());
}

struct Clients {
    coordinator: Coordinator,
    now: Now,
    topics: Topics,
}

impl Clients {
    fn visit(&mut self, group: &'static str, choice: u8) {
        let fetch = OffsetFetchRequestGroup { group_id: group.into(), topics: None, ..Default::default() };
        _ = (self.coordinator.list(), self.coordinator.fetch_offsets(&fetch, true, 9, &self.topics));
        self.beat_all(group);
        match choice {
            0 => self.commit(group),
            1 => self.beat(group, "new".into(), 0),
            2 => self.join_classic(group, "static"),
            _ => self.join_classic(group, "other"),
        }
        _ = self.coordinator.delete(self.now, group);
    }

    fn joiner(&mut self, version: i16) -> Joiner {
        let unique = Uuid(u128::from(self.coordinator.outbox().written().0).to_be_bytes());
        Joiner { version, client_id: "client".into(), address: Ipv4Addr::LOCALHOST.into(), viewer: None, unique }
    }

    fn commit(&mut self, group: &'static str) {
        let partition = |partition_index| OffsetCommitRequestPartition { partition_index, ..Default::default() };
        let partitions = vec![partition(0), partition(1)];
        let topics = vec![OffsetCommitRequestTopic { name: "t".into(), partitions, ..Default::default() }];
        let request = OffsetCommitRequest { group_id: group.into(), topics, ..Default::default() };
        _ = self.coordinator.commit_offsets(self.now, &request, 9, &self.topics);
    }

    /// Joins, and syncs if that is answered at once.
    fn join_classic(&mut self, group: &'static str, instance: &'static str) {
        let metadata = embed(&ConsumerProtocolSubscription { topics: vec!["t".into()], ..Default::default() });
        let request = JoinGroupRequest {
            group_id: group.into(),
            group_instance_id: Some(instance.into()),
            session_timeout_ms: 50_000,
            rebalance_timeout_ms: 30_000,
            protocol_type: "consumer".into(),
            protocols: vec![JoinGroupRequestProtocol { name: "range".into(), metadata }],
            ..Default::default()
        };
        let joiner = self.joiner(9);
        self.coordinator.join(self.now, Ticket(0), &request, &joiner, &self.topics);
        records::expire(&mut self.coordinator, self.now);
        for (_, answer) in self.coordinator.outbox().drain_answers() {
            if let bobbin_coordinator::Answer::Join(joined) = answer.reply {
                self.sync(group, joined.member_id, joined.generation_id);
            }
        }
        _ = self.coordinator.describe(group);
    }

    fn sync(&mut self, group: &'static str, member_id: Str, generation_id: i32) {
        let owned = consumer_protocol_assignment::TopicPartition { topic: "t".into(), partitions: vec![0, 1, 2] };
        let assignment = embed(&ConsumerProtocolAssignment { assigned_partitions: vec![owned], user_data: None });
        let assignments = vec![SyncGroupRequestAssignment { member_id: member_id.clone(), assignment }];
        let request =
            SyncGroupRequest { group_id: group.into(), generation_id, member_id, assignments, ..Default::default() };
        self.coordinator.sync(self.now, Ticket(1), &request, &self.topics);
    }

    fn beat_all(&mut self, group: &'static str) {
        let described = self.coordinator.describe_consumers(group, &self.topics).reply;
        for member in described.into_iter().flat_map(|group| group.members) {
            self.beat(group, member.member_id, member.member_epoch);
        }
    }

    /// Of a member that owns nothing.
    fn beat(&mut self, group: &'static str, member_id: Str, member_epoch: i32) {
        let request = ConsumerGroupHeartbeatRequest {
            group_id: group.into(),
            subscribed_topic_regex: (member_id == "second").then(|| "u|v.*".into()),
            member_id,
            member_epoch,
            rebalance_timeout_ms: 30_000,
            subscribed_topic_names: Some(vec!["t".into()]),
            topic_partitions: Some(Vec::new()),
            ..Default::default()
        };
        let joiner = self.joiner(1);
        _ = self.coordinator.consumer_heartbeat(self.now, &request, &joiner, &self.topics);
    }
}

fn embed(message: &impl Message) -> Bytes {
    let mut writer = Writer::default();
    writer.i16(1);
    message.encode(&mut writer, 1);
    writer.into_bytes()
}
