//! Signs tokens for tests, with a key that it makes itself.

use base64::prelude::*;
use ring::rand::SystemRandom;
use ring::signature::{ECDSA_P256_SHA256_FIXED_SIGNING as ES256, EcdsaKeyPair, KeyPair};
use serde_json::json;

pub struct Issuer {
    id: String,
    key: EcdsaKeyPair,
}

impl Issuer {
    pub fn new() -> Issuer {
        let random = SystemRandom::new();
        let pkcs8 = EcdsaKeyPair::generate_pkcs8(&ES256, &random).expect("a new key");
        let key = EcdsaKeyPair::from_pkcs8(&ES256, pkcs8.as_ref(), &random).expect("the key that we just made");
        Issuer { id: crate::sasl::scram::nonce(), key }
    }

    /// What `sasl.oauthbearer.jwks.endpoint.url` must lead to.
    pub fn jwks(&self) -> String {
        let (x, y) = self.key.public_key().as_ref()[1..].split_at(32);
        json!({"keys": [{"kty": "EC", "crv": "P-256", "kid": self.id, "x": encode(x), "y": encode(y)}]}).to_string()
    }

    /// `claims` is a JSON object. A broker wants `sub`, `iss`, `aud`, `iat` and `exp`.
    pub fn sign(&self, claims: &str) -> String {
        let signed = format!("{}.{}", encode(json!({"alg": "ES256", "kid": self.id}).to_string()), encode(claims));
        let signature = self.key.sign(&SystemRandom::new(), signed.as_bytes()).expect("a signature");
        format!("{signed}.{}", encode(signature))
    }

    #[cfg(test)]
    pub(crate) fn unsigned(claims: &str) -> String {
        format!("{}.{}.", encode(r#"{"alg":"none"}"#), encode(claims))
    }
}

impl Default for Issuer {
    fn default() -> Issuer {
        Issuer::new()
    }
}

fn encode(bytes: impl AsRef<[u8]>) -> String {
    BASE64_URL_SAFE_NO_PAD.encode(bytes)
}
