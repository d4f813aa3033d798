// Generated from Kafka's schemas by scripts/generate-messages. Do not edit.

crate::codec::message! {
    data ConsumerGroupRegularExpressionKey [0..=0] record 16;

    ConsumerGroupRegularExpressionKey {
        group_id: Str [0..=0];
        regular_expression: Str [0..=0];
    }
}
