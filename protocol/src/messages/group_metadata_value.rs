// Generated from Kafka's schemas by scripts/generate-messages. Do not edit.

crate::codec::message! {
    data GroupMetadataValue [0..=4] flexible [4..] record 2;

    GroupMetadataValue {
        protocol_type: Str [0..];
        generation: i32 [0..];
        protocol: Option<Str> [0..] null [0..] = Some(Str::default());
        leader: Option<Str> [0..] null [0..] = Some(Str::default());
        current_state_timestamp: i64 [2..] = -1;
        members: Vec<MemberMetadata> [0..];
    }

    MemberMetadata {
        member_id: Str [0..];
        group_instance_id: Option<Str> [3..] null [3..];
        client_id: Str [0..];
        client_host: Str [0..];
        rebalance_timeout: i32 [1..] = -1;
        session_timeout: i32 [0..];
        subscription: Bytes [0..];
        assignment: Bytes [0..];
    }
}
