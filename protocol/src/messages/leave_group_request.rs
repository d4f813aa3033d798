// Generated from Kafka's schemas by scripts/generate-messages. Do not edit.

crate::codec::message! {
    request LeaveGroupRequest [0..=5] flexible [4..] key LEAVE_GROUP response LeaveGroupResponse;

    LeaveGroupRequest {
        group_id: Str [0..];
        member_id: Str [0..=2];
        members: Vec<MemberIdentity> [3..];
    }

    MemberIdentity {
        member_id: Str [3..];
        group_instance_id: Option<Str> [3..] null [3..];
        reason: Option<Str> [5..] null [5..];
    }
}
