//! The rules that need a clock or a log to show. What a client can see at once is tested on the wire, against Kafka too.

mod consumer;
mod expiry;
mod log;
mod offsets;
mod random;
mod rebalance;
mod replay;
mod transactions;

use std::collections::BTreeMap;
use std::net::Ipv4Addr;
use std::time::Duration;

use bobbin_protocol::messages::join_group_request::JoinGroupRequestProtocol;
use bobbin_protocol::messages::leave_group_request::MemberIdentity;
use bobbin_protocol::messages::offset_commit_request::{OffsetCommitRequestPartition, OffsetCommitRequestTopic};
use bobbin_protocol::messages::offset_fetch_request::OffsetFetchRequestGroup;
use bobbin_protocol::messages::sync_group_request::SyncGroupRequestAssignment;
use bobbin_protocol::messages::{
    HeartbeatRequest, JoinGroupRequest, JoinGroupResponse, OffsetCommitRequest, SyncGroupRequest, SyncGroupResponse,
};
use bobbin_protocol::{ErrorCode, Str, TopicId, Uuid};
use bytes::Bytes;

use self::log::Entry;
use crate::{
    Answer, Catalog, Config, Coordinator, GroupOverrides, Held, Joiner, Machine, Now, Replay, Ticket, TopicFacts,
    Viewer,
};

const GROUP: &str = "g";
const SESSION_MS: u64 = 10_000;
const REBALANCE_MS: u64 = 60_000;
const OK: ErrorCode = ErrorCode::NONE;

#[derive(Clone, Copy)]
struct Topics {
    /// Each a name, and the byte that its id repeats.
    named: &'static [(&'static str, u8)],
    partition_count: usize,
    overrides: Option<GroupOverrides>,
    /// Each a user, and a topic that it may not describe.
    hidden: &'static [(&'static str, &'static str)],
}

const TOPICS: Topics = Topics { named: &[("t", 1), ("u", 2)], partition_count: 4, overrides: None, hidden: &[] };

impl Catalog for Topics {
    fn by_name(&self, name: &str) -> Option<TopicFacts<'_>> {
        self.topics().find(|topic| topic.name == name)
    }

    fn by_id(&self, id: TopicId) -> Option<TopicFacts<'_>> {
        self.topics().find(|topic| topic.id == id)
    }

    fn topics(&self) -> impl Iterator<Item = TopicFacts<'_>> {
        let partition_count = self.partition_count;
        self.named.iter().map(move |&(name, id)| TopicFacts { id: TopicId(Uuid([id; 16])), name, partition_count })
    }

    fn group_settings(&self, _: &str) -> GroupOverrides {
        self.overrides.unwrap_or_default()
    }

    fn may_describe(&self, viewer: &Viewer, topic: &str) -> bool {
        !self.hidden.iter().any(|&(user, name)| viewer.principal == user && name == topic)
    }
}

fn joiner(version: i16, serial: u64) -> Joiner {
    let unique = Uuid(u128::from(serial).to_be_bytes());
    Joiner { version, client_id: "client".into(), address: Ipv4Addr::LOCALHOST.into(), viewer: None, unique }
}

fn no_delay() -> Config {
    Config { initial_rebalance_delay: Duration::ZERO, ..Config::default() }
}

