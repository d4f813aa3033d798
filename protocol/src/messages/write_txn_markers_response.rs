// Generated from Kafka's schemas by scripts/generate-messages. Do not edit.

crate::codec::message! {
    response WriteTxnMarkersResponse [1..=2] flexible [1..];

    WriteTxnMarkersResponse {
        markers: Vec<WritableTxnMarkerResult> [0..];
    }

    WritableTxnMarkerResult {
        producer_id: i64 [0..];
        topics: Vec<WritableTxnMarkerTopicResult> [0..];
    }

    WritableTxnMarkerTopicResult {
        name: Str [0..];
        partitions: Vec<WritableTxnMarkerPartitionResult> [0..];
    }

    WritableTxnMarkerPartitionResult {
        partition_index: i32 [0..];
        error_code: ErrorCode [0..];
    }
}
