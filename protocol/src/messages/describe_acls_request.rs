// Generated from Kafka's schemas by scripts/generate-messages. Do not edit.

crate::codec::message! {
    request DescribeAclsRequest [1..=3] flexible [2..] key DESCRIBE_ACLS response DescribeAclsResponse;

    DescribeAclsRequest {
        resource_type_filter: i8 [0..];
        resource_name_filter: Option<Str> [0..] null [0..] = Some(Str::default());
        pattern_type_filter: i8 [1..] = 3;
        principal_filter: Option<Str> [0..] null [0..] = Some(Str::default());
        host_filter: Option<Str> [0..] null [0..] = Some(Str::default());
        operation: i8 [0..];
        permission_type: i8 [0..];
    }
}
