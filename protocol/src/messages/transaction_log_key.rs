// Generated from Kafka's schemas by scripts/generate-messages. Do not edit.

crate::codec::message! {
    data TransactionLogKey [0..=0] record 0;

    TransactionLogKey {
        transactional_id: Str [0..=0];
    }
}
