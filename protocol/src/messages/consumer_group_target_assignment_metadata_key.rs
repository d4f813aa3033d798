// Generated from Kafka's schemas by scripts/generate-messages. Do not edit.

crate::codec::message! {
    data ConsumerGroupTargetAssignmentMetadataKey [0..=0] record 6;

    ConsumerGroupTargetAssignmentMetadataKey {
        group_id: Str [0..=0];
    }
}
