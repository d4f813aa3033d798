//! Between the SCRAM credentials that logins compute with, and those that the metadata stores.

use bobbin_cluster::ScramMechanism;
use bobbin_security::sasl::{self, ScramHash};

pub(crate) fn stored_as(hash: ScramHash) -> ScramMechanism {
    match hash {
        ScramHash::Sha256 => ScramMechanism::Sha256,
        ScramHash::Sha512 => ScramMechanism::Sha512,
    }
}

pub(crate) fn hash_of(mechanism: ScramMechanism) -> ScramHash {
    match mechanism {
        ScramMechanism::Sha256 => ScramHash::Sha256,
        ScramMechanism::Sha512 => ScramHash::Sha512,
    }
}

pub(crate) fn for_storing(credential: sasl::ScramCredential) -> bobbin_cluster::ScramCredential {
    let sasl::ScramCredential { salt, stored_key, server_key, iterations } = credential;
    bobbin_cluster::ScramCredential { salt, stored_key, server_key, iterations }
}

pub(crate) fn for_login(credential: &bobbin_cluster::ScramCredential) -> sasl::ScramCredential {
    let bobbin_cluster::ScramCredential { salt, stored_key, server_key, iterations } = credential.clone();
    sasl::ScramCredential { salt, stored_key, server_key, iterations }
}
