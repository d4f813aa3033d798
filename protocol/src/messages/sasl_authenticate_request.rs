// Generated from Kafka's schemas by scripts/generate-messages. Do not edit.

crate::codec::message! {
    request SaslAuthenticateRequest [0..=2] flexible [2..] key SASL_AUTHENTICATE response SaslAuthenticateResponse;

    SaslAuthenticateRequest {
        auth_bytes: Bytes [0..];
    }
}
