// Generated from Kafka's schemas by scripts/generate-messages. Do not edit.

crate::codec::message! {
    data ConsumerGroupTargetAssignmentMetadataValue [0..=0] flexible [0..] record 6;

    ConsumerGroupTargetAssignmentMetadataValue {
        assignment_epoch: i32 [0..];
        assignment_timestamp: i64 [0..] tag 0;
    }
}
