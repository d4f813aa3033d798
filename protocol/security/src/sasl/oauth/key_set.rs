//! A provider's public keys (a JWKS, RFC 7517), and the check of a token's signature.

use base64::prelude::*;
use jsonwebtoken::{Algorithm, DecodingKey, Validation};
use serde::Deserialize;
use serde_json::{Map, Value};

pub(super) type Claims = Map<String, Value>;

pub(super) struct KeySet(Vec<Key>);

struct Key {
    id: Option<String>,
    /// A token cannot choose any other, so it cannot have a public key taken for a shared secret.
    algorithms: Vec<Algorithm>,
    public: DecodingKey,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(super) enum Unverified {
    Malformed,
    Unsigned,
    UnknownKey,
    Forged,
}

#[derive(Deserialize)]
struct Header {
    alg: String,
    kid: Option<String>,
    /// Extensions that a reader must understand. We know none.
    crit: Option<Value>,
}

impl KeySet {
    /// Passes over keys that are not for signatures or are of a kind that we lack, as a provider may list those too.
    pub(super) fn parse(json: &[u8]) -> Result<KeySet, &'static str> {
        let document: Value = serde_json::from_slice(json).map_err(|_| "is not JSON")?;
        let keys: Vec<Key> =
            document["keys"].as_array().ok_or("is not a JWKS")?.iter().filter_map(Key::parse).collect();
        Ok(KeySet(keys))
    }

    pub(super) fn is_empty(&self) -> bool {
        self.0.is_empty()
    }

    /// The token's claims, if one of these keys signed them. What they say is not looked at.
    pub(super) fn verify(&self, token: &str) -> Result<Claims, Unverified> {
        let header: Header = part(token, 0).ok_or(Unverified::Malformed)?;
        if header.crit.is_some() {
            return Err(Unverified::Malformed);
        }
        if header.alg.eq_ignore_ascii_case("none") || token.ends_with('.') {
            return Err(Unverified::Unsigned);
        }
        let algorithm = header.alg.parse().map_err(|_| Unverified::UnknownKey)?;
        let fits = |key: &&Key| key.algorithms.contains(&algorithm) && (header.kid.is_none() || key.id == header.kid);
        let mut keys = self.0.iter().filter(fits).peekable();
        keys.peek().ok_or(Unverified::UnknownKey)?;
        let mut signature_only = Validation::new(algorithm);
        signature_only.required_spec_claims.clear();
        signature_only.validate_exp = false;
        signature_only.validate_aud = false;
        let verified = keys.find_map(|key| jsonwebtoken::decode(token, &key.public, &signature_only).ok());
        verified.map(|token| token.claims).ok_or(Unverified::Forged)
    }
}

/// One of a token's parts between dots, unverified.
pub(super) fn part<T: serde::de::DeserializeOwned>(token: &str, index: usize) -> Option<T> {
    serde_json::from_slice(&BASE64_URL_SAFE_NO_PAD.decode(token.split('.').nth(index)?).ok()?).ok()
}

impl Key {
    fn parse(jwk: &Value) -> Option<Key> {
        use Algorithm::*;
        if jwk["use"].as_str().is_some_and(|purpose| purpose != "sig") {
            return None;
        }
        let text = |name: &str| jwk[name].as_str().map(|text| text.trim_end_matches('='));
        let (possible, public): (&[Algorithm], _) = match (text("kty")?, text("crv")) {
            ("RSA", _) => {
                let public = DecodingKey::from_rsa_raw_components(&integer(text("n")?)?, &integer(text("e")?)?);
                (&[RS256, RS384, RS512, PS256, PS384, PS512], public)
            }
            ("EC", Some("P-256")) => (&[ES256], DecodingKey::from_ec_components(text("x")?, text("y")?).ok()?),
            ("EC", Some("P-384")) => (&[ES384], DecodingKey::from_ec_components(text("x")?, text("y")?).ok()?),
            ("OKP", Some("Ed25519")) => (&[EdDSA], DecodingKey::from_ed_components(text("x")?).ok()?),
            _ => return None,
        };
        let algorithms = match text("alg") {
            Some(name) => vec![name.parse().ok().filter(|only| possible.contains(only))?],
            None => possible.to_vec(),
        };
        Some(Key { id: jwk["kid"].as_str().map(str::to_owned), algorithms, public })
    }
}

/// Providers written in Java often put a zero in front, for the sign, which ring would refuse.
fn integer(base64: &str) -> Option<Vec<u8>> {
    Some(BASE64_URL_SAFE_NO_PAD.decode(base64).ok()?.into_iter().skip_while(|&byte| byte == 0).collect())
}
