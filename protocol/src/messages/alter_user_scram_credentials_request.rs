// Generated from Kafka's schemas by scripts/generate-messages. Do not edit.

crate::codec::message! {
    request AlterUserScramCredentialsRequest [0..=0] flexible [0..] key ALTER_USER_SCRAM_CREDENTIALS response AlterUserScramCredentialsResponse;

    AlterUserScramCredentialsRequest {
        deletions: Vec<ScramCredentialDeletion> [0..];
        upsertions: Vec<ScramCredentialUpsertion> [0..];
    }

    ScramCredentialDeletion {
        name: Str [0..];
        mechanism: i8 [0..];
    }

    ScramCredentialUpsertion {
        name: Str [0..];
        mechanism: i8 [0..];
        iterations: i32 [0..];
        salt: Bytes [0..];
        salted_password: Bytes [0..];
    }
}
