// Generated from Kafka's schemas by scripts/generate-messages. Do not edit.

crate::codec::message! {
    request CreateTopicsRequest [2..=7] flexible [5..] key CREATE_TOPICS response CreateTopicsResponse;

    CreateTopicsRequest {
        topics: Vec<CreatableTopic> [0..];
        timeout_ms: i32 [0..] = 60000;
        validate_only: bool [1..];
    }

    CreatableTopic {
        name: Str [0..];
        num_partitions: i32 [0..];
        replication_factor: i16 [0..];
        assignments: Vec<CreatableReplicaAssignment> [0..];
        configs: Vec<CreatableTopicConfig> [0..];
    }

    CreatableReplicaAssignment {
        partition_index: i32 [0..];
        broker_ids: Vec<i32> [0..];
    }

    CreatableTopicConfig {
        name: Str [0..];
        value: Option<Str> [0..] null [0..] = Some(Str::default());
    }
}
