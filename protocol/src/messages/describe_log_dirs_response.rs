// Generated from Kafka's schemas by scripts/generate-messages. Do not edit.

crate::codec::message! {
    response DescribeLogDirsResponse [1..=5] flexible [2..];

    DescribeLogDirsResponse {
        throttle_time_ms: i32 [0..];
        error_code: ErrorCode [3..];
        results: Vec<DescribeLogDirsResult> [0..];
    }

    DescribeLogDirsResult {
        error_code: ErrorCode [0..];
        log_dir: Str [0..];
        topics: Vec<DescribeLogDirsTopic> [0..];
        total_bytes: i64 [4..] = -1;
        usable_bytes: i64 [4..] = -1;
        is_cordoned: bool [5..];
    }

    DescribeLogDirsTopic {
        name: Str [0..];
        partitions: Vec<DescribeLogDirsPartition> [0..];
    }

    DescribeLogDirsPartition {
        partition_index: i32 [0..];
        partition_size: i64 [0..];
        offset_lag: i64 [0..];
        is_future_key: bool [0..];
    }
}
