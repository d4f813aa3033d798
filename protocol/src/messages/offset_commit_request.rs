// Generated from Kafka's schemas by scripts/generate-messages. Do not edit.

crate::codec::message! {
    request OffsetCommitRequest [2..=10] flexible [8..] key OFFSET_COMMIT response OffsetCommitResponse;

    OffsetCommitRequest {
        group_id: Str [0..];
        generation_id_or_member_epoch: i32 [1..] = -1;
        member_id: Str [1..];
        group_instance_id: Option<Str> [7..] null [7..];
        retention_time_ms: i64 [2..=4] = -1;
        topics: Vec<OffsetCommitRequestTopic> [0..];
    }

    OffsetCommitRequestTopic {
        name: Str [0..=9];
        topic_id: Uuid [10..];
        partitions: Vec<OffsetCommitRequestPartition> [0..];
    }

    OffsetCommitRequestPartition {
        partition_index: i32 [0..];
        committed_offset: i64 [0..];
        committed_leader_epoch: i32 [6..] = -1;
        committed_metadata: Option<Str> [0..] null [0..] = Some(Str::default());
    }
}
