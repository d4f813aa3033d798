// Generated from Kafka's schemas by scripts/generate-messages. Do not edit.

crate::codec::message! {
    response FindCoordinatorResponse [0..=6] flexible [3..];

    FindCoordinatorResponse {
        throttle_time_ms: i32 [1..];
        error_code: ErrorCode [0..=3];
        error_message: Option<Str> [1..=3] null [1..=3] = Some(Str::default());
        node_id: i32 [0..=3];
        host: Str [0..=3];
        port: i32 [0..=3];
        coordinators: Vec<Coordinator> [4..];
    }

    Coordinator {
        key: Str [4..];
        node_id: i32 [4..];
        host: Str [4..];
        port: i32 [4..];
        error_code: ErrorCode [4..];
        error_message: Option<Str> [4..] null [4..] = Some(Str::default());
    }
}
