// Generated from Kafka's schemas by scripts/generate-messages. Do not edit.

crate::codec::message! {
    response AlterConfigsResponse [0..=2] flexible [2..];

    AlterConfigsResponse {
        throttle_time_ms: i32 [0..];
        responses: Vec<AlterConfigsResourceResponse> [0..];
    }

    AlterConfigsResourceResponse {
        error_code: ErrorCode [0..];
        error_message: Option<Str> [0..] null [0..] = Some(Str::default());
        resource_type: i8 [0..];
        resource_name: Str [0..];
    }
}
