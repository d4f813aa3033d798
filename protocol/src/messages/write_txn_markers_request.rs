// Generated from Kafka's schemas by scripts/generate-messages. Do not edit.

crate::codec::message! {
    request WriteTxnMarkersRequest [1..=2] flexible [1..] key WRITE_TXN_MARKERS response WriteTxnMarkersResponse;

    WriteTxnMarkersRequest {
        markers: Vec<WritableTxnMarker> [0..];
    }

    WritableTxnMarker {
        producer_id: i64 [0..];
        producer_epoch: i16 [0..];
        transaction_result: bool [0..];
        topics: Vec<WritableTxnMarkerTopic> [0..];
        coordinator_epoch: i32 [0..];
        transaction_version: i8 [2..];
    }

    WritableTxnMarkerTopic {
        name: Str [0..];
        partition_indexes: Vec<i32> [0..];
    }
}
