//! Sets and deletes SCRAM credentials, with Kafka's checks and its messages.

use std::collections::BTreeMap;

use bobbin_protocol::{ErrorCode, Str};
use rkyv::{Archive, Deserialize, Serialize};

use super::ledger::Ledger;
use super::{MAX_RECORDS_PER_REQUEST, size};
use crate::record::SecurityRecord;
use crate::{Image, Refusal, ScramCredential, ScramMechanism};

const MIN_ITERATIONS: u32 = 4096;
const MAX_ITERATIONS: u32 = 16384;
/// A salt is sent to whoever names its user, before any login. Clients make salts of under 64 bytes.
const MAX_SALT_BYTES: usize = 1024;

/// A credential as a client asked for it, unchecked.
#[derive(Clone, Debug, PartialEq, Eq, Archive, Serialize, Deserialize)]
pub struct ScramChange {
    pub user: Str,
    /// The code of a [`ScramMechanism`].
    pub mechanism: i8,
    /// `None` deletes it.
    pub credential: Option<ScramCredential>,
}

/// Gives one result for each distinct user, in order of name. Nothing changes for a user who is named twice.
pub(super) fn alter(ledger: &mut Ledger, changes: Vec<ScramChange>) -> Vec<(Str, Result<(), Refusal>)> {
    let mut verdicts = BTreeMap::new();
    for change in changes {
        let twice = "A user credential cannot be altered twice in the same request";
        let user = change.user.clone();
        let verdict = match verdicts.remove(&user) {
            None => check(ledger.image(), &change).map(|mechanism| (mechanism, change.credential)),
            Some(Ok(_)) => Err(Refusal::new(ErrorCode::DUPLICATE_RESOURCE, twice)),
            Some(refused) => refused,
        };
        verdicts.insert(user, verdict);
    }
    let is_too_many = verdicts.len() > MAX_RECORDS_PER_REQUEST;
    let carry_out = |(user, verdict): (Str, Result<_, Refusal>)| {
        let verdict = if is_too_many { Err(super::too_many_records()) } else { verdict };
        let result = verdict.and_then(|(mechanism, credential)| put(ledger, &user, mechanism, credential));
        (user, result)
    };
    verdicts.into_iter().map(carry_out).collect()
}

/// Adds the first users that a node's settings name. Each is taken once in a cluster's life, and replaces nothing.
pub(super) fn seed(ledger: &mut Ledger, users: Vec<ScramChange>) {
    for change in users.into_iter().filter(|change| change.credential.is_some()) {
        let Ok(mechanism) = check(ledger.image(), &change) else { continue };
        let user = &change.user;
        if ledger.image().was_scram_seeded(user, mechanism) {
            continue;
        }
        let exists = ledger.image().scram_credential(user, mechanism).is_some();
        if exists || put(ledger, user, mechanism, change.credential).is_ok() {
            ledger.record(SecurityRecord::ScramSeeded(user.to_string(), mechanism));
        }
    }
}

fn put(
    ledger: &mut Ledger,
    user: &str,
    mechanism: ScramMechanism,
    credential: Option<ScramCredential>,
) -> Result<(), Refusal> {
    let before = size::of_credential(user, ledger.image().scram_credential(user, mechanism));
    ledger.check_room(size::of_credential(user, credential.as_ref()).saturating_sub(before))?;
    ledger.record(SecurityRecord::Scram(user.to_owned(), mechanism, credential));
    Ok(())
}

fn check(image: &Image, change: &ScramChange) -> Result<ScramMechanism, Refusal> {
    let unacceptable = |message| Err(Refusal::new(ErrorCode::UNACCEPTABLE_CREDENTIAL, message));
    if change.user.is_empty() {
        return unacceptable("Username must not be empty");
    }
    let mechanism = ScramMechanism::from_code(change.mechanism)
        .ok_or_else(|| Refusal::new(ErrorCode::UNSUPPORTED_SASL_MECHANISM, "Unknown SCRAM mechanism"))?;
    match &change.credential {
        Some(credential) if credential.iterations < MIN_ITERATIONS => unacceptable("Too few iterations"),
        Some(credential) if credential.iterations > MAX_ITERATIONS => unacceptable("Too many iterations"),
        Some(credential) if credential.salt.len() > MAX_SALT_BYTES => unacceptable("The salt is too long"),
        Some(credential) if credential.stored_key.is_empty() => unacceptable("The salted password must not be empty"),
        None if image.scram_credential(&change.user, mechanism).is_none() => {
            Err(Refusal::new(ErrorCode::RESOURCE_NOT_FOUND, "Attempt to delete a user credential that does not exist"))
        }
        _ => Ok(mechanism),
    }
}
