// Generated from Kafka's schemas by scripts/generate-messages. Do not edit.

crate::codec::message! {
    request DescribeGroupsRequest [0..=6] flexible [5..] key DESCRIBE_GROUPS response DescribeGroupsResponse;

    DescribeGroupsRequest {
        groups: Vec<Str> [0..];
        include_authorized_operations: bool [3..];
    }
}
