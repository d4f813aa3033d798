// Generated from Kafka's schemas by scripts/generate-messages. Do not edit.

crate::codec::message! {
    request CreateAclsRequest [1..=3] flexible [2..] key CREATE_ACLS response CreateAclsResponse;

    CreateAclsRequest {
        creations: Vec<AclCreation> [0..];
    }

    AclCreation {
        resource_type: i8 [0..];
        resource_name: Str [0..];
        resource_pattern_type: i8 [1..] = 3;
        principal: Str [0..];
        host: Str [0..];
        operation: i8 [0..];
        permission_type: i8 [0..];
    }
}
