// Generated from Kafka's schemas by scripts/generate-messages. Do not edit.

crate::codec::message! {
    request DescribeClusterRequest [0..=2] flexible [0..] key DESCRIBE_CLUSTER response DescribeClusterResponse;

    DescribeClusterRequest {
        include_cluster_authorized_operations: bool [0..];
        endpoint_type: i8 [1..] = 1;
        include_fenced_brokers: bool [2..];
    }
}
