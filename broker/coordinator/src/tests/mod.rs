//! The rules that need a clock or a log to show. What a client can see at once is tested on the wire, against Kafka too.

mod expiry;
mod offsets;
mod random;
mod rebalance;
mod replay;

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

use crate::{Answer, Catalog, Config, Coordinator, Held, Joiner, Now, Replay, Ticket, TopicFacts};

const GROUP: &str = "g";
const SESSION_MS: u64 = 10_000;
const REBALANCE_MS: u64 = 60_000;
const OK: ErrorCode = ErrorCode::NONE;

/// Topics of four partitions each: a name, and the byte that its id repeats.
struct Topics(&'static [(&'static str, u8)]);

const TOPICS: Topics = Topics(&[("t", 1), ("u", 2)]);

impl Topics {
    fn all(&self) -> impl Iterator<Item = TopicFacts<'_>> {
        self.0.iter().map(|&(name, id)| TopicFacts { id: TopicId(Uuid([id; 16])), name, partition_count: 4 })
    }
}

impl Catalog for Topics {
    fn by_name(&self, name: &str) -> Option<TopicFacts<'_>> {
        self.all().find(|topic| topic.name == name)
    }

    fn by_id(&self, id: TopicId) -> Option<TopicFacts<'_>> {
        self.all().find(|topic| topic.id == id)
    }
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
    log: Vec<(Vec<u8>, Option<Vec<u8>>)>,
    tickets: u64,
    answers: BTreeMap<Ticket, Held<Answer>>,
}

impl Rig {
    fn new(config: Config) -> Rig {
        let coordinator = Coordinator::new(config.clone());
        Rig { config, coordinator, elapsed: Duration::ZERO, log: Vec::new(), tickets: 0, answers: BTreeMap::new() }
    }

    fn now(&self) -> Now {
        Now { monotonic: self.elapsed, wall_clock_ms: 1_000_000 + self.elapsed.as_millis() as i64 }
    }

    fn event<T>(&mut self, event: impl FnOnce(&mut Coordinator, Now) -> T) -> T {
        let now = self.now();
        let output = event(&mut self.coordinator, now);
        self.coordinator.drain_records(|key, value| self.log.push((key.to_vec(), value.map(<[u8]>::to_vec))));
        for (ticket, answer) in self.coordinator.drain_answers() {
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
        self.log.iter().for_each(|(key, value)| replay.apply(Some(key), value.as_deref()).unwrap());
        self.coordinator = replay.finish(self.config.clone(), self.now());
        self.event(|_, _| ());
    }

    fn ticket(&mut self) -> Ticket {
        self.tickets += 1;
        Ticket(self.tickets)
    }

    fn join_at(&mut self, version: i16, request: &JoinGroupRequest) -> Ticket {
        let ticket = self.ticket();
        let unique = Uuid(u128::from(ticket.0).to_be_bytes());
        let joiner = Joiner { version, client_id: "client".into(), address: Ipv4Addr::LOCALHOST.into(), unique };
        self.event(|coordinator, now| coordinator.join(now, ticket, request, &joiner));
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
        self.event(|coordinator, now| coordinator.sync(now, ticket, &request));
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
        self.event(|coordinator, now| coordinator.heartbeat(now, &request))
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
        self.event(|coordinator, now| coordinator.leave(now, GROUP, &[leaver]))
    }

    /// The group's state and its number of members.
    fn state(&self) -> (Str, usize) {
        self.coordinator
            .describe(GROUP)
            .reply
            .map_or(("Dead".into(), 0), |group| (group.group_state, group.members.len()))
    }

    fn commit(&mut self, request: &OffsetCommitRequest) -> Vec<ErrorCode> {
        let response = self.event(|coordinator, now| coordinator.commit_offsets(now, request, 9, &TOPICS)).reply;
        response.topics.iter().flat_map(|topic| &topic.partitions).map(|partition| partition.error_code).collect()
    }

    /// Each offset as `topic-partition=offset`.
    fn offsets(&self) -> Vec<String> {
        let request = OffsetFetchRequestGroup { group_id: GROUP.into(), topics: None, ..Default::default() };
        let mut offsets = Vec::new();
        for topic in self.coordinator.fetch_offsets(&request, 9, &TOPICS).reply {
            let partitions = topic.partitions.iter();
            offsets
                .extend(partitions.map(|at| format!("{}-{}={}", topic.name, at.partition_index, at.committed_offset)));
        }
        offsets
    }
}
