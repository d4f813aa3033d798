// Generated from Kafka's schemas by scripts/generate-messages. Do not edit.

crate::codec::message! {
    request DescribeConfigsRequest [1..=4] flexible [4..] key DESCRIBE_CONFIGS response DescribeConfigsResponse;

    DescribeConfigsRequest {
        resources: Vec<DescribeConfigsResource> [0..];
        include_synonyms: bool [1..];
        include_documentation: bool [3..];
    }

    DescribeConfigsResource {
        resource_type: i8 [0..];
        resource_name: Str [0..];
        configuration_keys: Option<Vec<Str>> [0..] null [0..] = Some(Vec::new());
    }
}
