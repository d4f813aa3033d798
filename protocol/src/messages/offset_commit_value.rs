// Generated from Kafka's schemas by scripts/generate-messages. Do not edit.

crate::codec::message! {
    data OffsetCommitValue [0..=4] flexible [4..] record 1;

    OffsetCommitValue {
        offset: i64 [0..];
        leader_epoch: i32 [3..] = -1;
        metadata: Str [0..];
        commit_timestamp: i64 [0..];
        expire_timestamp: i64 [1..=1] = -1;
        topic_id: Uuid [4..] tag 0;
    }
}
