// Generated from Kafka's schemas by scripts/generate-messages. Do not edit.

crate::codec::message! {
    request DescribeTransactionsRequest [0..=0] flexible [0..] key DESCRIBE_TRANSACTIONS response DescribeTransactionsResponse;

    DescribeTransactionsRequest {
        transactional_ids: Vec<Str> [0..];
    }
}
