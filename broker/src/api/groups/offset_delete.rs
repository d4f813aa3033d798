//! OffsetDelete, version 0 (KIP-496).
//!
//! Unlike Kafka, a topic that is named twice is always answered twice. Kafka merges the two if any partition in the
//! request does not exist.

use bobbin_protocol::messages::{OffsetDeleteRequest, OffsetDeleteResponse};
use bobbin_shard::groups;

use super::require_name;
use crate::api::Call;

pub(super) async fn handle(call: Call, request: OffsetDeleteRequest) -> OffsetDeleteResponse {
    let outcome = async {
        require_name(&request.group_id)?;
        groups::delete_offsets(&call.shard, request).await
    };
    match outcome.await {
        Ok(topics) => OffsetDeleteResponse { topics, ..Default::default() },
        Err(error_code) => OffsetDeleteResponse { error_code, ..Default::default() },
    }
}
