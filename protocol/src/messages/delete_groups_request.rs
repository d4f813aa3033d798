// Generated from Kafka's schemas by scripts/generate-messages. Do not edit.

crate::codec::message! {
    request DeleteGroupsRequest [0..=3] flexible [2..] key DELETE_GROUPS response DeleteGroupsResponse;

    DeleteGroupsRequest {
        groups_names: Vec<Str> [0..];
    }
}
