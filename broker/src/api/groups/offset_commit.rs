//! OffsetCommit, versions 2-10.
//!
//! Unlike Kafka, a commit too large for one batch is split over several rather than refused. A crash before its answer
//! may then keep some of its partitions and not others.

use bobbin_protocol::messages::{OffsetCommitRequest, OffsetCommitResponse};
use bobbin_shard::groups;

use crate::api::Call;

pub(super) async fn handle(call: Call, request: OffsetCommitRequest) -> OffsetCommitResponse {
    groups::commit_offsets(&call.shard, request, call.version).await
}
