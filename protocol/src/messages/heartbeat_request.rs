// Generated from Kafka's schemas by scripts/generate-messages. Do not edit.

crate::codec::message! {
    request HeartbeatRequest [0..=4] flexible [4..] key HEARTBEAT response HeartbeatResponse;

    HeartbeatRequest {
        group_id: Str [0..];
        generation_id: i32 [0..];
        member_id: Str [0..];
        group_instance_id: Option<Str> [3..] null [3..];
    }
}
