// Generated from Kafka's schemas by scripts/generate-messages. Do not edit.

crate::codec::message! {
    request SaslHandshakeRequest [0..=1] key SASL_HANDSHAKE response SaslHandshakeResponse;

    SaslHandshakeRequest {
        mechanism: Str [0..];
    }
}
