// Generated from Kafka's schemas by scripts/generate-messages. Do not edit.

crate::codec::message! {
    request ProduceRequest [3..=13] flexible [9..] key PRODUCE response ProduceResponse;

    ProduceRequest {
        transactional_id: Option<Str> [3..] null [3..];
        acks: i16 [0..];
        timeout_ms: i32 [0..];
        topic_data: Vec<TopicProduceData> [0..];
    }

    TopicProduceData {
        name: Str [0..=12];
        topic_id: Uuid [13..];
        partition_data: Vec<PartitionProduceData> [0..];
    }

    PartitionProduceData {
        index: i32 [0..];
        records: Option<Records> [0..] null [0..];
    }
}
