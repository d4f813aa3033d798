// Generated from Kafka's schemas by scripts/generate-messages. Do not edit.

crate::codec::message! {
    request ConsumerGroupHeartbeatRequest [0..=1] flexible [0..] key CONSUMER_GROUP_HEARTBEAT response ConsumerGroupHeartbeatResponse;

    ConsumerGroupHeartbeatRequest {
        group_id: Str [0..];
        member_id: Str [0..];
        member_epoch: i32 [0..];
        instance_id: Option<Str> [0..] null [0..];
        rack_id: Option<Str> [0..] null [0..];
        rebalance_timeout_ms: i32 [0..] = -1;
        subscribed_topic_names: Option<Vec<Str>> [0..] null [0..];
        subscribed_topic_regex: Option<Str> [1..] null [1..];
        server_assignor: Option<Str> [0..] null [0..];
        topic_partitions: Option<Vec<TopicPartitions>> [0..] null [0..];
    }

    TopicPartitions {
        topic_id: Uuid [0..];
        partitions: Vec<i32> [0..];
    }
}
