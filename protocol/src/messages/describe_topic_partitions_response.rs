// Generated from Kafka's schemas by scripts/generate-messages. Do not edit.

crate::codec::message! {
    response DescribeTopicPartitionsResponse [0..=0] flexible [0..];

    DescribeTopicPartitionsResponse {
        throttle_time_ms: i32 [0..];
        topics: Vec<DescribeTopicPartitionsResponseTopic> [0..];
        next_cursor: Option<Cursor> [0..] null [0..];
    }

    DescribeTopicPartitionsResponseTopic {
        error_code: ErrorCode [0..];
        name: Option<Str> [0..] null [0..] = Some(Str::default());
        topic_id: Uuid [0..];
        is_internal: bool [0..];
        partitions: Vec<DescribeTopicPartitionsResponsePartition> [0..];
        topic_authorized_operations: i32 [0..] = -2147483648;
    }

    DescribeTopicPartitionsResponsePartition {
        error_code: ErrorCode [0..];
        partition_index: i32 [0..];
        leader_id: i32 [0..];
        leader_epoch: i32 [0..] = -1;
        replica_nodes: Vec<i32> [0..];
        isr_nodes: Vec<i32> [0..];
        eligible_leader_replicas: Option<Vec<i32>> [0..] null [0..];
        last_known_elr: Option<Vec<i32>> [0..] null [0..];
        offline_replicas: Vec<i32> [0..];
    }

    Cursor {
        topic_name: Str [0..];
        partition_index: i32 [0..];
    }
}
