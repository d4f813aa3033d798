// Generated from Kafka's schemas by scripts/generate-messages. Do not edit.

crate::codec::message! {
    response ConsumerGroupHeartbeatResponse [0..=1] flexible [0..];

    ConsumerGroupHeartbeatResponse {
        throttle_time_ms: i32 [0..];
        error_code: ErrorCode [0..];
        error_message: Option<Str> [0..] null [0..];
        member_id: Option<Str> [0..] null [0..];
        member_epoch: i32 [0..];
        heartbeat_interval_ms: i32 [0..];
        assignment: Option<Assignment> [0..] null [0..];
    }

    Assignment {
        topic_partitions: Vec<TopicPartitions> [0..];
    }

    TopicPartitions {
        topic_id: Uuid [0..];
        partitions: Vec<i32> [0..];
    }
}
