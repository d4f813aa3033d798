// Generated from Kafka's schemas by scripts/generate-messages. Do not edit.

crate::codec::message! {
    data ConsumerGroupTargetAssignmentMemberKey [0..=0] record 7;

    ConsumerGroupTargetAssignmentMemberKey {
        group_id: Str [0..=0];
        member_id: Str [0..=0];
    }
}
