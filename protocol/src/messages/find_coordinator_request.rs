// Generated from Kafka's schemas by scripts/generate-messages. Do not edit.

crate::codec::message! {
    request FindCoordinatorRequest [0..=6] flexible [3..] key FIND_COORDINATOR response FindCoordinatorResponse;

    FindCoordinatorRequest {
        key: Str [0..=3];
        key_type: i8 [1..];
        coordinator_keys: Vec<Str> [4..];
    }
}
