// Generated from Kafka's schemas by scripts/generate-messages. Do not edit.

crate::codec::message! {
    response OffsetCommitResponse [2..=10] flexible [8..];

    OffsetCommitResponse {
        throttle_time_ms: i32 [3..];
        topics: Vec<OffsetCommitResponseTopic> [0..];
    }

    OffsetCommitResponseTopic {
        name: Str [0..=9];
        topic_id: Uuid [10..];
        partitions: Vec<OffsetCommitResponsePartition> [0..];
    }

    OffsetCommitResponsePartition {
        partition_index: i32 [0..];
        error_code: ErrorCode [0..];
    }
}
