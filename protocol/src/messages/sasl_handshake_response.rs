// Generated from Kafka's schemas by scripts/generate-messages. Do not edit.

crate::codec::message! {
    response SaslHandshakeResponse [0..=1];

    SaslHandshakeResponse {
        error_code: ErrorCode [0..];
        mechanisms: Vec<Str> [0..];
    }
}
