// Generated from Kafka's schemas by scripts/generate-messages. Do not edit.

crate::codec::message! {
    data ConsumerGroupMemberMetadataKey [0..=0] record 5;

    ConsumerGroupMemberMetadataKey {
        group_id: Str [0..=0];
        member_id: Str [0..=0];
    }
}
