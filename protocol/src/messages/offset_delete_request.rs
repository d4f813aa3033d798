// Generated from Kafka's schemas by scripts/generate-messages. Do not edit.

crate::codec::message! {
    request OffsetDeleteRequest [0..=0] key OFFSET_DELETE response OffsetDeleteResponse;

    OffsetDeleteRequest {
        group_id: Str [0..];
        topics: Vec<OffsetDeleteRequestTopic> [0..];
    }

    OffsetDeleteRequestTopic {
        name: Str [0..];
        partitions: Vec<OffsetDeleteRequestPartition> [0..];
    }

    OffsetDeleteRequestPartition {
        partition_index: i32 [0..];
    }
}
