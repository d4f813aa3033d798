// Generated from Kafka's schemas by scripts/generate-messages. Do not edit.

crate::codec::message! {
    response DeleteTopicsResponse [1..=6] flexible [4..];

    DeleteTopicsResponse {
        throttle_time_ms: i32 [1..];
        responses: Vec<DeletableTopicResult> [0..];
    }

    DeletableTopicResult {
        name: Option<Str> [0..] null [6..] = Some(Str::default());
        topic_id: Uuid [6..];
        error_code: ErrorCode [0..];
        error_message: Option<Str> [5..] null [5..];
    }
}
