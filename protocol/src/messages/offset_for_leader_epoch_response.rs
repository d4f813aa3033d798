// Generated from Kafka's schemas by scripts/generate-messages. Do not edit.

crate::codec::message! {
    response OffsetForLeaderEpochResponse [2..=4] flexible [4..];

    OffsetForLeaderEpochResponse {
        throttle_time_ms: i32 [2..];
        topics: Vec<OffsetForLeaderTopicResult> [0..];
    }

    OffsetForLeaderTopicResult {
        topic: Str [0..];
        partitions: Vec<EpochEndOffset> [0..];
    }

    EpochEndOffset {
        error_code: ErrorCode [0..];
        partition: i32 [0..];
        leader_epoch: i32 [1..] = -1;
        end_offset: i64 [0..] = -1;
    }
}
