// Generated from Kafka's schemas by scripts/generate-messages. Do not edit.

crate::codec::message! {
    data ConsumerGroupMetadataKey [0..=0] record 3;

    ConsumerGroupMetadataKey {
        group_id: Str [0..=0];
    }
}
