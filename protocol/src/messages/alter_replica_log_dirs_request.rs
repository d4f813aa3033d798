// Generated from Kafka's schemas by scripts/generate-messages. Do not edit.

crate::codec::message! {
    request AlterReplicaLogDirsRequest [1..=2] flexible [2..] key ALTER_REPLICA_LOG_DIRS response AlterReplicaLogDirsResponse;

    AlterReplicaLogDirsRequest {
        dirs: Vec<AlterReplicaLogDir> [0..];
    }

    AlterReplicaLogDir {
        path: Str [0..];
        topics: Vec<AlterReplicaLogDirTopic> [0..];
    }

    AlterReplicaLogDirTopic {
        name: Str [0..];
        partitions: Vec<i32> [0..];
    }
}
