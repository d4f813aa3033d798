// Generated from Kafka's schemas by scripts/generate-messages. Do not edit.

crate::codec::message! {
    request AddOffsetsToTxnRequest [0..=4] flexible [3..] key ADD_OFFSETS_TO_TXN response AddOffsetsToTxnResponse;

    AddOffsetsToTxnRequest {
        transactional_id: Str [0..];
        producer_id: i64 [0..];
        producer_epoch: i16 [0..];
        group_id: Str [0..];
    }
}
