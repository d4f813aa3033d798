// Generated from Kafka's schemas by scripts/generate-messages. Do not edit.

crate::codec::message! {
    data ConsumerProtocolAssignment [0..=3];

    ConsumerProtocolAssignment {
        assigned_partitions: Vec<TopicPartition> [0..];
        user_data: Option<Bytes> [0..] null [0..];
    }

    TopicPartition {
        topic: Str [0..];
        partitions: Vec<i32> [0..];
    }
}
