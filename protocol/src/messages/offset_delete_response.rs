// Generated from Kafka's schemas by scripts/generate-messages. Do not edit.

crate::codec::message! {
    response OffsetDeleteResponse [0..=0];

    OffsetDeleteResponse {
        error_code: ErrorCode [0..];
        throttle_time_ms: i32 [0..];
        topics: Vec<OffsetDeleteResponseTopic> [0..];
    }

    OffsetDeleteResponseTopic {
        name: Str [0..];
        partitions: Vec<OffsetDeleteResponsePartition> [0..];
    }

    OffsetDeleteResponsePartition {
        partition_index: i32 [0..];
        error_code: ErrorCode [0..];
    }
}
