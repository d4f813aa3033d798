// Generated from Kafka's schemas by scripts/generate-messages. Do not edit.

crate::codec::message! {
    data ConsumerProtocolSubscription [0..=3];

    ConsumerProtocolSubscription {
        topics: Vec<Str> [0..];
        user_data: Option<Bytes> [0..] null [0..];
        owned_partitions: Vec<TopicPartition> [1..];
        generation_id: i32 [2..] = -1;
        rack_id: Option<Str> [3..] null [3..];
    }

    TopicPartition {
        topic: Str [1..];
        partitions: Vec<i32> [1..];
    }
}
