// Generated from Kafka's schemas by scripts/generate-messages. Do not edit.

crate::codec::message! {
    response MetadataResponse [0..=13] flexible [9..];

    MetadataResponse {
        throttle_time_ms: i32 [3..];
        brokers: Vec<MetadataResponseBroker> [0..];
        cluster_id: Option<Str> [2..] null [2..];
        controller_id: i32 [1..] = -1;
        topics: Vec<MetadataResponseTopic> [0..];
        cluster_authorized_operations: i32 [8..=10] = -2147483648;
        error_code: ErrorCode [13..];
    }

    MetadataResponseBroker {
        node_id: i32 [0..];
        host: Str [0..];
        port: i32 [0..];
        rack: Option<Str> [1..] null [1..];
    }

    MetadataResponseTopic {
        error_code: ErrorCode [0..];
        name: Option<Str> [0..] null [12..] = Some(Str::default());
        topic_id: Uuid [10..];
        is_internal: bool [1..];
        partitions: Vec<MetadataResponsePartition> [0..];
        topic_authorized_operations: i32 [8..] = -2147483648;
    }

    MetadataResponsePartition {
        error_code: ErrorCode [0..];
        partition_index: i32 [0..];
        leader_id: i32 [0..];
        leader_epoch: i32 [7..] = -1;
        replica_nodes: Vec<i32> [0..];
        isr_nodes: Vec<i32> [0..];
        offline_replicas: Vec<i32> [5..];
    }
}
