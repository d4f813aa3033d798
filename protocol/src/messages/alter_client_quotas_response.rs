// Generated from Kafka's schemas by scripts/generate-messages. Do not edit.

crate::codec::message! {
    response AlterClientQuotasResponse [0..=1] flexible [1..];

    AlterClientQuotasResponse {
        throttle_time_ms: i32 [0..];
        entries: Vec<EntryData> [0..];
    }

    EntryData {
        error_code: ErrorCode [0..];
        error_message: Option<Str> [0..] null [0..] = Some(Str::default());
        entity: Vec<EntityData> [0..];
    }

    EntityData {
        entity_type: Str [0..];
        entity_name: Option<Str> [0..] null [0..] = Some(Str::default());
    }
}
