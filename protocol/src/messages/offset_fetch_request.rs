// Generated from Kafka's schemas by scripts/generate-messages. Do not edit.

crate::codec::message! {
    request OffsetFetchRequest [1..=10] flexible [6..] key OFFSET_FETCH response OffsetFetchResponse;

    OffsetFetchRequest {
        group_id: Str [0..=7];
        topics: Option<Vec<OffsetFetchRequestTopic>> [0..=7] null [2..=7] = Some(Vec::new());
        groups: Vec<OffsetFetchRequestGroup> [8..];
        require_stable: bool [7..];
    }

    OffsetFetchRequestTopic {
        name: Str [0..=7];
        partition_indexes: Vec<i32> [0..=7];
    }

    OffsetFetchRequestGroup {
        group_id: Str [8..];
        member_id: Option<Str> [9..] null [9..];
        member_epoch: i32 [9..] = -1;
        topics: Option<Vec<OffsetFetchRequestTopics>> [8..] null [8..] = Some(Vec::new());
    }

    OffsetFetchRequestTopics {
        name: Str [8..=9];
        topic_id: Uuid [10..];
        partition_indexes: Vec<i32> [8..];
    }
}
