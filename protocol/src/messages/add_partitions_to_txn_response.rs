// Generated from Kafka's schemas by scripts/generate-messages. Do not edit.

crate::codec::message! {
    response AddPartitionsToTxnResponse [0..=5] flexible [3..];

    AddPartitionsToTxnResponse {
        throttle_time_ms: i32 [0..];
        error_code: ErrorCode [4..];
        results_by_transaction: Vec<AddPartitionsToTxnResult> [4..];
        results_by_topic_v3_and_below: Vec<AddPartitionsToTxnTopicResult> [0..=3];
    }

    AddPartitionsToTxnResult {
        transactional_id: Str [4..];
        topic_results: Vec<AddPartitionsToTxnTopicResult> [4..];
    }

    AddPartitionsToTxnTopicResult {
        name: Str [0..];
        results_by_partition: Vec<AddPartitionsToTxnPartitionResult> [0..];
    }

    AddPartitionsToTxnPartitionResult {
        partition_index: i32 [0..];
        partition_error_code: ErrorCode [0..];
    }
}
