// Generated from Kafka's schemas by scripts/generate-messages. Do not edit.

crate::codec::message! {
    data GroupMetadataKey [0..=0] record 2;

    GroupMetadataKey {
        group: Str [0..=0];
    }
}
