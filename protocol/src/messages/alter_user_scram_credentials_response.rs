// Generated from Kafka's schemas by scripts/generate-messages. Do not edit.

crate::codec::message! {
    response AlterUserScramCredentialsResponse [0..=0] flexible [0..];

    AlterUserScramCredentialsResponse {
        throttle_time_ms: i32 [0..];
        results: Vec<AlterUserScramCredentialsResult> [0..];
    }

    AlterUserScramCredentialsResult {
        user: Str [0..];
        error_code: ErrorCode [0..];
        error_message: Option<Str> [0..] null [0..] = Some(Str::default());
    }
}
