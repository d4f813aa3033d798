// Generated from Kafka's schemas by scripts/generate-messages. Do not edit.

crate::codec::message! {
    request MetadataRequest [0..=13] flexible [9..] key METADATA response MetadataResponse;

    MetadataRequest {
        topics: Option<Vec<MetadataRequestTopic>> [0..] null [1..] = Some(Vec::new());
        allow_auto_topic_creation: bool [4..] = true;
        include_cluster_authorized_operations: bool [8..=10];
        include_topic_authorized_operations: bool [8..];
    }

    MetadataRequestTopic {
        topic_id: Uuid [10..];
        name: Option<Str> [0..] null [10..] = Some(Str::default());
    }
}
