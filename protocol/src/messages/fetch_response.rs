// Generated from Kafka's schemas by scripts/generate-messages. Do not edit.

crate::codec::message! {
    response FetchResponse [4..=18] flexible [12..];

    FetchResponse {
        throttle_time_ms: i32 [1..];
        error_code: ErrorCode [7..];
        session_id: i32 [7..];
        responses: Vec<FetchableTopicResponse> [0..];
        node_endpoints: Vec<NodeEndpoint> [16..] tag 0;
    }

    FetchableTopicResponse {
        topic: Str [0..=12];
        topic_id: Uuid [13..];
        partitions: Vec<PartitionData> [0..];
    }

    PartitionData {
        partition_index: i32 [0..];
        error_code: ErrorCode [0..];
        high_watermark: i64 [0..];
        last_stable_offset: i64 [4..] = -1;
        log_start_offset: i64 [5..] = -1;
        diverging_epoch: EpochEndOffset [12..] tag 0;
        current_leader: LeaderIdAndEpoch [12..] tag 1;
        snapshot_id: SnapshotId [12..] tag 2;
        aborted_transactions: Option<Vec<AbortedTransaction>> [4..] null [4..] = Some(Vec::new());
        preferred_read_replica: i32 [11..] = -1;
        records: Option<Records> [0..] null [0..];
    }

    EpochEndOffset {
        epoch: i32 [12..] = -1;
        end_offset: i64 [12..] = -1;
    }

    LeaderIdAndEpoch {
        leader_id: i32 [12..] = -1;
        leader_epoch: i32 [12..] = -1;
    }

    SnapshotId {
        end_offset: i64 [0..] = -1;
        epoch: i32 [0..] = -1;
    }

    AbortedTransaction {
        producer_id: i64 [4..];
        first_offset: i64 [4..];
    }

    NodeEndpoint {
        node_id: i32 [16..];
        host: Str [16..];
        port: i32 [16..];
        rack: Option<Str> [16..] null [16..];
    }
}
