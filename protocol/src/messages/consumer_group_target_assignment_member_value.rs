// Generated from Kafka's schemas by scripts/generate-messages. Do not edit.

crate::codec::message! {
    data ConsumerGroupTargetAssignmentMemberValue [0..=0] flexible [0..] record 7;

    ConsumerGroupTargetAssignmentMemberValue {
        topic_partitions: Vec<TopicPartition> [0..];
    }

    TopicPartition {
        topic_id: Uuid [0..];
        partitions: Vec<i32> [0..];
    }
}
