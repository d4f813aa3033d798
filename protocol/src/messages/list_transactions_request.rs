// Generated from Kafka's schemas by scripts/generate-messages. Do not edit.

crate::codec::message! {
    request ListTransactionsRequest [0..=2] flexible [0..] key LIST_TRANSACTIONS response ListTransactionsResponse;

    ListTransactionsRequest {
        state_filters: Vec<Str> [0..];
        producer_id_filters: Vec<i64> [0..];
        duration_filter: i64 [1..] = -1;
        transactional_id_pattern: Option<Str> [2..] null [2..];
    }
}
