// Generated from Kafka's schemas by scripts/generate-messages. Do not edit.

crate::codec::message! {
    response DescribeConfigsResponse [1..=4] flexible [4..];

    DescribeConfigsResponse {
        throttle_time_ms: i32 [0..];
        results: Vec<DescribeConfigsResult> [0..];
    }

    DescribeConfigsResult {
        error_code: ErrorCode [0..];
        error_message: Option<Str> [0..] null [0..] = Some(Str::default());
        resource_type: i8 [0..];
        resource_name: Str [0..];
        configs: Vec<DescribeConfigsResourceResult> [0..];
    }

    DescribeConfigsResourceResult {
        name: Str [0..];
        value: Option<Str> [0..] null [0..] = Some(Str::default());
        read_only: bool [0..];
        config_source: i8 [1..] = -1;
        is_sensitive: bool [0..];
        synonyms: Vec<DescribeConfigsSynonym> [1..];
        config_type: i8 [3..];
        documentation: Option<Str> [3..] null [0..] = Some(Str::default());
    }

    DescribeConfigsSynonym {
        name: Str [1..];
        value: Option<Str> [1..] null [0..] = Some(Str::default());
        source: i8 [1..];
    }
}
