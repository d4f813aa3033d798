// Generated from Kafka's schemas by scripts/generate-messages. Do not edit.

crate::codec::message! {
    response DescribeClientQuotasResponse [0..=1] flexible [1..];

    DescribeClientQuotasResponse {
        throttle_time_ms: i32 [0..];
        error_code: ErrorCode [0..];
        error_message: Option<Str> [0..] null [0..] = Some(Str::default());
        entries: Option<Vec<EntryData>> [0..] null [0..] = Some(Vec::new());
    }

    EntryData {
        entity: Vec<EntityData> [0..];
        values: Vec<ValueData> [0..];
    }

    EntityData {
        entity_type: Str [0..];
        entity_name: Option<Str> [0..] null [0..] = Some(Str::default());
    }

    ValueData {
        key: Str [0..];
        value: f64 [0..];
    }
}
