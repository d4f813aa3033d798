// Generated from Kafka's schemas by scripts/generate-messages. Do not edit.

crate::codec::message! {
    request CreatePartitionsRequest [0..=3] flexible [2..] key CREATE_PARTITIONS response CreatePartitionsResponse;

    CreatePartitionsRequest {
        topics: Vec<CreatePartitionsTopic> [0..];
        timeout_ms: i32 [0..];
        validate_only: bool [0..];
    }

    CreatePartitionsTopic {
        name: Str [0..];
        count: i32 [0..];
        assignments: Option<Vec<CreatePartitionsAssignment>> [0..] null [0..] = Some(Vec::new());
    }

    CreatePartitionsAssignment {
        broker_ids: Vec<i32> [0..];
    }
}
