//! Produce, versions 3 to 13.
//!
//! Unlike Kafka, a produce starts as soon as it is read, without waiting for the one before it to reach the disk.
//! Partitions are answered in the request's order.

use bobbin_cluster::{Broker, Image, Operation, ResourceType};
use bobbin_protocol::batch::BatchHeader;
use bobbin_protocol::messages::produce_request::{PartitionProduceData, TopicProduceData};
use bobbin_protocol::messages::produce_response::{
    BatchIndexAndErrorMessage, LeaderIdAndEpoch, NodeEndpoint, PartitionProduceResponse, TopicProduceResponse,
};
use bobbin_protocol::messages::{ProduceRequest, ProduceResponse};
use bobbin_protocol::{DecodeError, ErrorCode, Message, Reader, Request, Str, Uuid};
use bobbin_shard::produce::{self, Batch, Few, Receipt, Terms};
use bobbin_shard::{PartitionError, Route};

use super::hints::Hints;
use super::{Lookup, permitted, permitted_by_id};
use crate::api::{Answering, Api, Call, Refusal, ReplyTo, needs, timeout};
use crate::metrics::Waits;

pub(super) const API: Api = Api {
    key: ProduceRequest::KEY,
    versions: ProduceRequest::VERSIONS,
    needs: needs![Write on Topic, Write on TransactionalId],
    start,
};

const FIRST_VERSION_WITH_LEADER_HINTS: i16 = 10;
const FIRST_VERSION_WITH_TOPIC_IDS: i16 = 13;
const ALL_IN_SYNC: i16 = -1;

fn start(call: Call, body: &mut Reader, reply_to: ReplyTo) -> Result<Answering, DecodeError> {
    let request = ProduceRequest::decode(body, call.version)?;
    let wants_reply = request.acks != 0;
    let mut batches = Few::new();
    let responses = match call.has_authorizer() && !may_transact(&call, &request) {
        true => request.topic_data.into_iter().map(outside_transaction).collect(),
        false => request.topic_data.into_iter().map(|topic| plan(&call, request.acks, topic, &mut batches)).collect(),
    };
    let mut response = ProduceResponse { responses, ..Default::default() };
    let terms = Terms {
        version: call.version,
        wait_for_all: request.acks == ALL_IN_SYNC,
        timeout: timeout(request.timeout_ms),
    };
    // A copy, since the request's would keep the whole frame alive.
    let transactional_id = request.transactional_id.as_deref().map(Str::copy_from);
    // With acks=0 too, so that a later request on this connection sees the records.
    let receipts = produce::start(&call.shard, batches, terms, transactional_id);
    let handed_on_at = call.shard.env.runtime.now();
    Ok(Box::pin(async move {
        let receipts = receipts.await;
        let written_at = receipts.iter().filter_map(|receipt| receipt.written_at).max();
        call.client.waits.set(Waits::Produce { handed_on_at, written_at });
        let routed = partitions(&mut response).filter(|partition| !partition.error_code.is_error());
        routed.zip(receipts).for_each(|(partition, receipt)| fill(partition, receipt));
        if wants_reply {
            if call.version >= FIRST_VERSION_WITH_LEADER_HINTS && partitions(&mut response).any(|it| is_misled(it)) {
                add_leader_hints(&call, &mut response);
            }
            reply_to.write::<ProduceRequest>(&mut response);
        } else if partitions(&mut response).any(|partition| partition.error_code.is_error()) {
            return Err(Refusal::UnansweredFailure);
        }
        Ok(())
    }))
}

/// As in Kafka, a transactional id needs a right only if a batch is transactional.
fn may_transact(call: &Call, request: &ProduceRequest) -> bool {
    let is_transactional = |partition: &PartitionProduceData| {
        let records = partition.records.clone().unwrap_or_default().into_bytes();
        BatchHeader::parse(&records).is_ok_and(|header| header.is_transactional())
    };
    let is_own = |id: &str| call.may(Operation::Write, ResourceType::TransactionalId, id);
    !request.topic_data.iter().flat_map(|topic| &topic.partition_data).any(is_transactional)
        || request.transactional_id.as_deref().is_some_and(is_own)
}

#[cold]
fn outside_transaction(data: TopicProduceData) -> TopicProduceResponse {
    let partitions = data.partition_data.iter().map(|partition| PartitionProduceResponse {
        index: partition.index,
        error_code: ErrorCode::TRANSACTIONAL_ID_AUTHORIZATION_FAILED,
        base_offset: -1,
        ..Default::default()
    });
    TopicProduceResponse { partition_responses: partitions.collect(), name: data.name, topic_id: data.topic_id }
}

