// Generated from Kafka's schemas by scripts/generate-messages. Do not edit.

crate::codec::message! {
    response LeaveGroupResponse [0..=5] flexible [4..];

    LeaveGroupResponse {
        throttle_time_ms: i32 [1..];
        error_code: ErrorCode [0..];
        members: Vec<MemberResponse> [3..];
    }

    MemberResponse {
        member_id: Str [3..];
        group_instance_id: Option<Str> [3..] null [3..] = Some(Str::default());
        error_code: ErrorCode [3..];
    }
}
