// Generated from Kafka's schemas by scripts/generate-messages. Do not edit.

crate::codec::message! {
    request DescribeTopicPartitionsRequest [0..=0] flexible [0..] key DESCRIBE_TOPIC_PARTITIONS response DescribeTopicPartitionsResponse;

    DescribeTopicPartitionsRequest {
        topics: Vec<TopicRequest> [0..];
        response_partition_limit: i32 [0..] = 2000;
        cursor: Option<Cursor> [0..] null [0..];
    }

    TopicRequest {
        name: Str [0..];
    }

    Cursor {
        topic_name: Str [0..];
        partition_index: i32 [0..];
    }
}
