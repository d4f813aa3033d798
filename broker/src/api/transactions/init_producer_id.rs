//! InitProducerId, versions 0 to 5.

use bobbin_cluster::{Operation, ResourceType};
use bobbin_coordinator::transactions::{Answer, Request};
use bobbin_protocol::ErrorCode;
use bobbin_protocol::batch::ProducerRef;
use bobbin_protocol::messages::{InitProducerIdRequest, InitProducerIdResponse};
use bobbin_shard::controller;

use super::{NO_PRODUCER, admit_producer, outcome, submit};
use crate::api::Call;

const FIRST_VERSION_WITH_PRODUCER_FENCED: i16 = 4;

pub(super) async fn handle(call: Call, request: InitProducerIdRequest) -> InitProducerIdResponse {
    let (error_code, producer) = outcome(allocate(&call, request).await);
    InitProducerIdResponse {
        error_code,
        producer_id: producer.id,
        producer_epoch: producer.epoch,
        ..Default::default()
    }
}

fn authorize(call: &Call, transactional_id: Option<&str>) -> Result<(), ErrorCode> {
    match transactional_id {
        Some(id) => admit_producer(call, id),
        // KIP-679: whoever may write to some topic may do so idempotently.
        None if call.may_somewhere(Operation::Write, ResourceType::Topic) => Ok(()),
        None => call.require_on_cluster(Operation::IdempotentWrite).map_err(|refusal| refusal.code),
    }
}

async fn allocate(call: &Call, request: InitProducerIdRequest) -> Answer {
    if let Err(code) = authorize(call, request.transactional_id.as_deref()) {
        return Answer::Refused(code);
    }
    let current = ProducerRef { id: request.producer_id, epoch: request.producer_epoch };
    if (current.id == NO_PRODUCER.id) != (current.epoch == NO_PRODUCER.epoch) {
        return Answer::Refused(ErrorCode::INVALID_REQUEST);
    }
    if let Some(id) = request.transactional_id {
        let current = (current != NO_PRODUCER).then_some(current);
        let init = Request::Init { timeout_ms: request.transaction_timeout_ms, current };
        return submit(call, id, init, FIRST_VERSION_WITH_PRODUCER_FENCED).await;
    }
    // A producer that names its present id gets a new one all the same, since nothing ties it to the old.
    match controller::next_producer_id(&call.shard).await {
        Ok(id) => Answer::Producer(ProducerRef { id, epoch: 0 }),
        // Every client retries on this code, and the broker's log has the cause.
        Err(_) => Answer::Refused(ErrorCode::COORDINATOR_NOT_AVAILABLE),
    }
}
