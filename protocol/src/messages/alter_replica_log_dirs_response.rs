// Generated from Kafka's schemas by scripts/generate-messages. Do not edit.

crate::codec::message! {
    response AlterReplicaLogDirsResponse [1..=2] flexible [2..];

    AlterReplicaLogDirsResponse {
        throttle_time_ms: i32 [0..];
        results: Vec<AlterReplicaLogDirTopicResult> [0..];
    }

    AlterReplicaLogDirTopicResult {
        topic_name: Str [0..];
        partitions: Vec<AlterReplicaLogDirPartitionResult> [0..];
    }

    AlterReplicaLogDirPartitionResult {
        partition_index: i32 [0..];
        error_code: ErrorCode [0..];
    }
}
