// Generated from Kafka's schemas by scripts/generate-messages. Do not edit.

crate::codec::message! {
    data ConsumerGroupMemberMetadataValue [0..=0] flexible [0..] record 5;

    ConsumerGroupMemberMetadataValue {
        instance_id: Option<Str> [0..] null [0..] = Some(Str::default());
        rack_id: Option<Str> [0..] null [0..] = Some(Str::default());
        client_id: Str [0..];
        client_host: Str [0..];
        subscribed_topic_names: Vec<Str> [0..];
        subscribed_topic_regex: Option<Str> [0..] null [0..] = Some(Str::default());
        rebalance_timeout_ms: i32 [0..] = -1;
        server_assignor: Option<Str> [0..] null [0..] = Some(Str::default());
        classic_member_metadata: Option<ClassicMemberMetadata> [0..] null [0..] tag 0 = Some(Default::default());
    }

    ClassicMemberMetadata {
        session_timeout_ms: i32 [0..];
        supported_protocols: Vec<ClassicProtocol> [0..];
    }

    ClassicProtocol {
        name: Str [0..];
        metadata: Bytes [0..];
    }
}
