//! AlterUserScramCredentials, version 0 (KIP-554).
//!
//! A salted password is as good as the password for logging in, so only the keys made from it go to the controller.

use std::collections::BTreeSet;

use bobbin_cluster::{Command, Operation, Refusal, Reply, ScramChange, ScramCredential, ScramMechanism};
use bobbin_protocol::messages::alter_user_scram_credentials_request::ScramCredentialUpsertion;
use bobbin_protocol::messages::alter_user_scram_credentials_response::AlterUserScramCredentialsResult;
use bobbin_protocol::messages::{AlterUserScramCredentialsRequest, AlterUserScramCredentialsResponse};
use bobbin_protocol::{ErrorCode, Str};
use bobbin_security::sasl;

use crate::api::Call;
use crate::api::controller::{NO_TIMEOUT, ask, verdict};
use crate::security::scram::{for_storing, hash_of};

type Outcome = (Str, Result<(), Refusal>);

pub(super) async fn handle(call: Call, request: AlterUserScramCredentialsRequest) -> AlterUserScramCredentialsResponse {
    let deleted = request.deletions.iter().map(|deletion| deletion.name.clone());
    let users: BTreeSet<_> = deleted.chain(request.upsertions.iter().map(|it| it.name.clone())).collect();
    let for_all = |refusal: Refusal| users.into_iter().map(|user| (user, Err(refusal.clone()))).collect();
    let result = |(user, outcome): Outcome| {
        let (error_code, error_message) = verdict(outcome);
        AlterUserScramCredentialsResult { user, error_code, error_message }
    };
    let results = alter(&call, request).await.unwrap_or_else(for_all).into_iter().map(result).collect();
    AlterUserScramCredentialsResponse { throttle_time_ms: 0, results }
}

async fn alter(call: &Call, request: AlterUserScramCredentialsRequest) -> Result<Vec<Outcome>, Refusal> {
    call.require_on_cluster(Operation::Alter)?;
    let security = &call.client.security;
    let changes = security.offload(security.lane(&call.client), move || changes(request)).await;
    let changes = changes.map_err(|error| Refusal::new(ErrorCode::UNKNOWN_SERVER_ERROR, error.to_string()))?;
    let outcomes = ask(call, Command::AlterScram(changes), NO_TIMEOUT, |reply| match reply {
        Reply::AlterScram(outcomes) => Some(outcomes),
        _ => None,
    });
    outcomes.await
}

/// Takes three hashes for each of what may be many thousands of users.
fn changes(request: AlterUserScramCredentialsRequest) -> Vec<ScramChange> {
    let deletions = request.deletions.into_iter();
    let deletions = deletions.map(|it| ScramChange { user: it.name, mechanism: it.mechanism, credential: None });
    let upsertions = request.upsertions.into_iter();
    let upsertions =
        upsertions.map(|it| ScramChange { credential: Some(credential(&it)), user: it.name, mechanism: it.mechanism });
    deletions.chain(upsertions).collect()
}

/// What is wrong with it is for the controller to say. Without a mechanism or a salted password it has no keys.
fn credential(upsertion: &ScramCredentialUpsertion) -> ScramCredential {
    let (salted, salt) = (&upsertion.salted_password, upsertion.salt.to_vec());
    let iterations = upsertion.iterations.try_into().unwrap_or(0);
    match ScramMechanism::from_code(upsertion.mechanism).filter(|_| !salted.is_empty()).map(hash_of) {
        Some(hash) => for_storing(sasl::ScramCredential::from_salted_password(hash, salted, salt, iterations)),
        None => ScramCredential { salt, iterations, ..ScramCredential::default() },
    }
}
