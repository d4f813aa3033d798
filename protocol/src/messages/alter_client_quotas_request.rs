// Generated from Kafka's schemas by scripts/generate-messages. Do not edit.

crate::codec::message! {
    request AlterClientQuotasRequest [0..=1] flexible [1..] key ALTER_CLIENT_QUOTAS response AlterClientQuotasResponse;

    AlterClientQuotasRequest {
        entries: Vec<EntryData> [0..];
        validate_only: bool [0..];
    }

    EntryData {
        entity: Vec<EntityData> [0..];
        ops: Vec<OpData> [0..];
    }

    EntityData {
        entity_type: Str [0..];
        entity_name: Option<Str> [0..] null [0..] = Some(Str::default());
    }

    OpData {
        key: Str [0..];
        value: f64 [0..];
        remove: bool [0..];
    }
}
