//! The settings that a group may have of its own (KIP-848). Kafka's others are for share and streams groups.

use super::def::*;

table! {
    from row 0;
    Status::InEffect => {
        CONSUMER_SESSION_TIMEOUT_MS: i32 = int("consumer.session.timeout.ms").or("45000").at_least(1)
            .inherits("group.consumer.session.timeout.ms"),
            "A member that is silent for this long is removed.";
        CONSUMER_HEARTBEAT_INTERVAL_MS: i32 = int("consumer.heartbeat.interval.ms").or("5000").at_least(1)
            .inherits("group.consumer.heartbeat.interval.ms"),
            "How often members are told to send heartbeats.";
        CONSUMER_ASSIGNMENT_INTERVAL_MS: i32 = int("consumer.assignment.interval.ms").or("1000").at_least(0)
            .inherits("group.consumer.assignment.interval.ms"),
            "The least time between two runs of the assignor, so that many joins share one.";
    }
}

/// How the names of Kafka's other group settings begin, and why Bobbin has none of them.
pub(crate) const ABSENT: &[(&str, Lack)] = &[
    ("consumer.assignor.offload.enable", Lack::KafkaInternals),
    ("errors.deadletterqueue.", Lack::OtherGroups),
    ("share.", Lack::OtherGroups),
    ("streams.", Lack::OtherGroups),
];
