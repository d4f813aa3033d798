// Generated from Kafka's schemas by scripts/generate-messages. Do not edit.

crate::codec::message! {
    request JoinGroupRequest [0..=9] flexible [6..] key JOIN_GROUP response JoinGroupResponse;

    JoinGroupRequest {
        group_id: Str [0..];
        session_timeout_ms: i32 [0..];
        rebalance_timeout_ms: i32 [1..] = -1;
        member_id: Str [0..];
        group_instance_id: Option<Str> [5..] null [5..];
        protocol_type: Str [0..];
        protocols: Vec<JoinGroupRequestProtocol> [0..];
        reason: Option<Str> [8..] null [8..];
    }

    JoinGroupRequestProtocol {
        name: Str [0..];
        metadata: Bytes [0..];
    }
}
