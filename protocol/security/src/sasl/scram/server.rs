//! The server's two steps.

use base64::prelude::*;
use subtle::ConstantTimeEq;

use super::{ScramCredential, ScramHash, xor};
use crate::sasl::gs2::{self, Opening};
use crate::sasl::server::{Refusal, quoted};

/// The first message is kept until the second comes, and its sender has proved nothing yet. Real ones take 100 bytes.
const MAX_FIRST_MESSAGE_BYTES: usize = 4096;

/// A client that has named a known user, and has yet to prove it.
#[derive(Clone)]
pub struct Challenged {
    hash: ScramHash,
    user: String,
    header: String,
    client_nonce: String,
    nonce: String,
    /// Both messages so far, as the signatures cover them.
    transcript: String,
}

impl Challenged {
    /// Takes the client's first message, and gives the challenge.
    pub fn new(
        hash: ScramHash,
        message: &str,
        server_nonce: &str,
        find: &dyn Fn(&str) -> Option<ScramCredential>,
    ) -> Result<(Challenged, String), Refusal> {
        let (opening, user, client_nonce) =
            parse_first(message).ok_or_else(|| Refusal::vague("the first message is malformed"))?;
        if opening.body.split(',').any(|extension| extension.eq_ignore_ascii_case("tokenauth=true")) {
            let text = "Authentication failed: delegation tokens are not supported";
            return Err(Refusal::telling(text, format!("{} is a delegation token", quoted(&user))));
        }
        Refusal::unless_acting_as_itself(&user, &opening.acting_as)?;
        let ScramCredential { salt, iterations, .. } = credential(&user, find)?;
        let nonce = format!("{client_nonce}{server_nonce}");
        let challenge = format!("r={nonce},s={},i={iterations}", BASE64_STANDARD.encode(salt));
        let transcript = format!("{},{challenge}", opening.body);
        let (header, client_nonce) = (opening.header.to_owned(), client_nonce.to_owned());
        Ok((Challenged { hash, user, header, client_nonce, nonce, transcript }, challenge))
    }

    pub fn user(&self) -> &str {
        &self.user
    }

    /// Takes the client's proof, and gives ours. The credential is looked up again, in case it has been revoked.
    pub fn check(&self, message: &str, find: &dyn Fn(&str) -> Option<ScramCredential>) -> Result<String, Refusal> {
        let refusal = |problem: &str| Refusal::vague(format!("{problem} for user {}", quoted(&self.user)));
        let (unproved, proof) = self.parse_final(message).ok_or_else(|| refusal("a malformed or replayed proof"))?;
        let ScramCredential { stored_key, server_key, .. } = credential(&self.user, find)?;
        let signed = format!("{},{unproved}", self.transcript);
        let signature = self.hash.hmac(&stored_key, &signed);
        let client_key = xor(&proof, &signature);
        if proof.len() != signature.len() || !bool::from(self.hash.digest(&client_key).ct_eq(&stored_key)) {
            return Err(refusal("wrong password"));
        }
        Ok(format!("v={}", BASE64_STANDARD.encode(self.hash.hmac(&server_key, &signed))))
    }

    /// The part that is signed, and the proof.
    fn parse_final<'a>(&self, message: &'a str) -> Option<(&'a str, Vec<u8>)> {
        let (unproved, proof) = message.rsplit_once(",p=")?;
        let mut fields = unproved.split(',');
        let header = BASE64_STANDARD.decode(fields.next()?.strip_prefix("c=")?).ok()?;
        let nonce = fields.next()?.strip_prefix("r=")?;
        // Java's classes leave out the `a=` when they repeat a header.
        let same_header = header == self.header.as_bytes() || header == self.header.replacen(",a=", ",", 1).as_bytes();
        // librdkafka before 2.6.1 puts its own nonce in front once more. Ours is still there, and is signed.
        let same_nonce = nonce == self.nonce || nonce.strip_prefix(&self.client_nonce) == Some(&self.nonce);
        (same_header && same_nonce).then_some((unproved, BASE64_STANDARD.decode(proof).ok()?))
    }
}

/// The opening, the user and the nonce.
fn parse_first(message: &str) -> Option<(Opening<'_>, String, &str)> {
    let opening = Opening::parse(message).filter(|_| message.len() <= MAX_FIRST_MESSAGE_BYTES)?;
    let mut fields = opening.body.split(',');
    let user = gs2::unescape(fields.next()?.strip_prefix("n=")?)?;
    let nonce = fields.next()?.strip_prefix("r=")?;
    let valid = !user.is_empty() && !nonce.is_empty() && nonce.bytes().all(|byte| byte.is_ascii_graphic());
    valid.then_some((opening, user, nonce))
}

fn credential(user: &str, find: &dyn Fn(&str) -> Option<ScramCredential>) -> Result<ScramCredential, Refusal> {
    find(user).ok_or_else(|| Refusal::vague(format!("unknown user {}", quoted(user))))
}
