// Generated from Kafka's schemas by scripts/generate-messages. Do not edit.

crate::codec::message! {
    response SaslAuthenticateResponse [0..=2] flexible [2..];

    SaslAuthenticateResponse {
        error_code: ErrorCode [0..];
        error_message: Option<Str> [0..] null [0..] = Some(Str::default());
        auth_bytes: Bytes [0..];
        session_lifetime_ms: i64 [1..];
    }
}
