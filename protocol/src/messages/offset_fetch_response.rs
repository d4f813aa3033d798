// Generated from Kafka's schemas by scripts/generate-messages. Do not edit.

crate::codec::message! {
    response OffsetFetchResponse [1..=10] flexible [6..];

    OffsetFetchResponse {
        throttle_time_ms: i32 [3..];
        topics: Vec<OffsetFetchResponseTopic> [0..=7];
        error_code: ErrorCode [2..=7];
        groups: Vec<OffsetFetchResponseGroup> [8..];
    }

    OffsetFetchResponseTopic {
        name: Str [0..=7];
        partitions: Vec<OffsetFetchResponsePartition> [0..=7];
    }

    OffsetFetchResponsePartition {
        partition_index: i32 [0..=7];
        committed_offset: i64 [0..=7];
        committed_leader_epoch: i32 [5..=7] = -1;
        metadata: Option<Str> [0..=7] null [0..=7] = Some(Str::default());
        error_code: ErrorCode [0..=7];
    }

    OffsetFetchResponseGroup {
        group_id: Str [8..];
        topics: Vec<OffsetFetchResponseTopics> [8..];
        error_code: ErrorCode [8..];
    }

    OffsetFetchResponseTopics {
        name: Str [8..=9];
        topic_id: Uuid [10..];
        partitions: Vec<OffsetFetchResponsePartitions> [8..];
    }

    OffsetFetchResponsePartitions {
        partition_index: i32 [8..];
        committed_offset: i64 [8..];
        committed_leader_epoch: i32 [8..] = -1;
        metadata: Option<Str> [8..] null [8..] = Some(Str::default());
        error_code: ErrorCode [8..];
    }
}
