//! AddOffsetsToTxn, versions 0 to 4: adds a group's partition of `__consumer_offsets` to a transaction.
//!
//! Unlike Kafka, it creates that topic if nothing has yet, so that a transaction names only partitions that exist.

use bobbin_cluster::OFFSETS_TOPIC;
use bobbin_coordinator::partition_of;
use bobbin_coordinator::transactions::Request;
use bobbin_protocol::ErrorCode;
use bobbin_protocol::batch::ProducerRef;
use bobbin_protocol::messages::{AddOffsetsToTxnRequest, AddOffsetsToTxnResponse};

use super::{admit_offsets, outcome, submit};
use crate::api::Call;
use crate::api::controller::ensure_internal_topic;

const FIRST_VERSION_WITH_PRODUCER_FENCED: i16 = 2;

pub(super) async fn handle(call: Call, request: AddOffsetsToTxnRequest) -> AddOffsetsToTxnResponse {
    if let Err(error_code) = admit_offsets(&call, &request.transactional_id, &request.group_id) {
        return AddOffsetsToTxnResponse { error_code, ..Default::default() };
    }
    let Some(index) = partition_of_group(&call, &request.group_id).await else {
        return AddOffsetsToTxnResponse { error_code: ErrorCode::COORDINATOR_NOT_AVAILABLE, ..Default::default() };
    };
    let producer = ProducerRef { id: request.producer_id, epoch: request.producer_epoch };
    let add = Request::Add { producer, partitions: vec![(OFFSETS_TOPIC.into(), index)], is_v2: false };
    let (error_code, _) =
        outcome(submit(&call, request.transactional_id, add, FIRST_VERSION_WITH_PRODUCER_FENCED).await);
    AddOffsetsToTxnResponse { error_code, ..Default::default() }
}

async fn partition_of_group(call: &Call, group: &str) -> Option<i32> {
    ensure_internal_topic(call, OFFSETS_TOPIC).await.ok()?;
    partition_of(group, call.shard.metadata.image().group_partition_count())?.try_into().ok()
}
