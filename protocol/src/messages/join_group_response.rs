// Generated from Kafka's schemas by scripts/generate-messages. Do not edit.

crate::codec::message! {
    response JoinGroupResponse [0..=9] flexible [6..];

    JoinGroupResponse {
        throttle_time_ms: i32 [2..];
        error_code: ErrorCode [0..];
        generation_id: i32 [0..] = -1;
        protocol_type: Option<Str> [7..] null [7..];
        protocol_name: Option<Str> [0..] null [7..] = Some(Str::default());
        leader: Str [0..];
        skip_assignment: bool [9..];
        member_id: Str [0..];
        members: Vec<JoinGroupResponseMember> [0..];
    }

    JoinGroupResponseMember {
        member_id: Str [0..];
        group_instance_id: Option<Str> [5..] null [5..];
        metadata: Bytes [0..];
    }
}
