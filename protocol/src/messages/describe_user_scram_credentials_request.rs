// Generated from Kafka's schemas by scripts/generate-messages. Do not edit.

crate::codec::message! {
    request DescribeUserScramCredentialsRequest [0..=0] flexible [0..] key DESCRIBE_USER_SCRAM_CREDENTIALS response DescribeUserScramCredentialsResponse;

    DescribeUserScramCredentialsRequest {
        users: Option<Vec<UserName>> [0..] null [0..] = Some(Vec::new());
    }

    UserName {
        name: Str [0..];
    }
}
