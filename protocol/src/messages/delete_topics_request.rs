// Generated from Kafka's schemas by scripts/generate-messages. Do not edit.

crate::codec::message! {
    request DeleteTopicsRequest [1..=6] flexible [4..] key DELETE_TOPICS response DeleteTopicsResponse;

    DeleteTopicsRequest {
        topics: Vec<DeleteTopicState> [6..];
        topic_names: Vec<Str> [0..=5];
        timeout_ms: i32 [0..];
    }

    DeleteTopicState {
        name: Option<Str> [6..] null [6..];
        topic_id: Uuid [6..];
    }
}
