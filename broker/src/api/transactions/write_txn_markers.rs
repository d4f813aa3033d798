//! WriteTxnMarkers, versions 1 and 2: how an operator aborts a hanging transaction (KIP-664).
//!
//! Our coordinators send their markers over channels of their own. Unlike Kafka, the answer follows the request's order,
//! and does not merge two markers of one producer.

use bobbin_cluster::Operation;
use bobbin_protocol::ErrorCode;
use bobbin_protocol::batch::{Marker, ProducerRef};
use bobbin_protocol::messages::write_txn_markers_request::WritableTxnMarker;
use bobbin_protocol::messages::write_txn_markers_response::{
    WritableTxnMarkerPartitionResult, WritableTxnMarkerResult, WritableTxnMarkerTopicResult,
};
use bobbin_protocol::messages::{WriteTxnMarkersRequest, WriteTxnMarkersResponse};
use bobbin_shard::{Route, transactions};
use futures_util::{StreamExt, stream};

use crate::api::Call;

/// Enough to share journal writes, and few enough that one request cannot fill the shards' mailboxes.
const MARKERS_IN_FLIGHT: usize = 256;

pub(super) async fn handle(call: Call, request: WriteTxnMarkersRequest) -> WriteTxnMarkersResponse {
    if !call.may_everywhere(Operation::Alter)
        && let Err(refusal) = call.require_on_cluster(Operation::ClusterAction)
    {
        let markers = request.markers.iter().map(|marker| result(marker, &mut std::iter::repeat(refusal.code)));
        return WriteTxnMarkersResponse { markers: markers.collect() };
    }
    let targets = request.markers.iter().flat_map(|marker| {
        let topics = marker.topics.iter();
        topics.flat_map(move |topic| topic.partition_indexes.iter().map(move |&index| (marker, &topic.name, index)))
    });
    let writes = stream::iter(targets).map(|(marker, name, index)| write(&call, marker, name, index));
    let outcomes: Vec<_> = writes.buffered(MARKERS_IN_FLIGHT).collect().await;
    let mut codes = outcomes.into_iter().map(|outcome| outcome.err().unwrap_or(ErrorCode::NONE));
    WriteTxnMarkersResponse { markers: request.markers.iter().map(|marker| result(marker, &mut codes)).collect() }
}

async fn write(call: &Call, asked: &WritableTxnMarker, name: &str, index: i32) -> Result<(), ErrorCode> {
    let route = match call.shard.metadata.image().topic(name) {
        Some(topic) => Route::to_leader(topic, index, call.shard.node)?,
        None => return Err(ErrorCode::UNKNOWN_TOPIC_OR_PARTITION),
    };
    if asked.producer_id < 0 || asked.producer_epoch < 0 {
        return Err(ErrorCode::INVALID_REQUEST);
    }
    let marker = Marker {
        producer: ProducerRef { id: asked.producer_id, epoch: asked.producer_epoch },
        coordinator_epoch: asked.coordinator_epoch,
        is_commit: asked.transaction_result,
    };
    transactions::write_marker(&call.shard, route, marker, asked.transaction_version >= 2).await
}

/// Takes one of `codes` for each of the marker's partitions.
fn result(marker: &WritableTxnMarker, codes: &mut impl Iterator<Item = ErrorCode>) -> WritableTxnMarkerResult {
    let topics = marker.topics.iter().map(|topic| {
        let partitions = topic.partition_indexes.iter().zip(&mut *codes);
        let partitions = partitions
            .map(|(&partition_index, error_code)| WritableTxnMarkerPartitionResult { partition_index, error_code });
        WritableTxnMarkerTopicResult { name: topic.name.clone(), partitions: partitions.collect() }
    });
    WritableTxnMarkerResult { producer_id: marker.producer_id, topics: topics.collect() }
}
