// Generated from Kafka's schemas by scripts/generate-messages. Do not edit.

crate::codec::message! {
    data ConsumerGroupCurrentMemberAssignmentValue [0..=0] flexible [0..] record 8;

    ConsumerGroupCurrentMemberAssignmentValue {
        member_epoch: i32 [0..];
        previous_member_epoch: i32 [0..];
        state: i8 [0..];
        assigned_partitions: Vec<TopicPartitions> [0..];
        partitions_pending_revocation: Vec<TopicPartitions> [0..];
    }

    TopicPartitions {
        topic_id: Uuid [0..];
        partitions: Vec<i32> [0..];
        assignment_epochs: Option<Vec<i32>> [0..] null [0..] tag 0 = Some(Vec::new());
    }
}
