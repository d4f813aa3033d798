//! InitProducerId, versions 0 to 5.
//!
//! Unlike Kafka, a transactional id gets UNSUPPORTED_VERSION, as it does from FindCoordinator: there are no
//! transactions here.

use bobbin_protocol::ErrorCode;
use bobbin_protocol::messages::{InitProducerIdRequest, InitProducerIdResponse};
use bobbin_shard::controller;

use crate::api::Call;

const NO_ID: i64 = -1;
const NO_EPOCH: i16 = -1;

pub(super) async fn handle(call: Call, request: InitProducerIdRequest) -> InitProducerIdResponse {
    let (error_code, producer_id, producer_epoch) = match allocate(&call, request).await {
        Ok(id) => (ErrorCode::NONE, id, 0),
        Err(code) => (code, NO_ID, NO_EPOCH),
    };
    InitProducerIdResponse { error_code, producer_id, producer_epoch, ..InitProducerIdResponse::default() }
}

/// A producer that names its present id gets a new one all the same, since nothing ties it to the old.
async fn allocate(call: &Call, request: InitProducerIdRequest) -> Result<i64, ErrorCode> {
    if (request.producer_id == NO_ID) != (request.producer_epoch == NO_EPOCH) {
        return Err(ErrorCode::INVALID_REQUEST);
    }
    match request.transactional_id.as_deref() {
        // Every client retries on this code, and the broker's log has the cause.
        None => controller::next_producer_id(&call.shard).await.map_err(|_| ErrorCode::COORDINATOR_NOT_AVAILABLE),
        Some("") => Err(ErrorCode::INVALID_REQUEST),
        Some(_) => Err(ErrorCode::UNSUPPORTED_VERSION),
    }
}
