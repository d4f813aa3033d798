// Generated from Kafka's schemas by scripts/generate-messages. Do not edit.

crate::codec::message! {
    response ListOffsetsResponse [1..=11] flexible [6..];

    ListOffsetsResponse {
        throttle_time_ms: i32 [2..];
        topics: Vec<ListOffsetsTopicResponse> [0..];
    }

    ListOffsetsTopicResponse {
        name: Str [0..];
        partitions: Vec<ListOffsetsPartitionResponse> [0..];
    }

    ListOffsetsPartitionResponse {
        partition_index: i32 [0..];
        error_code: ErrorCode [0..];
        timestamp: i64 [1..] = -1;
        offset: i64 [1..] = -1;
        leader_epoch: i32 [4..] = -1;
    }
}
