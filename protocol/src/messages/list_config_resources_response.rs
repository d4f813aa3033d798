// Generated from Kafka's schemas by scripts/generate-messages. Do not edit.

crate::codec::message! {
    response ListConfigResourcesResponse [0..=1] flexible [0..];

    ListConfigResourcesResponse {
        throttle_time_ms: i32 [0..];
        error_code: ErrorCode [0..];
        config_resources: Vec<ConfigResource> [0..];
    }

    ConfigResource {
        resource_name: Str [0..];
        resource_type: i8 [1..] = 16;
    }
}
