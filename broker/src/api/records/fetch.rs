//! Fetch, versions 4 to 18.
//!
//! Unlike Kafka, a reply holds whole batches only, and always follows the request's order. Replicas do not fetch, so a
//! request that claims to come from one is refused. From version 11 a follower serves consumers too (KIP-392).

use std::time::Duration;

use bobbin_cluster::{Broker, Operation};
use bobbin_protocol::messages::fetch_response::{
    AbortedTransaction, EpochEndOffset, FetchableTopicResponse, LeaderIdAndEpoch, NodeEndpoint, PartitionData,
};
use bobbin_protocol::messages::{FetchRequest, FetchResponse};
use bobbin_protocol::{ErrorCode, LeaderEpoch, Offset, Records};
use bobbin_settings::keys;
use bobbin_shard::fetch::{self, Found, Limits, Want};
use bobbin_storage::Aborted;

use super::fetch_session::{Entry, Session, TopicKey};
use super::hints::Hints;
use super::{
    Lookup, READ_COMMITTED, by_id, by_name, nearest_replica, permitted, permitted_by_id, replica_route, route,
};
use crate::api::{Call, timeout};
use crate::metrics::Waits;

const FIRST_VERSION_WITH_STORAGE_ERRORS: i16 = 6;
const FIRST_VERSION_FROM_FOLLOWERS: i16 = 11;
const FIRST_VERSION_WITH_TOPIC_IDS: i16 = 13;
const FIRST_VERSION_WITH_LEADER_HINTS: i16 = 16;

type Answer = Result<Found, ErrorCode>;

/// What is to be done about one partition.
pub(super) enum Plan {
    Read(Want),
    Settled(Answer),
}

pub(super) async fn handle(call: Call, request: FetchRequest) -> FetchResponse {
    let sessions = &call.client.fetch_sessions;
    let topic_ids = call.version >= FIRST_VERSION_WITH_TOPIC_IDS;
    let mut session = match sessions.check_out(&request, topic_ids, || call.shard.env.runtime.random()) {
        Ok(session) => session,
        Err(error_code) => return FetchResponse { error_code, ..Default::default() },
    };
    let Some(allowed_bytes) = call.meter.fetch_allowance() else {
        // A throttled fetch tells of no partition, so it cannot open a session: that takes a full answer.
        let session_id = if request.session_epoch > 0 { sessions.check_in(session) } else { 0 };
        return FetchResponse { session_id, ..Default::default() };
    };
    let answers = read(&call, &request, &session, allowed_bytes).await;
    let responses = respond(&call, &request, &mut session, answers);
    let mut response = FetchResponse { session_id: sessions.check_in(session), responses, ..Default::default() };
    if call.version >= FIRST_VERSION_WITH_LEADER_HINTS {
        add_leader_hints(&call, &mut response);
    }
    response
}

fn is_misled(data: &PartitionData) -> bool {
    matches!(data.error_code, ErrorCode::NOT_LEADER_OR_FOLLOWER | ErrorCode::FENCED_LEADER_EPOCH)
}

fn add_leader_hints(call: &Call, response: &mut FetchResponse) {
    let image = call.shard.partitions.image();
    let mut hints = Hints::new(call.brokers(&image));
    for answer in &mut response.responses {
        let topic = by_id(&image, answer.topic_id);
        for data in answer.partitions.iter_mut().filter(|data| is_misled(data)) {
            if let Some((leader_id, leader_epoch)) = hints.leader(topic, data.partition_index) {
                data.current_leader = LeaderIdAndEpoch { leader_id, leader_epoch };
            }
        }
    }
    let endpoint = |Broker { id, host, port, rack }| NodeEndpoint { node_id: id, host, port, rack };
    response.node_endpoints = hints.named().map(endpoint).collect();
}

/// Answers each of the session's entries, in their order.
async fn read(call: &Call, request: &FetchRequest, session: &Session, allowed_bytes: usize) -> Vec<Answer> {
    let mut plans = plan(call, request, session.entries());
    if !request.rack_id.is_empty() && call.shard.settings.current().reads_from_nearest_rack() {
        // Boxed, so that other fetches do not pay for its state.
        Box::pin(nearest_replica::redirect(call, &request.rack_id, &mut plans)).await;
    }
    let mut wants: Vec<_> = plans.iter().filter_map(Plan::want).collect();
    let may_wait = !wants.is_empty() && plans.iter().all(Plan::lets_others_wait);
    let limits = Limits {
        max_bytes: not_negative(request.max_bytes.min(call.shard.settings.get(&keys::FETCH_MAX_BYTES)))
            .min(allowed_bytes),
        min_bytes: not_negative(request.min_bytes).min(allowed_bytes),
        max_wait: if may_wait { timeout(request.max_wait_ms) } else { Duration::ZERO },
        is_read_committed: request.isolation_level == READ_COMMITTED,
    };
    let turn = plans.iter().take(session.next_turn()).filter_map(Plan::want).count();
    wants.rotate_left(turn);
    let (mut found, parked) = fetch::read_timed(&call.shard, &wants, limits).await;
    call.client.waits.set(Waits::Fetch { disk: found.iter().flatten().map(|found| found.disk_time).sum(), parked });
    found.rotate_right(turn);
    let mut found = found.into_iter();
    let answer = |plan| match plan {
        Plan::Settled(answer) => answer,
        Plan::Read(want) => {
            let answer = found.next().expect("each want gets an answer").map_err(|error| error.code());
            answer.inspect(|found| call.client.traffic.tally(want.route.shard, found.size_bytes()))
        }
    };
    plans.into_iter().map(answer).collect()
}

