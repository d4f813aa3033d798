// Generated from Kafka's schemas by scripts/generate-messages. Do not edit.

crate::codec::message! {
    response TxnOffsetCommitResponse [0..=6] flexible [3..];

    TxnOffsetCommitResponse {
        throttle_time_ms: i32 [0..];
        topics: Vec<TxnOffsetCommitResponseTopic> [0..];
    }

    TxnOffsetCommitResponseTopic {
        name: Str [0..=5];
        topic_id: Uuid [6..];
        partitions: Vec<TxnOffsetCommitResponsePartition> [0..];
    }

    TxnOffsetCommitResponsePartition {
        partition_index: i32 [0..];
        error_code: ErrorCode [0..];
    }
}
