// Generated from Kafka's schemas by scripts/generate-messages. Do not edit.

crate::codec::message! {
    response SyncGroupResponse [0..=5] flexible [4..];

    SyncGroupResponse {
        throttle_time_ms: i32 [1..];
        error_code: ErrorCode [0..];
        protocol_type: Option<Str> [5..] null [5..];
        protocol_name: Option<Str> [5..] null [5..];
        assignment: Bytes [0..];
    }
}
