// Generated from Kafka's schemas by scripts/generate-messages. Do not edit.

crate::codec::message! {
    request ApiVersionsRequest [0..=5] flexible [3..] key API_VERSIONS response ApiVersionsResponse;

    ApiVersionsRequest {
        client_software_name: Str [3..];
        client_software_version: Str [3..];
        cluster_id: Option<Str> [5..] null [5..];
        node_id: i32 [5..] = -1;
    }
}
