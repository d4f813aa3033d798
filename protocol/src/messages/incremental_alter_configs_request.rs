// Generated from Kafka's schemas by scripts/generate-messages. Do not edit.

crate::codec::message! {
    request IncrementalAlterConfigsRequest [0..=1] flexible [1..] key INCREMENTAL_ALTER_CONFIGS response IncrementalAlterConfigsResponse;

    IncrementalAlterConfigsRequest {
        resources: Vec<AlterConfigsResource> [0..];
        validate_only: bool [0..];
    }

    AlterConfigsResource {
        resource_type: i8 [0..];
        resource_name: Str [0..];
        configs: Vec<AlterableConfig> [0..];
    }

    AlterableConfig {
        name: Str [0..];
        config_operation: i8 [0..];
        value: Option<Str> [0..] null [0..] = Some(Str::default());
    }
}
