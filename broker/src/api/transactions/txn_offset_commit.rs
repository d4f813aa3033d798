//! TxnOffsetCommit, versions 0 to 6: offsets that count once their transaction commits.
//!
//! From version 5 the request also adds the group's partition to the transaction (KIP-890).

use bobbin_protocol::ErrorCode;
use bobbin_protocol::messages::{TxnOffsetCommitRequest, TxnOffsetCommitResponse};
use bobbin_shard::groups;

use crate::api::Call;

/// Java producers before 2.0 take COORDINATOR_LOAD_IN_PROGRESS for a fatal error here.
const FIRST_VERSION_WITH_LOAD_IN_PROGRESS: i16 = 2;

pub(super) async fn handle(call: Call, request: TxnOffsetCommitRequest) -> TxnOffsetCommitResponse {
    let mut response = groups::commit_in_transaction(&call.shard, request, call.version).await;
    if call.version < FIRST_VERSION_WITH_LOAD_IN_PROGRESS {
        let partitions = response.topics.iter_mut().flat_map(|topic| &mut topic.partitions);
        for partition in partitions.filter(|it| it.error_code == ErrorCode::COORDINATOR_LOAD_IN_PROGRESS) {
            partition.error_code = ErrorCode::COORDINATOR_NOT_AVAILABLE;
        }
    }
    response
}
