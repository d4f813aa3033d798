// Generated from Kafka's schemas by scripts/generate-messages. Do not edit.

crate::codec::message! {
    response ListTransactionsResponse [0..=2] flexible [0..];

    ListTransactionsResponse {
        throttle_time_ms: i32 [0..];
        error_code: ErrorCode [0..];
        unknown_state_filters: Vec<Str> [0..];
        transaction_states: Vec<TransactionState> [0..];
    }

    TransactionState {
        transactional_id: Str [0..];
        producer_id: i64 [0..];
        transaction_state: Str [0..];
    }
}
