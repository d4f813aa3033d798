// Generated from Kafka's schemas by scripts/generate-messages. Do not edit.

crate::codec::message! {
    request DescribeLogDirsRequest [1..=5] flexible [2..] key DESCRIBE_LOG_DIRS response DescribeLogDirsResponse;

    DescribeLogDirsRequest {
        topics: Option<Vec<DescribableLogDirTopic>> [0..] null [0..] = Some(Vec::new());
    }

    DescribableLogDirTopic {
        topic: Str [0..];
        partitions: Vec<i32> [0..];
    }
}
