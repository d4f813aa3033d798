// Generated from Kafka's schemas by scripts/generate-messages. Do not edit.

crate::codec::message! {
    request EndTxnRequest [0..=5] flexible [3..] key END_TXN response EndTxnResponse;

    EndTxnRequest {
        transactional_id: Str [0..];
        producer_id: i64 [0..];
        producer_epoch: i16 [0..];
        committed: bool [0..];
    }
}
