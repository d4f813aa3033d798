//! Fetch, versions 4 to 18.
//!
//! Unlike Kafka, a reply holds whole batches only, and always follows the request's order. Replicas do not fetch, so a
//! request that claims to come from one is refused.

use std::collections::BTreeMap;
use std::time::Duration;

use bobbin_cluster::Broker;
use bobbin_protocol::messages::fetch_response::{
    EpochEndOffset, FetchableTopicResponse, LeaderIdAndEpoch, NodeEndpoint, PartitionData,
};
use bobbin_protocol::messages::{FetchRequest, FetchResponse};
use bobbin_protocol::{ErrorCode, LeaderEpoch, Offset, PartitionId, Records, TopicId};
use bobbin_settings::keys;
use bobbin_shard::Route;
use bobbin_shard::fetch::{self, Found, Limits, Want};

use super::fetch_session::{Entry, Session};
use super::{Lookup, by_id, by_name, route};
use crate::api::Call;

const FIRST_VERSION_WITH_STORAGE_ERRORS: i16 = 6;
const FIRST_VERSION_WITH_TOPIC_IDS: i16 = 13;
const FIRST_VERSION_WITH_LEADER_HINTS: i16 = 16;
const READ_COMMITTED: i8 = 1;

type Answer = Result<Found, ErrorCode>;

pub(super) async fn handle(call: Call, request: FetchRequest) -> FetchResponse {
    let sessions = &call.client.fetch_sessions;
    let topic_ids = call.version >= FIRST_VERSION_WITH_TOPIC_IDS;
    let mut session = match sessions.check_out(&request, topic_ids, || call.shard.env.runtime.random()) {
        Ok(session) => session,
        Err(error_code) => return FetchResponse { error_code, ..Default::default() },
    };
    let answers = read(&call, &request, &session).await;
    let responses = respond(&call, &request, &mut session, answers);
    let mut response = FetchResponse { session_id: sessions.check_in(session), responses, ..Default::default() };
    if call.version >= FIRST_VERSION_WITH_LEADER_HINTS {
        add_leader_hints(&call, &mut response);
    }
    response
}

/// Names the leader to a client that has the wrong one, which saves it a Metadata request (KIP-951).
fn add_leader_hints(call: &Call, response: &mut FetchResponse) {
    let image = call.shard.metadata.image();
    let is_misled = |data: &&mut PartitionData| {
        matches!(data.error_code, ErrorCode::NOT_LEADER_OR_FOLLOWER | ErrorCode::FENCED_LEADER_EPOCH)
    };
    let mut leaders = BTreeMap::new();
    for topic in &mut response.responses {
        for data in topic.partitions.iter_mut().filter(is_misled) {
            let id = PartitionId { topic: TopicId(topic.topic_id), index: data.partition_index };
            if let Some(partition) = image.partition(id)
                && let Some(leader) = call.brokers(&image).leader(partition)
            {
                data.current_leader = LeaderIdAndEpoch { leader_id: leader.id, leader_epoch: partition.leader_epoch.0 };
                leaders.insert(leader.id, leader);
            }
        }
    }
    let endpoint = |Broker { id, host, port, rack }| NodeEndpoint { node_id: id, host, port, rack };
    response.node_endpoints = leaders.into_values().map(endpoint).collect();
}

/// Answers each of the session's entries, in their order.
async fn read(call: &Call, request: &FetchRequest, session: &Session) -> Vec<Answer> {
    let routes = routes(call, request, session.entries());
    let want = |(entry, route): (&Entry, &Result<Route, ErrorCode>)| {
        Some(Want {
            route: route.ok()?,
            offset: Offset(entry.asked.fetch_offset),
            last_epoch: LeaderEpoch(entry.asked.last_fetched_epoch),
            max_bytes: not_negative(entry.asked.partition_max_bytes),
        })
    };
    let mut wants: Vec<_> = session.entries().iter().zip(&routes).filter_map(want).collect();
    // As in Kafka, a partition that does not exist leaves the others their wait, and any other error ends it.
    let is_unknown = |code| matches!(code, ErrorCode::UNKNOWN_TOPIC_OR_PARTITION | ErrorCode::UNKNOWN_TOPIC_ID);
    let may_wait = !wants.is_empty() && routes.iter().all(|route| route.err().is_none_or(is_unknown));
    let limits = Limits {
        max_bytes: not_negative(request.max_bytes.min(call.shard.settings.get(&keys::FETCH_MAX_BYTES))),
        min_bytes: not_negative(request.min_bytes),
        max_wait: Duration::from_millis(if may_wait { not_negative(request.max_wait_ms) as u64 } else { 0 }),
    };
    let turn = routes.iter().take(session.next_turn()).flatten().count();
    wants.rotate_left(turn);
    let mut found = fetch::read(&call.shard, &wants, limits).await;
    found.rotate_right(turn);
    let mut found = found.into_iter();
    let answer = |route: Result<Route, ErrorCode>| {
        let owner = route?.shard;
        let answer = found.next().expect("each want gets an answer").map_err(|error| error.code());
        answer.inspect(|found| call.client.traffic.tally(owner, found.size_bytes()))
    };
    routes.into_iter().map(answer).collect()
}

fn routes(call: &Call, request: &FetchRequest, entries: &[Entry]) -> Vec<Result<Route, ErrorCode>> {
    let image = call.shard.metadata.image();
    let from_replica = request.replica_id >= 0 || request.replica_state.replica_id >= 0;
    let mut routes = Vec::with_capacity(entries.len());
    for run in entries.chunk_by(|a, b| a.topic == b.topic) {
        let topic: Lookup = match call.version {
            FIRST_VERSION_WITH_TOPIC_IDS.. => by_id(&image, run[0].topic.id),
            _ => by_name(&image, &run[0].topic.name),
        };
        routes.extend(run.iter().map(|entry| {
            let route = route(&call.shard, topic, entry.asked.partition, entry.asked.current_leader_epoch.max(-1))?;
            if from_replica { Err(ErrorCode::NOT_LEADER_OR_FOLLOWER) } else { Ok(route) }
        }));
    }
    routes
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
            last_stable_offset: found.high_watermark.0,
            log_start_offset: found.log_start.0,
            diverging_epoch: found
                .diverges_at
                .map_or_else(Default::default, |(epoch, end)| EpochEndOffset { epoch: epoch.0, end_offset: end.0 }),
            aborted_transactions: (request.isolation_level == READ_COMMITTED).then(Vec::new),
            records: Some(found.records.into()),
            ..blank
        },
    }
}

fn not_negative(number: i32) -> usize {
    usize::try_from(number).unwrap_or(0)
}
