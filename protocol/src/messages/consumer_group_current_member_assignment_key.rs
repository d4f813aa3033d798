// Generated from Kafka's schemas by scripts/generate-messages. Do not edit.

crate::codec::message! {
    data ConsumerGroupCurrentMemberAssignmentKey [0..=0] record 8;

    ConsumerGroupCurrentMemberAssignmentKey {
        group_id: Str [0..=0];
        member_id: Str [0..=0];
    }
}
