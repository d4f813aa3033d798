// Generated from Kafka's schemas by scripts/generate-messages. Do not edit.

crate::codec::message! {
    response EndTxnResponse [0..=5] flexible [3..];

    EndTxnResponse {
        throttle_time_ms: i32 [0..];
        error_code: ErrorCode [0..];
        producer_id: i64 [5..] = -1;
        producer_epoch: i16 [5..] = -1;
    }
}
