//! A member of the classic protocol. An eager one gives up everything before it joins, and a cooperative one only what
//! its new assignment lacks (KIP-429).

use std::collections::{BTreeMap, BTreeSet};

use bobbin_protocol::messages::join_group_request::JoinGroupRequestProtocol;
use bobbin_protocol::messages::leave_group_request::MemberIdentity;
use bobbin_protocol::messages::sync_group_request::SyncGroupRequestAssignment;
use bobbin_protocol::messages::{
    ConsumerProtocolAssignment, ConsumerProtocolSubscription, HeartbeatRequest, JoinGroupRequest, JoinGroupResponse,
    SyncGroupRequest, consumer_protocol_assignment, consumer_protocol_subscription,
};
use bobbin_protocol::{ErrorCode, Message, Reader, Str, Writer};
use bobbin_shard::groups;
use bytes::Bytes;

use super::{ADDRESS, CLIENT_ID, GROUP, HEARTBEAT, Member, Partitions, REBALANCE_MS, SESSION_MS};
use crate::connection::BACKOFF;
use crate::coordinators::{Answered, succeeded};

const JOIN_VERSION: i16 = 9;
const EMBEDDED_VERSION: i16 = 3;
const PROTOCOL_TYPE: &str = "consumer";
const PROTOCOL: &str = "round-robin";
const NO_GENERATION: i32 = -1;

struct Classic {
    member: Member,
    is_cooperative: bool,
    id: Str,
    /// Of its last assignment.
    generation: i32,
    must_join: bool,
}

pub(super) async fn live(member: Member) {
    let world = member.world.clone();
    // A static member that misses a rebalance stays in the group, and only its assignor could tell its claims stale.
    let is_cooperative = member.instance_id.is_none() && world.one_in(2);
    let mut classic =
        Classic { member, is_cooperative, id: Str::default(), generation: NO_GENERATION, must_join: true };
    while classic.member.is_staying() {
        let outcome = if classic.must_join { classic.rebalance().await } else { classic.heartbeat().await };
        tracing::trace!("seat {} is {:?} of {}: {outcome:?}", classic.member.seat, classic.id, classic.generation);
        match outcome {
            Err(ErrorCode::UNKNOWN_MEMBER_ID | ErrorCode::FENCED_INSTANCE_ID) => classic.start_over(Str::default()),
            Err(ErrorCode::ILLEGAL_GENERATION) => classic.start_over(classic.id.clone()),
            _ => {}
        }
        world.sleep_up_to(if classic.must_join { BACKOFF } else { 2 * HEARTBEAT }).await;
    }
    if classic.member.stop() && classic.member.instance_id.is_none() {
        let leavers = vec![MemberIdentity { member_id: classic.id.clone(), ..Default::default() }];
        classic.member.ask(async move |shard| groups::leave(shard, GROUP.into(), leavers).await).await.ok();
    }
}

impl Classic {
    fn start_over(&mut self, id: Str) {
        self.member.world.ownership.lose_all(self.member.seat);
        self.member.world.history.count("members that were put out");
        (self.id, self.generation, self.must_join) = (id, NO_GENERATION, true);
    }

    async fn heartbeat(&mut self) -> Result<(), ErrorCode> {
        let request = HeartbeatRequest {
            group_id: GROUP.into(),
            generation_id: self.generation,
            member_id: self.id.clone(),
            group_instance_id: self.member.instance_id.clone(),
        };
        let ownership = &self.member.world.ownership;
        let sent = ownership.now();
        let Answered { answer, epochs } =
            self.member.ask(async move |shard| groups::heartbeat(shard, request).await).await?;
        self.must_join = answer == ErrorCode::REBALANCE_IN_PROGRESS;
        if !self.must_join {
            succeeded(answer)?;
        }
        ownership.confirm(self.member.seat, sent, *epochs.start());
        Ok(())
    }

    async fn rebalance(&mut self) -> Result<(), ErrorCode> {
        let (world, seat) = (self.member.world.clone(), self.member.seat);
        if !self.is_cooperative {
            world.ownership.lose_all(seat);
        }
        let joined = self.join().await?;
        let Answered { answer: assigned, epochs } = self.sync(&joined).await?;
        (self.generation, self.must_join) = (joined.generation_id, !world.ownership.owned(seat).is_subset(&assigned));
        world.ownership.lose_all(seat);
        world.ownership.take(seat, &assigned, *epochs.end());
        world.history.count("assignments to classic members");
        Ok(())
    }

