// Generated from Kafka's schemas by scripts/generate-messages. Do not edit.

crate::codec::message! {
    response DescribeUserScramCredentialsResponse [0..=0] flexible [0..];

    DescribeUserScramCredentialsResponse {
        throttle_time_ms: i32 [0..];
        error_code: ErrorCode [0..];
        error_message: Option<Str> [0..] null [0..] = Some(Str::default());
        results: Vec<DescribeUserScramCredentialsResult> [0..];
    }

    DescribeUserScramCredentialsResult {
        user: Str [0..];
        error_code: ErrorCode [0..];
        error_message: Option<Str> [0..] null [0..] = Some(Str::default());
        credential_infos: Vec<CredentialInfo> [0..];
    }

    CredentialInfo {
        mechanism: i8 [0..];
        iterations: i32 [0..];
    }
}
