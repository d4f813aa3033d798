// Generated from Kafka's schemas by scripts/generate-messages. Do not edit.

crate::codec::message! {
    data ConsumerGroupMetadataValue [0..=0] flexible [0..] record 3;

    ConsumerGroupMetadataValue {
        epoch: i32 [0..];
        metadata_hash: i64 [0..] tag 0;
    }
}
