//! EndTxn, versions 0 to 5.
//!
//! The answer comes once the outcome is durable. The markers follow it.

use bobbin_coordinator::transactions::Request;
use bobbin_protocol::batch::ProducerRef;
use bobbin_protocol::messages::{EndTxnRequest, EndTxnResponse};

use super::{admit_producer, outcome, submit};
use crate::api::Call;

const FIRST_VERSION_WITH_PRODUCER_FENCED: i16 = 2;
/// From this version every transaction ends with a new epoch (KIP-890).
const FIRST_VERSION_OF_PROTOCOL_2: i16 = 5;

pub(super) async fn handle(call: Call, request: EndTxnRequest) -> EndTxnResponse {
    if let Err(error_code) = admit_producer(&call, &request.transactional_id) {
        return EndTxnResponse { error_code, ..Default::default() };
    }
    let end = Request::End {
        producer: ProducerRef { id: request.producer_id, epoch: request.producer_epoch },
        is_commit: request.committed,
        is_v2: call.version >= FIRST_VERSION_OF_PROTOCOL_2,
    };
    let answer = submit(&call, request.transactional_id, end, FIRST_VERSION_WITH_PRODUCER_FENCED).await;
    let (error_code, next) = outcome(answer);
    EndTxnResponse { error_code, producer_id: next.id, producer_epoch: next.epoch, ..Default::default() }
}
