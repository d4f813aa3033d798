// Generated from Kafka's schemas by scripts/generate-messages. Do not edit.

crate::codec::message! {
    request DescribeProducersRequest [0..=0] flexible [0..] key DESCRIBE_PRODUCERS response DescribeProducersResponse;

    DescribeProducersRequest {
        topics: Vec<TopicRequest> [0..];
    }

    TopicRequest {
        name: Str [0..];
        partition_indexes: Vec<i32> [0..];
    }
}