/// A new dynamic member's join.
fn newcomer(protocols: &[&'static str]) -> JoinGroupRequest {
    let protocol = |&name: &&'static str| JoinGroupRequestProtocol { name: name.into(), metadata: name.into() };
    JoinGroupRequest {
        group_id: GROUP.into(),
        session_timeout_ms: SESSION_MS as i32,
        rebalance_timeout_ms: REBALANCE_MS as i32,
        protocol_type: "consumer".into(),
        protocols: protocols.iter().map(protocol).collect(),
        ..Default::default()
    }
}

fn dynamic() -> JoinGroupRequest {
    newcomer(&["range"])
}

fn instance(instance_id: &'static str) -> JoinGroupRequest {
    JoinGroupRequest { group_instance_id: Some(instance_id.into()), ..dynamic() }
}

fn again(member: &JoinGroupResponse) -> JoinGroupRequest {
    JoinGroupRequest { member_id: member.member_id.clone(), ..dynamic() }
}

fn commit_of(topic: &'static str, offsets: &[(i32, i64)]) -> OffsetCommitRequest {
    let partitions = offsets.iter().map(|&(partition_index, committed_offset)| OffsetCommitRequestPartition {
        partition_index,
        committed_offset,
        ..Default::default()
    });
    let topic = OffsetCommitRequestTopic { name: topic.into(), partitions: partitions.collect(), ..Default::default() };
    OffsetCommitRequest { group_id: GROUP.into(), topics: vec![topic], ..Default::default() }
}

/// Plays the shard: keeps the clock and the log, and collects answers.
struct Rig {
    config: Config,
    coordinator: Coordinator,
    elapsed: Duration,
    topics: Topics,
    log: Vec<Entry>,
    tickets: u64,
    answers: BTreeMap<Ticket, Held<Answer>>,
}

impl Rig {
    fn new(config: Config) -> Rig {
        let coordinator = Coordinator::new(config.clone());
        Rig {
            config,
            coordinator,
            elapsed: Duration::ZERO,
            topics: TOPICS,
            log: Vec::new(),
            tickets: 0,
            answers: BTreeMap::new(),
        }
    }

    fn now(&self) -> Now {
        Now { monotonic: self.elapsed, wall_clock_ms: 1_000_000 + self.elapsed.as_millis() as i64 }
    }

    fn event<T>(&mut self, event: impl FnOnce(&mut Coordinator, Now) -> T) -> T {
        let now = self.now();
        let output = event(&mut self.coordinator, now);
        self.coordinator.outbox().drain_records(|record| self.log.push(Entry::of(&record)));
        for (ticket, answer) in self.coordinator.outbox().drain_answers() {
            assert!(self.answers.insert(ticket, answer).is_none(), "{ticket:?} was answered twice");
        }
        output
    }

    /// Wakes the coordinator exactly when it asks, and at no other time.
    fn pass(&mut self, milliseconds: u64) {
        let end = self.elapsed + Duration::from_millis(milliseconds);
        while let Some(deadline) = self.coordinator.deadline().filter(|&deadline| deadline <= end) {
            self.elapsed = self.elapsed.max(deadline);
            self.event(Coordinator::expire);
        }
        self.elapsed = end;
    }

    fn reload(&mut self) {
        let mut replay = Replay::default();
        self.log.iter().for_each(|entry| entry.replay(&mut replay));
        self.coordinator = replay.finish(self.config.clone(), self.now());
        self.set_topics(self.topics);
    }

    fn set_topics(&mut self, topics: Topics) {
        self.topics = topics;
        self.event(|coordinator, now| coordinator.topics_changed(now, &topics));
    }

    /// An event that takes the catalog.
    fn request<T>(&mut self, request: impl FnOnce(&mut Coordinator, Now, &Topics) -> T) -> T {
        let topics = self.topics;
        self.event(|coordinator, now| request(coordinator, now, &topics))
    }

    fn ticket(&mut self) -> Ticket {
        self.tickets += 1;
        Ticket(self.tickets)
    }

    fn join_at(&mut self, version: i16, request: &JoinGroupRequest) -> Ticket {
        let ticket = self.ticket();
        self.request(|it, now, topics| it.join(now, ticket, request, &joiner(version, ticket.0), topics));
        ticket
    }

    /// At the last version that needs no id first.
    fn join(&mut self, request: &JoinGroupRequest) -> Ticket {
        self.join_at(3, request)
    }

    fn is_parked(&self, ticket: Ticket) -> bool {
        !self.answers.contains_key(&ticket)
    }

    #[track_caller]
    fn joined(&self, ticket: Ticket) -> JoinGroupResponse {
        let Some(Held { reply: Answer::Join(response), .. }) = self.answers.get(&ticket) else {
            panic!("still parked")
        };
        response.clone()
    }

    fn sync(&mut self, member: &JoinGroupResponse, assignments: &[(&Str, &[u8])]) -> Ticket {
        let ticket = self.ticket();
        let assignments = assignments.iter().map(|&(id, bytes)| SyncGroupRequestAssignment {
            member_id: id.clone(),
            assignment: Bytes::copy_from_slice(bytes),
        });
        let request = SyncGroupRequest {
            group_id: GROUP.into(),
            generation_id: member.generation_id,
            member_id: member.member_id.clone(),
            assignments: assignments.collect(),
            ..Default::default()
        };
        self.request(|it, now, topics| it.sync(now, ticket, &request, topics));
        ticket
    }

    #[track_caller]
    fn synced(&self, ticket: Ticket) -> SyncGroupResponse {
        let Some(Held { reply: Answer::Sync(response), .. }) = self.answers.get(&ticket) else {
            panic!("still parked")
        };
        response.clone()
    }

    /// Brings an empty group to where its members must sync. The first is the leader.
    fn gather<const N: usize>(&mut self, requests: [JoinGroupRequest; N]) -> [JoinGroupResponse; N] {
        let tickets = requests.map(|request| self.join(&request));
        self.pass(0);
        tickets.map(|ticket| self.joined(ticket))
    }

    /// Makes an empty group stable. Each member is assigned its own id.
    fn settle<const N: usize>(&mut self, requests: [JoinGroupRequest; N]) -> [JoinGroupResponse; N] {
        let members = self.gather(requests);
        let assignments = members.each_ref().map(|member| (&member.member_id, member.member_id.as_bytes()));
        for member in &members {
            self.sync(member, &assignments);
        }
        assert_eq!(self.state(), ("Stable".into(), N));
        members
    }

    fn heartbeat(&mut self, member: &JoinGroupResponse) -> ErrorCode {
        let (generation_id, member_id) = (member.generation_id, member.member_id.clone());
        let request = HeartbeatRequest { group_id: GROUP.into(), generation_id, member_id, group_instance_id: None };
        self.request(|it, now, topics| it.heartbeat(now, &request, topics))
    }

    /// Lets time pass while `member` sends a heartbeat every second.
    fn pass_beating(&mut self, milliseconds: u64, member: &JoinGroupResponse) {
        for start in (0..milliseconds).step_by(1000) {
            self.heartbeat(member);
            self.pass((milliseconds - start).min(1000));
        }
    }

    fn leave(&mut self, member: &JoinGroupResponse) -> Held<Vec<ErrorCode>> {
        let leaver = MemberIdentity { member_id: member.member_id.clone(), ..Default::default() };
        self.request(|it, now, topics| it.leave(now, GROUP, &[leaver], topics))
    }

    /// A classic group's state and its number of members.
    fn state(&self) -> (Str, usize) {
        self.coordinator
            .describe(GROUP)
            .reply
            .map_or(("Dead".into(), 0), |group| (group.group_state, group.members.len()))
    }

    fn commit(&mut self, request: &OffsetCommitRequest) -> Vec<ErrorCode> {
        let response = self.request(|it, now, topics| it.commit_offsets(now, request, 9, topics)).reply;
        response.topics.iter().flat_map(|topic| &topic.partitions).map(|partition| partition.error_code).collect()
    }

    /// Each offset as `topic-partition=offset`.
    fn offsets(&self) -> Vec<String> {
        let request = OffsetFetchRequestGroup { group_id: GROUP.into(), topics: None, ..Default::default() };
        let mut offsets = Vec::new();
        for topic in self.coordinator.fetch_offsets(&request, false, 9, &self.topics).reply.unwrap() {
            let partitions = topic.partitions.iter();
            offsets
                .extend(partitions.map(|at| format!("{}-{}={}", topic.name, at.partition_index, at.committed_offset)));
        }
        offsets
    }
}
