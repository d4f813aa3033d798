// Generated from Kafka's schemas by scripts/generate-messages. Do not edit.

crate::codec::message! {
    response DeleteRecordsResponse [0..=2] flexible [2..];

    DeleteRecordsResponse {
        throttle_time_ms: i32 [0..];
        topics: Vec<DeleteRecordsTopicResult> [0..];
    }

    DeleteRecordsTopicResult {
        name: Str [0..];
        partitions: Vec<DeleteRecordsPartitionResult> [0..];
    }

    DeleteRecordsPartitionResult {
        partition_index: i32 [0..];
        low_watermark: i64 [0..];
        error_code: ErrorCode [0..];
    }
}
