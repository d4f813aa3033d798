// Generated from Kafka's schemas by scripts/generate-messages. Do not edit.

crate::codec::message! {
    response CreateTopicsResponse [2..=7] flexible [5..];

    CreateTopicsResponse {
        throttle_time_ms: i32 [2..];
        topics: Vec<CreatableTopicResult> [0..];
    }

    CreatableTopicResult {
        name: Str [0..];
        topic_id: Uuid [7..];
        error_code: ErrorCode [0..];
        error_message: Option<Str> [1..] null [0..] = Some(Str::default());
        topic_config_error_code: ErrorCode [5..] tag 0;
        num_partitions: i32 [5..] = -1;
        replication_factor: i16 [5..] = -1;
        configs: Option<Vec<CreatableTopicConfigs>> [5..] null [5..] = Some(Vec::new());
    }

    CreatableTopicConfigs {
        name: Str [5..];
        value: Option<Str> [5..] null [5..] = Some(Str::default());
        read_only: bool [5..];
        config_source: i8 [5..] = -1;
        is_sensitive: bool [5..];
    }
}
