// Generated from Kafka's schemas by scripts/generate-messages. Do not edit.

crate::codec::message! {
    request TxnOffsetCommitRequest [0..=6] flexible [3..] key TXN_OFFSET_COMMIT response TxnOffsetCommitResponse;

    TxnOffsetCommitRequest {
        transactional_id: Str [0..];
        group_id: Str [0..];
        producer_id: i64 [0..];
        producer_epoch: i16 [0..];
        generation_id_or_member_epoch: i32 [3..] = -1;
        member_id: Str [3..];
        group_instance_id: Option<Str> [3..] null [3..];
        topics: Vec<TxnOffsetCommitRequestTopic> [0..];
    }

    TxnOffsetCommitRequestTopic {
        name: Str [0..=5];
        topic_id: Uuid [6..];
        partitions: Vec<TxnOffsetCommitRequestPartition> [0..];
    }

    TxnOffsetCommitRequestPartition {
        partition_index: i32 [0..];
        committed_offset: i64 [0..];
        committed_leader_epoch: i32 [2..] = -1;
        committed_metadata: Option<Str> [0..] null [0..] = Some(Str::default());
    }
}
