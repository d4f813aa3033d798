// Generated from Kafka's schemas by scripts/generate-messages. Do not edit.

crate::codec::message! {
    data OffsetCommitKey [0..=0] record 1;

    OffsetCommitKey {
        group: Str [0..=0];
        topic: Str [0..=0];
        partition: i32 [0..=0];
    }
}
