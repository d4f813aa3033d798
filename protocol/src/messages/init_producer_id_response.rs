// Generated from Kafka's schemas by scripts/generate-messages. Do not edit.

crate::codec::message! {
    response InitProducerIdResponse [0..=6] flexible [2..];

    InitProducerIdResponse {
        throttle_time_ms: i32 [0..];
        error_code: ErrorCode [0..];
        producer_id: i64 [0..] = -1;
        producer_epoch: i16 [0..];
        ongoing_txn_producer_id: i64 [6..] = -1;
        ongoing_txn_producer_epoch: i16 [6..] = -1;
    }
}
