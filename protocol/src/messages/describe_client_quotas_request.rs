// Generated from Kafka's schemas by scripts/generate-messages. Do not edit.

crate::codec::message! {
    request DescribeClientQuotasRequest [0..=1] flexible [1..] key DESCRIBE_CLIENT_QUOTAS response DescribeClientQuotasResponse;

    DescribeClientQuotasRequest {
        components: Vec<ComponentData> [0..];
        strict: bool [0..];
    }

    ComponentData {
        entity_type: Str [0..];
        match_type: i8 [0..];
        r#match: Option<Str> [0..] null [0..] = Some(Str::default());
    }
}
