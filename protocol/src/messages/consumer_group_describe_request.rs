// Generated from Kafka's schemas by scripts/generate-messages. Do not edit.

crate::codec::message! {
    request ConsumerGroupDescribeRequest [0..=1] flexible [0..] key CONSUMER_GROUP_DESCRIBE response ConsumerGroupDescribeResponse;

    ConsumerGroupDescribeRequest {
        group_ids: Vec<Str> [0..];
        include_authorized_operations: bool [0..];
    }
}
