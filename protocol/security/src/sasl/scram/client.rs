//! The client's three steps.

use base64::prelude::*;
use subtle::ConstantTimeEq;

use super::{ScramCredential, ScramHash, xor};
use crate::sasl::gs2;

const HEADER: &str = "n,,";

/// The server chooses how long we hash, before it has proved anything. This is well above what Kafka lets anyone set.
const MAX_ITERATIONS: u32 = 100_000;

/// A client that has sent its first message.
pub struct Greeted {
    hash: ScramHash,
    password: String,
    nonce: String,
    body: String,
}

/// A client that has sent its proof, and knows which signature a true server answers with.
pub struct Proved(Vec<u8>);

impl Greeted {
    pub fn new(hash: ScramHash, user: &str, password: &str, nonce: String) -> (Greeted, String) {
        let body = format!("n={},r={nonce}", gs2::escape(user));
        let message = format!("{HEADER}{body}");
        (Greeted { hash, password: password.to_owned(), nonce, body }, message)
    }

    pub fn answer(self, challenge: &str) -> Result<(Proved, String), String> {
        let (nonce, salt, iterations) =
            parse_challenge(challenge).ok_or("the server's SCRAM challenge is malformed")?;
        if !nonce.starts_with(&self.nonce) {
            return Err("the server's SCRAM challenge is for another login".to_owned());
        }
        if !(*ScramCredential::ITERATIONS.start()..=MAX_ITERATIONS).contains(&iterations) {
            return Err(format!("the server asks for {iterations} SCRAM iterations"));
        }
        let salted = self.hash.salted_password(&self.password, &salt, iterations);
        let keys = ScramCredential::from_salted_password(self.hash, &salted, salt, iterations);
        let unproved = format!("c={},r={nonce}", BASE64_STANDARD.encode(HEADER));
        let signed = format!("{},{challenge},{unproved}", self.body);
        let proof = xor(&self.hash.client_key(&salted), &self.hash.hmac(&keys.stored_key, &signed));
        let message = format!("{unproved},p={}", BASE64_STANDARD.encode(proof));
        Ok((Proved(self.hash.hmac(&keys.server_key, &signed)), message))
    }
}

impl Proved {
    pub fn check(&self, message: &str) -> Result<(), String> {
        let signature =
            message.split(',').next().and_then(|field| BASE64_STANDARD.decode(field.strip_prefix("v=")?).ok());
        match signature {
            Some(signature) if bool::from(signature.ct_eq(&self.0)) => Ok(()),
            _ => Err("the server did not prove that it knows our SCRAM credential".to_owned()),
        }
    }
}

fn parse_challenge(challenge: &str) -> Option<(&str, Vec<u8>, u32)> {
    let mut fields = challenge.split(',');
    let mut field = |name: &str| fields.next()?.strip_prefix(name);
    Some((field("r=")?, BASE64_STANDARD.decode(field("s=")?).ok()?, field("i=")?.parse().ok()?))
}
