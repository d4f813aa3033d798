//! What the cluster keeps to check SCRAM logins (KIP-554). It never sees a password.

use std::collections::{BTreeMap, BTreeSet};
use std::fmt;
use std::sync::Arc;

use rkyv::{Archive, Deserialize, Serialize};

/// `as i8` gives Kafka's code, which is also what is stored.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub enum ScramMechanism {
    Sha256 = 1,
    Sha512 = 2,
}

impl ScramMechanism {
    pub const EVERY: [ScramMechanism; 2] = [ScramMechanism::Sha256, ScramMechanism::Sha512];

    pub fn from_code(code: i8) -> Option<ScramMechanism> {
        ScramMechanism::EVERY.into_iter().find(|mechanism| *mechanism as i8 == code)
    }
}

/// The keys of RFC 5802.
#[derive(Clone, Default, PartialEq, Eq, Archive, Serialize, Deserialize)]
pub struct ScramCredential {
    pub salt: Vec<u8>,
    pub stored_key: Vec<u8>,
    pub server_key: Vec<u8>,
    pub iterations: u32,
}

/// The keys would let a reader try passwords at leisure.
impl fmt::Debug for ScramCredential {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("ScramCredential").field("iterations", &self.iterations).finish_non_exhaustive()
    }
}

#[derive(Clone, Debug, Default, PartialEq)]
pub(crate) struct ScramUsers {
    /// No user is without a credential.
    credentials: BTreeMap<Arc<str>, [Option<Arc<ScramCredential>>; 2]>,
    /// The first users that a node's settings have brought. They are never brought again, so a deletion lasts.
    pub seeded: BTreeSet<(String, ScramMechanism)>,
}

impl ScramUsers {
    pub fn get(&self, user: &str, mechanism: ScramMechanism) -> Option<&ScramCredential> {
        self.credentials.get(user)?[slot(mechanism)].as_deref()
    }

    pub fn names(&self) -> impl Iterator<Item = &str> {
        self.credentials.keys().map(|user| &**user)
    }

    pub fn iter(&self) -> impl Iterator<Item = (&str, ScramMechanism, &ScramCredential)> {
        let pairs = self.names().flat_map(|user| ScramMechanism::EVERY.map(|mechanism| (user, mechanism)));
        pairs.filter_map(|(user, mechanism)| Some((user, mechanism, self.get(user, mechanism)?)))
    }

    pub fn put(&mut self, user: &str, mechanism: ScramMechanism, credential: Option<ScramCredential>) {
        let slots = self.credentials.entry(user.into()).or_default();
        slots[slot(mechanism)] = credential.map(Arc::new);
        if slots.iter().all(Option::is_none) {
            self.credentials.remove(user);
        }
    }
}

fn slot(mechanism: ScramMechanism) -> usize {
    mechanism as usize - 1
}