fn plan(call: &Call, request: &FetchRequest, entries: &[Entry]) -> Vec<Plan> {
    let image = call.shard.metadata.image();
    let from_replica = request.replica_id >= 0 || request.replica_state.replica_id >= 0;
    if from_replica && call.require_on_cluster(Operation::ClusterAction).is_err() {
        return entries.iter().map(|_| Plan::Settled(Err(ErrorCode::TOPIC_AUTHORIZATION_FAILED))).collect();
    }
    let route = if call.version >= FIRST_VERSION_FROM_FOLLOWERS { replica_route } else { route };
    let mut plans = Vec::with_capacity(entries.len());
    for run in entries.chunk_by(|a, b| a.topic == b.topic) {
        // At every fetch, so that a session does not outlive its rights.
        let TopicKey { name, id } = &run[0].topic;
        let topic: Lookup = match (call.version >= FIRST_VERSION_WITH_TOPIC_IDS, from_replica) {
            (true, false) => permitted_by_id(call, Operation::Read, &image, *id),
            (false, false) => permitted(call, Operation::Read, &image, name),
            (true, true) => by_id(&image, *id),
            (false, true) => by_name(&image, name),
        };
        plans.extend(run.iter().map(|Entry { asked, .. }| {
            match route(&call.shard, topic, asked.partition, asked.current_leader_epoch.max(-1)) {
                Err(code) => Plan::Settled(Err(code)),
                Ok(_) if from_replica => Plan::Settled(Err(ErrorCode::NOT_LEADER_OR_FOLLOWER)),
                Ok(route) => Plan::Read(Want {
                    route,
                    offset: Offset(asked.fetch_offset),
                    last_epoch: LeaderEpoch(asked.last_fetched_epoch),
                    max_bytes: not_negative(asked.partition_max_bytes),
                }),
            }
        }));
    }
    plans
}

impl Plan {
    pub fn want(&self) -> Option<Want> {
        match self {
            Plan::Read(want) => Some(*want),
            Plan::Settled(_) => None,
        }
    }

    /// As in Kafka, a partition that is missing or denied leaves the others their wait, and any other news ends it.
    fn lets_others_wait(&self) -> bool {
        matches!(
            self,
            Plan::Read(_)
                | Plan::Settled(Err(ErrorCode::UNKNOWN_TOPIC_OR_PARTITION
                    | ErrorCode::UNKNOWN_TOPIC_ID
                    | ErrorCode::TOPIC_AUTHORIZATION_FAILED))
        )
    }
}

fn respond(
    call: &Call,
    request: &FetchRequest,
    session: &mut Session,
    answers: Vec<Answer>,
) -> Vec<FetchableTopicResponse> {
    let mut topics: Vec<FetchableTopicResponse> = Vec::new();
    for (entry, answer) in session.keep_news(answers) {
        let data = partition_data(call, request, entry.asked.partition, answer);
        match topics.last_mut() {
            Some(last) if last.topic_id == entry.topic.id && last.topic == entry.topic.name => {
                last.partitions.push(data)
            }
            _ => topics.push(FetchableTopicResponse {
                topic: entry.topic.name.clone(),
                topic_id: entry.topic.id,
                partitions: vec![data],
            }),
        }
    }
    topics
}

fn partition_data(call: &Call, request: &FetchRequest, partition_index: i32, answer: Answer) -> PartitionData {
    // librdkafka fails on null records, even beside an error.
    let records = Some(Records::default());
    let blank = PartitionData { partition_index, high_watermark: -1, records, ..Default::default() };
    match answer {
        Err(ErrorCode::KAFKA_STORAGE_ERROR) if call.version < FIRST_VERSION_WITH_STORAGE_ERRORS => {
            PartitionData { error_code: ErrorCode::NOT_LEADER_OR_FOLLOWER, aborted_transactions: None, ..blank }
        }
        Err(error_code) => PartitionData { error_code, aborted_transactions: None, ..blank },
        Ok(found) => PartitionData {
            high_watermark: found.high_watermark.0,
            last_stable_offset: found.last_stable_offset.0,
            log_start_offset: found.log_start.0,
            diverging_epoch: found
                .diverges_at
                .map_or_else(Default::default, |(epoch, end)| EpochEndOffset { epoch: epoch.0, end_offset: end.0 }),
            aborted_transactions: (request.isolation_level == READ_COMMITTED)
                .then(|| found.aborted.iter().map(aborted_transaction).collect()),
            preferred_read_replica: found.nearer_broker.unwrap_or(-1),
            records: Some(found.records.into()),
            ..blank
        },
    }
}

fn aborted_transaction(aborted: &Aborted) -> AbortedTransaction {
    AbortedTransaction { producer_id: aborted.producer_id, first_offset: aborted.first.0 }
}

fn not_negative(number: i32) -> usize {
    usize::try_from(number).unwrap_or(0)
}
