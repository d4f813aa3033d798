// Generated from Kafka's schemas by scripts/generate-messages. Do not edit.

crate::codec::message! {
    response HeartbeatResponse [0..=4] flexible [4..];

    HeartbeatResponse {
        throttle_time_ms: i32 [1..];
        error_code: ErrorCode [0..];
    }
}
