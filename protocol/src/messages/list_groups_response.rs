// Generated from Kafka's schemas by scripts/generate-messages. Do not edit.

crate::codec::message! {
    response ListGroupsResponse [0..=5] flexible [3..];

    ListGroupsResponse {
        throttle_time_ms: i32 [1..];
        error_code: ErrorCode [0..];
        groups: Vec<ListedGroup> [0..];
    }

    ListedGroup {
        group_id: Str [0..];
        protocol_type: Str [0..];
        group_state: Str [4..];
        group_type: Str [5..];
    }
}
