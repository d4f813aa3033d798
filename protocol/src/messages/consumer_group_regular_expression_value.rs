// Generated from Kafka's schemas by scripts/generate-messages. Do not edit.

crate::codec::message! {
    data ConsumerGroupRegularExpressionValue [0..=0] flexible [0..] record 16;

    ConsumerGroupRegularExpressionValue {
        topics: Vec<Str> [0..];
        version: i64 [0..];
        timestamp: i64 [0..];
    }
}
