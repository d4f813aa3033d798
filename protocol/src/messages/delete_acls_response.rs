// Generated from Kafka's schemas by scripts/generate-messages. Do not edit.

crate::codec::message! {
    response DeleteAclsResponse [1..=3] flexible [2..];

    DeleteAclsResponse {
        throttle_time_ms: i32 [0..];
        filter_results: Vec<DeleteAclsFilterResult> [0..];
    }

    DeleteAclsFilterResult {
        error_code: ErrorCode [0..];
        error_message: Option<Str> [0..] null [0..] = Some(Str::default());
        matching_acls: Vec<DeleteAclsMatchingAcl> [0..];
    }

    DeleteAclsMatchingAcl {
        error_code: ErrorCode [0..];
        error_message: Option<Str> [0..] null [0..] = Some(Str::default());
        resource_type: i8 [0..];
        resource_name: Str [0..];
        pattern_type: i8 [1..] = 3;
        principal: Str [0..];
        host: Str [0..];
        operation: i8 [0..];
        permission_type: i8 [0..];
    }
}
