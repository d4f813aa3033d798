// Generated from Kafka's schemas by scripts/generate-messages. Do not edit.

crate::codec::message! {
    response AddOffsetsToTxnResponse [0..=4] flexible [3..];

    AddOffsetsToTxnResponse {
        throttle_time_ms: i32 [0..];
        error_code: ErrorCode [0..];
    }
}
