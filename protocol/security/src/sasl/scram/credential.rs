//! What a server keeps in place of a password, and the hashing that leads to it.

use std::fmt;
use std::num::NonZeroU32;
use std::ops::RangeInclusive;

use ring::{digest, hmac, pbkdf2};

#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub enum ScramHash {
    Sha256,
    Sha512,
}

#[derive(Clone, PartialEq, Eq)]
pub struct ScramCredential {
    pub salt: Vec<u8>,
    pub stored_key: Vec<u8>,
    pub server_key: Vec<u8>,
    pub iterations: u32,
}

impl ScramCredential {
    /// What Kafka allows when a credential is set.
    pub const ITERATIONS: RangeInclusive<u32> = 4096..=16384;

    /// Takes milliseconds, by design.
    pub fn from_password(hash: ScramHash, password: &str, salt: Vec<u8>, iterations: u32) -> ScramCredential {
        ScramCredential::from_salted_password(
            hash,
            &hash.salted_password(password, &salt, iterations),
            salt,
            iterations,
        )
    }

    pub fn from_salted_password(hash: ScramHash, salted: &[u8], salt: Vec<u8>, iterations: u32) -> ScramCredential {
        let stored_key = hash.digest(&hash.client_key(salted));
        ScramCredential { salt, stored_key, server_key: hash.hmac(salted, "Server Key"), iterations }
    }

    pub fn random_salt() -> Vec<u8> {
        super::random::<24>().to_vec()
    }
}

/// The keys would let their reader guess at the password, or pose as the server.
impl fmt::Debug for ScramCredential {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("ScramCredential").field("iterations", &self.iterations).finish_non_exhaustive()
    }
}

impl ScramHash {
    fn algorithms(self) -> (hmac::Algorithm, pbkdf2::Algorithm) {
        match self {
            ScramHash::Sha256 => (hmac::HMAC_SHA256, pbkdf2::PBKDF2_HMAC_SHA256),
            ScramHash::Sha512 => (hmac::HMAC_SHA512, pbkdf2::PBKDF2_HMAC_SHA512),
        }
    }

    pub fn salted_password(self, password: &str, salt: &[u8], iterations: u32) -> Vec<u8> {
        let (hmac, pbkdf2) = self.algorithms();
        let iterations = NonZeroU32::new(iterations).unwrap_or(NonZeroU32::MIN);
        let mut salted = vec![0; hmac.digest_algorithm().output_len()];
        pbkdf2::derive(pbkdf2, iterations, salt, password.as_bytes(), &mut salted);
        salted
    }

    pub(super) fn client_key(self, salted_password: &[u8]) -> Vec<u8> {
        self.hmac(salted_password, "Client Key")
    }

    pub(super) fn hmac(self, key: &[u8], text: &str) -> Vec<u8> {
        hmac::sign(&hmac::Key::new(self.algorithms().0, key), text.as_bytes()).as_ref().to_vec()
    }

    pub(super) fn digest(self, bytes: &[u8]) -> Vec<u8> {
        digest::digest(self.algorithms().0.digest_algorithm(), bytes).as_ref().to_vec()
    }
}
