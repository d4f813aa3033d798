// Generated from Kafka's schemas by scripts/generate-messages. Do not edit.

crate::codec::message! {
    response DeleteGroupsResponse [0..=3] flexible [2..];

    DeleteGroupsResponse {
        throttle_time_ms: i32 [0..];
        results: Vec<DeletableGroupResult> [0..];
    }

    DeletableGroupResult {
        group_id: Str [0..];
        error_code: ErrorCode [0..];
        error_message: Option<Str> [3..] null [3..];
    }
}
