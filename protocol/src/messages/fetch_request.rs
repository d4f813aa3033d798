// Generated from Kafka's schemas by scripts/generate-messages. Do not edit.

crate::codec::message! {
    request FetchRequest [4..=18] flexible [12..] key FETCH response FetchResponse;

    FetchRequest {
        cluster_id: Option<Str> [12..] null [12..] tag 0;
        replica_id: i32 [0..=14] = -1;
        replica_state: ReplicaState [15..] tag 1;
        max_wait_ms: i32 [0..];
        min_bytes: i32 [0..];
        max_bytes: i32 [3..] = 0x7fffffff;
        isolation_level: i8 [4..];
        session_id: i32 [7..];
        session_epoch: i32 [7..] = -1;
        topics: Vec<FetchTopic> [0..];
        forgotten_topics_data: Vec<ForgottenTopic> [7..];
        rack_id: Str [11..];
    }

    ReplicaState {
        replica_id: i32 [15..] = -1;
        replica_epoch: i64 [15..] = -1;
    }

    FetchTopic {
        topic: Str [0..=12];
        topic_id: Uuid [13..];
        partitions: Vec<FetchPartition> [0..];
    }

    FetchPartition {
        partition: i32 [0..];
        current_leader_epoch: i32 [9..] = -1;
        fetch_offset: i64 [0..];
        last_fetched_epoch: i32 [12..] = -1;
        log_start_offset: i64 [5..] = -1;
        partition_max_bytes: i32 [0..];
        replica_directory_id: Uuid [17..] tag 0;
        high_watermark: i64 [18..] tag 1 = 9223372036854775807;
    }

    ForgottenTopic {
        topic: Str [7..=12];
        topic_id: Uuid [13..];
        partitions: Vec<i32> [7..];
    }
}
