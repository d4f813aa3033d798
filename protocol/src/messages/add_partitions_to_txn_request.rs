// Generated from Kafka's schemas by scripts/generate-messages. Do not edit.

crate::codec::message! {
    request AddPartitionsToTxnRequest [0..=5] flexible [3..] key ADD_PARTITIONS_TO_TXN response AddPartitionsToTxnResponse;

    AddPartitionsToTxnRequest {
        transactions: Vec<AddPartitionsToTxnTransaction> [4..];
        v3_and_below_transactional_id: Str [0..=3];
        v3_and_below_producer_id: i64 [0..=3];
        v3_and_below_producer_epoch: i16 [0..=3];
        v3_and_below_topics: Vec<AddPartitionsToTxnTopic> [0..=3];
    }

    AddPartitionsToTxnTransaction {
        transactional_id: Str [4..];
        producer_id: i64 [4..];
        producer_epoch: i16 [4..];
        verify_only: bool [4..];
        topics: Vec<AddPartitionsToTxnTopic> [4..];
    }

    AddPartitionsToTxnTopic {
        name: Str [0..];
        partitions: Vec<i32> [0..];
    }
}
