// Generated from Kafka's schemas by scripts/generate-messages. Do not edit.

crate::codec::message! {
    response CreatePartitionsResponse [0..=3] flexible [2..];

    CreatePartitionsResponse {
        throttle_time_ms: i32 [0..];
        results: Vec<CreatePartitionsTopicResult> [0..];
    }

    CreatePartitionsTopicResult {
        name: Str [0..];
        error_code: ErrorCode [0..];
        error_message: Option<Str> [0..] null [0..];
    }
}
