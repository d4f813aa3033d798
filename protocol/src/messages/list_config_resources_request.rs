// Generated from Kafka's schemas by scripts/generate-messages. Do not edit.

crate::codec::message! {
    request ListConfigResourcesRequest [0..=1] flexible [0..] key LIST_CONFIG_RESOURCES response ListConfigResourcesResponse;

    ListConfigResourcesRequest {
        resource_types: Vec<i8> [1..];
    }
}
