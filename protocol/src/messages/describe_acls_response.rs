// Generated from Kafka's schemas by scripts/generate-messages. Do not edit.

crate::codec::message! {
    response DescribeAclsResponse [1..=3] flexible [2..];

    DescribeAclsResponse {
        throttle_time_ms: i32 [0..];
        error_code: ErrorCode [0..];
        error_message: Option<Str> [0..] null [0..] = Some(Str::default());
        resources: Vec<DescribeAclsResource> [0..];
    }

    DescribeAclsResource {
        resource_type: i8 [0..];
        resource_name: Str [0..];
        pattern_type: i8 [1..] = 3;
        acls: Vec<AclDescription> [0..];
    }

    AclDescription {
        principal: Str [0..];
        host: Str [0..];
        operation: i8 [0..];
        permission_type: i8 [0..];
    }
}
