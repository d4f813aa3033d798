// Generated from Kafka's schemas by scripts/generate-messages. Do not edit.

crate::codec::message! {
    response ConsumerGroupDescribeResponse [0..=1] flexible [0..];

    ConsumerGroupDescribeResponse {
        throttle_time_ms: i32 [0..];
        groups: Vec<DescribedGroup> [0..];
    }

    DescribedGroup {
        error_code: ErrorCode [0..];
        error_message: Option<Str> [0..] null [0..];
        group_id: Str [0..];
        group_state: Str [0..];
        group_epoch: i32 [0..];
        assignment_epoch: i32 [0..];
        assignor_name: Str [0..];
        members: Vec<Member> [0..];
        authorized_operations: i32 [0..] = -2147483648;
    }

    Member {
        member_id: Str [0..];
        instance_id: Option<Str> [0..] null [0..];
        rack_id: Option<Str> [0..] null [0..];
        member_epoch: i32 [0..];
        client_id: Str [0..];
        client_host: Str [0..];
        subscribed_topic_names: Vec<Str> [0..];
        subscribed_topic_regex: Option<Str> [0..] null [0..];
        assignment: Assignment [0..];
        target_assignment: Assignment [0..];
        member_type: i8 [1..] = -1;
    }

    TopicPartitions {
        topic_id: Uuid [0..];
        topic_name: Str [0..];
        partitions: Vec<i32> [0..];
    }

    Assignment {
        topic_partitions: Vec<TopicPartitions> [0..];
    }
}