    async fn join(&mut self) -> Result<JoinGroupResponse, ErrorCode> {
        let owned = by_topic(&self.member.world.ownership.owned(self.member.seat));
        let claim = |(topic, partitions)| consumer_protocol_subscription::TopicPartition { topic, partitions };
        let subscription = ConsumerProtocolSubscription {
            topics: self.member.topics.clone(),
            owned_partitions: owned.into_iter().map(claim).collect(),
            generation_id: self.generation,
            ..Default::default()
        };
        let request = JoinGroupRequest {
            group_id: GROUP.into(),
            session_timeout_ms: SESSION_MS,
            rebalance_timeout_ms: REBALANCE_MS,
            member_id: self.id.clone(),
            group_instance_id: self.member.instance_id.clone(),
            protocol_type: PROTOCOL_TYPE.into(),
            protocols: vec![JoinGroupRequestProtocol { name: PROTOCOL.into(), metadata: encode(&subscription) }],
            reason: None,
        };
        let join = async move |shard: &_| groups::join(shard, request, JOIN_VERSION, CLIENT_ID.into(), ADDRESS).await;
        let response = self.member.ask(join).await?.answer;
        if matches!(response.error_code, ErrorCode::NONE | ErrorCode::MEMBER_ID_REQUIRED) {
            self.id = response.member_id.clone();
        }
        succeeded(response.error_code).map(|()| response)
    }

    async fn sync(&self, joined: &JoinGroupResponse) -> Result<Answered<Partitions>, ErrorCode> {
        let is_assigning = joined.leader == self.id && !joined.skip_assignment;
        let request = SyncGroupRequest {
            group_id: GROUP.into(),
            generation_id: joined.generation_id,
            member_id: self.id.clone(),
            group_instance_id: self.member.instance_id.clone(),
            protocol_type: Some(PROTOCOL_TYPE.into()),
            protocol_name: Some(PROTOCOL.into()),
            assignments: if is_assigning { self.assign(joined) } else { Vec::new() },
        };
        let sync = async move |shard: &_| {
            let response = groups::sync(shard, request).await?;
            succeeded(response.error_code)?;
            let topics = decode::<ConsumerProtocolAssignment>(&response.assignment).assigned_partitions;
            Ok(topics.iter().flat_map(|it| it.partitions.iter().map(|index| (it.topic.clone(), *index))).collect())
        };
        self.member.ask(sync).await
    }

    /// Deals out each topic among its readers, but holds back what another member has yet to give up.
    fn assign(&self, joined: &JoinGroupResponse) -> Vec<SyncGroupRequestAssignment> {
        let mut members: Vec<(_, ConsumerProtocolSubscription, _)> =
            joined.members.iter().map(|it| (it.member_id.clone(), decode(&it.metadata), Partitions::new())).collect();
        members.sort_by(|a, b| a.0.cmp(&b.0));
        let image = self.member.world.newest_image();
        for topic in members.iter().flat_map(|member| member.1.topics.clone()).collect::<BTreeSet<_>>() {
            let readers: Vec<_> = (0..members.len()).filter(|at| members[*at].1.topics.contains(&topic)).collect();
            let count = image.topic(&topic).expect("the group's topics stay").partitions.len() as i32;
            for (index, reader) in (0..count).zip(readers.into_iter().cycle()) {
                let claims = |at: usize| {
                    members[at].1.owned_partitions.iter().any(|it| it.topic == topic && it.partitions.contains(&index))
                };
                if !(0..members.len()).any(|at| at != reader && claims(at)) {
                    members[reader].2.insert((topic.clone(), index));
                }
            }
        }
        let share = |(topic, partitions)| consumer_protocol_assignment::TopicPartition { topic, partitions };
        let assignment = |(member_id, _, partitions)| {
            let assigned_partitions = by_topic(&partitions).into_iter().map(share).collect();
            let assignment = encode(&ConsumerProtocolAssignment { assigned_partitions, user_data: None });
            SyncGroupRequestAssignment { member_id, assignment }
        };
        members.into_iter().map(assignment).collect()
    }
}

fn by_topic(partitions: &Partitions) -> BTreeMap<Str, Vec<i32>> {
    let mut topics = BTreeMap::<_, Vec<_>>::new();
    partitions.iter().for_each(|(topic, index)| topics.entry(topic.clone()).or_default().push(*index));
    topics
}

fn encode(message: &impl Message) -> Bytes {
    let mut writer = Writer::default();
    writer.i16(EMBEDDED_VERSION);
    message.encode(&mut writer, EMBEDDED_VERSION);
    writer.into_bytes()
}

/// A member that its leader left out gets no bytes.
fn decode<T: Message>(bytes: &Bytes) -> T {
    let mut reader = Reader::new(bytes.clone());
    let Ok(version) = reader.i16() else { return T::default() };
    T::decode(&mut reader, version).expect("clients can read what a coordinator hands on")
}
