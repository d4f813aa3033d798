// Generated from Kafka's schemas by scripts/generate-messages. Do not edit.

crate::codec::message! {
    response DescribeClusterResponse [0..=2] flexible [0..];

    DescribeClusterResponse {
        throttle_time_ms: i32 [0..];
        error_code: ErrorCode [0..];
        error_message: Option<Str> [0..] null [0..];
        endpoint_type: i8 [1..] = 1;
        cluster_id: Str [0..];
        controller_id: i32 [0..] = -1;
        brokers: Vec<DescribeClusterBroker> [0..];
        cluster_authorized_operations: i32 [0..] = -2147483648;
    }

    DescribeClusterBroker {
        broker_id: i32 [0..];
        host: Str [0..];
        port: i32 [0..];
        rack: Option<Str> [0..] null [0..];
        is_fenced: bool [2..];
    }
}
