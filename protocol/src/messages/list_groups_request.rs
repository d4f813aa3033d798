// Generated from Kafka's schemas by scripts/generate-messages. Do not edit.

crate::codec::message! {
    request ListGroupsRequest [0..=5] flexible [3..] key LIST_GROUPS response ListGroupsResponse;

    ListGroupsRequest {
        states_filter: Vec<Str> [4..];
        types_filter: Vec<Str> [5..];
    }
}