/// Adds the topic's batches to `batches`, and gives its reply with those partitions still blank.
fn plan(call: &Call, acks: i16, data: TopicProduceData, batches: &mut Few<Batch>) -> TopicProduceResponse {
    let image = call.shard.metadata.image();
    let topic = look_up(call, &image, &data.name, data.topic_id);
    let mut partition_responses = Vec::with_capacity(data.partition_data.len());
    for partition in data.partition_data {
        let mut error_code = ErrorCode::NONE;
        match route(call, acks, topic, partition.index) {
            Ok(route) => {
                let records = partition.records.unwrap_or_default().into_bytes();
                call.client.traffic.tally(route.shard, records.len());
                batches.push(Batch { route, records });
            }
            Err(code) => error_code = code,
        }
        let index = partition.index;
        partition_responses.push(PartitionProduceResponse { index, error_code, base_offset: -1, ..Default::default() });
    }
    // The request's copy of the name would keep the whole frame alive until the disk write ends.
    let name = topic.map_or(data.name, |topic| topic.name.clone());
    TopicProduceResponse { name, topic_id: data.topic_id, partition_responses }
}

fn look_up<'a>(call: &Call, image: &'a Image, name: &str, id: Uuid) -> Lookup<'a> {
    match call.version {
        FIRST_VERSION_WITH_TOPIC_IDS.. => permitted_by_id(call, Operation::Write, image, id),
        _ => permitted(call, Operation::Write, image, name),
    }
}

fn route(call: &Call, acks: i16, topic: Lookup, index: i32) -> Result<Route, ErrorCode> {
    topic?.partition(index).ok_or(ErrorCode::UNKNOWN_TOPIC_OR_PARTITION)?;
    if !(-1..=1).contains(&acks) {
        return Err(ErrorCode::INVALID_REQUIRED_ACKS);
    }
    if topic?.is_internal() {
        return Err(ErrorCode::INVALID_TOPIC_EXCEPTION);
    }
    Route::to_leader(topic?, index, call.shard.node)
}

fn is_misled(partition: &PartitionProduceResponse) -> bool {
    partition.error_code == ErrorCode::NOT_LEADER_OR_FOLLOWER
}

fn add_leader_hints(call: &Call, response: &mut ProduceResponse) {
    let image = call.shard.partitions.image();
    let mut hints = Hints::new(call.brokers(&image));
    for answer in response.responses.iter_mut().filter(|answer| answer.partition_responses.iter().any(is_misled)) {
        let topic = look_up(call, &image, &answer.name, answer.topic_id);
        for partition in answer.partition_responses.iter_mut().filter(|it| is_misled(it)) {
            if let Some((leader_id, leader_epoch)) = hints.leader(topic, partition.index) {
                partition.current_leader = LeaderIdAndEpoch { leader_id, leader_epoch };
            }
        }
    }
    let endpoint = |Broker { id, host, port, rack }| NodeEndpoint { node_id: id, host, port, rack };
    response.node_endpoints = hints.named().map(endpoint).collect();
}

fn partitions(response: &mut ProduceResponse) -> impl Iterator<Item = &mut PartitionProduceResponse> {
    response.responses.iter_mut().flat_map(|topic| &mut topic.partition_responses)
}

fn fill(response: &mut PartitionProduceResponse, receipt: Receipt) {
    response.log_start_offset = receipt.log_start.map_or(-1, |offset| offset.0);
    match receipt.stored {
        Ok(stored) => {
            response.base_offset = stored.base_offset.0;
            response.log_append_time_ms = stored.log_append_time.unwrap_or(-1);
        }
        Err(PartitionError::Rejected(rejection)) => {
            let record_error = |(batch_index, message): (i32, String)| BatchIndexAndErrorMessage {
                batch_index,
                batch_index_error_message: Some(message.into()),
            };
            response.error_code = rejection.code;
            response.error_message = rejection.message.map(Str::from);
            response.record_errors = rejection.record_errors.into_iter().map(record_error).collect();
        }
        Err(PartitionError::Transaction(code, message)) => {
            (response.error_code, response.error_message) = (code, message)
        }
        Err(error) => response.error_code = error.code(),
    }
}
