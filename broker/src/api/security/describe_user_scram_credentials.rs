//! DescribeUserScramCredentials, version 0: each user's mechanisms and iterations, and never a salt or a key (KIP-554).

use std::collections::BTreeMap;

use bobbin_cluster::{Image, Operation, ScramMechanism};
use bobbin_protocol::messages::describe_user_scram_credentials_response::{
    CredentialInfo, DescribeUserScramCredentialsResult,
};
use bobbin_protocol::messages::{DescribeUserScramCredentialsRequest, DescribeUserScramCredentialsResponse};
use bobbin_protocol::{ErrorCode, Str};

use crate::api::Call;

pub(super) async fn handle(
    call: Call,
    request: DescribeUserScramCredentialsRequest,
) -> DescribeUserScramCredentialsResponse {
    let named = request.users.unwrap_or_default().into_iter().map(|user| user.name);
    if let Err(refusal) = call.require_on_cluster(Operation::Describe) {
        let results = named.map(|user| refused(user, refusal.code, refusal.message.clone())).collect();
        let (error_code, error_message) = (refusal.code, Some(refusal.message.into()));
        return DescribeUserScramCredentialsResponse { throttle_time_ms: 0, error_code, error_message, results };
    }
    let image = call.shard.metadata.image();
    let mut is_repeated = BTreeMap::new();
    for user in named {
        is_repeated.entry(user).and_modify(|is_repeated| *is_repeated = true).or_insert(false);
    }
    if is_repeated.is_empty() {
        is_repeated.extend(image.scram_users().map(|user| (Str::copy_from(user), false)));
    }
    let results = is_repeated.into_iter().map(|(user, is_repeated)| describe(&image, user, is_repeated)).collect();
    DescribeUserScramCredentialsResponse { results, ..Default::default() }
}

fn describe(image: &Image, user: Str, is_repeated: bool) -> DescribeUserScramCredentialsResult {
    if is_repeated {
        let message = format!("Cannot describe SCRAM credentials for the same user twice in a single request: {user}");
        return refused(user, ErrorCode::DUPLICATE_RESOURCE, message);
    }
    let info = |mechanism| {
        let iterations = image.scram_credential(&user, mechanism)?.iterations.cast_signed();
        Some(CredentialInfo { mechanism: mechanism as i8, iterations })
    };
    let credential_infos: Vec<_> = ScramMechanism::EVERY.into_iter().filter_map(info).collect();
    if credential_infos.is_empty() {
        let message = format!("Attempt to describe a user credential that does not exist: {user}");
        return refused(user, ErrorCode::RESOURCE_NOT_FOUND, message);
    }
    DescribeUserScramCredentialsResult { user, credential_infos, ..Default::default() }
}

fn refused(user: Str, error_code: ErrorCode, message: String) -> DescribeUserScramCredentialsResult {
    let error_message = Some(message.into());
    DescribeUserScramCredentialsResult { user, error_code, error_message, credential_infos: Vec::new() }
}
