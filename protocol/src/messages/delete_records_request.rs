// Generated from Kafka's schemas by scripts/generate-messages. Do not edit.

crate::codec::message! {
    request DeleteRecordsRequest [0..=2] flexible [2..] key DELETE_RECORDS response DeleteRecordsResponse;

    DeleteRecordsRequest {
        topics: Vec<DeleteRecordsTopic> [0..];
        timeout_ms: i32 [0..];
    }

    DeleteRecordsTopic {
        name: Str [0..];
        partitions: Vec<DeleteRecordsPartition> [0..];
    }

    DeleteRecordsPartition {
        partition_index: i32 [0..];
        offset: i64 [0..];
    }
}
