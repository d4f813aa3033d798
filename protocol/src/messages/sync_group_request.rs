// Generated from Kafka's schemas by scripts/generate-messages. Do not edit.

crate::codec::message! {
    request SyncGroupRequest [0..=5] flexible [4..] key SYNC_GROUP response SyncGroupResponse;

    SyncGroupRequest {
        group_id: Str [0..];
        generation_id: i32 [0..];
        member_id: Str [0..];
        group_instance_id: Option<Str> [3..] null [3..];
        protocol_type: Option<Str> [5..] null [5..];
        protocol_name: Option<Str> [5..] null [5..];
        assignments: Vec<SyncGroupRequestAssignment> [0..];
    }

    SyncGroupRequestAssignment {
        member_id: Str [0..];
        assignment: Bytes [0..];
    }
}
