// Generated from Kafka's schemas by scripts/generate-messages. Do not edit.

crate::codec::message! {
    request InitProducerIdRequest [0..=5] flexible [2..] key INIT_PRODUCER_ID response InitProducerIdResponse;

    InitProducerIdRequest {
        transactional_id: Option<Str> [0..] null [0..] = Some(Str::default());
        transaction_timeout_ms: i32 [0..];
        producer_id: i64 [3..] = -1;
        producer_epoch: i16 [3..] = -1;
        enable2_pc: bool [6..];
        keep_prepared_txn: bool [6..];
    }
}
