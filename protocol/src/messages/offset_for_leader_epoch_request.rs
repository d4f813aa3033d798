// Generated from Kafka's schemas by scripts/generate-messages. Do not edit.

crate::codec::message! {
    request OffsetForLeaderEpochRequest [2..=4] flexible [4..] key OFFSET_FOR_LEADER_EPOCH response OffsetForLeaderEpochResponse;

    OffsetForLeaderEpochRequest {
        replica_id: i32 [3..] = -2;
        topics: Vec<OffsetForLeaderTopic> [0..];
    }

    OffsetForLeaderTopic {
        topic: Str [0..];
        partitions: Vec<OffsetForLeaderPartition> [0..];
    }

    OffsetForLeaderPartition {
        partition: i32 [0..];
        current_leader_epoch: i32 [2..] = -1;
        leader_epoch: i32 [0..];
    }
}
