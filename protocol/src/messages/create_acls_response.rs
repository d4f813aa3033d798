// Generated from Kafka's schemas by scripts/generate-messages. Do not edit.

crate::codec::message! {
    response CreateAclsResponse [1..=3] flexible [2..];

    CreateAclsResponse {
        throttle_time_ms: i32 [0..];
        results: Vec<AclCreationResult> [0..];
    }

    AclCreationResult {
        error_code: ErrorCode [0..];
        error_message: Option<Str> [0..] null [0..] = Some(Str::default());
    }
}
