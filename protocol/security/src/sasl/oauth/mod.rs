//! OAUTHBEARER (RFC 7628, KIP-768), with tokens that are signed JWTs.

mod endpoint;
mod https;
#[cfg(any(test, feature = "authority"))]
mod issuer;
mod key_set;
mod keys;
#[cfg(test)]
mod tests;
mod tokens;
mod validator;

use std::str::FromStr;

#[cfg(any(test, feature = "authority"))]
pub use issuer::Issuer;
pub(super) use tokens::Tokens;
pub(super) use validator::Validator;

use super::{Mechanism, jaas};
use crate::{ConfigError, Properties};

/// Whether a key of `jwks` signed `token`. A server would take a thread and a file for each set of keys.
#[cfg(feature = "fuzzing")]
pub fn is_signed_by(jwks: &[u8], token: &str) -> bool {
    key_set::KeySet::parse(jwks).is_ok_and(|keys| keys.verify(token).is_ok())
}

/// The options of the JAAS entry, which hold the client's credentials and the `ssl.*` settings for the provider.
fn options(section: &jaas::Section) -> Properties {
    section.entries_for(Mechanism::OauthBearer).next().cloned().unwrap_or_default()
}

fn setting<T: FromStr>(settings: &Properties, key: &'static str, default: T) -> Result<T, ConfigError> {
    let Some(text) = settings.text(key) else { return Ok(default) };
    text.to_lowercase().parse().map_err(|_| ConfigError::new(key, "the value is of the wrong type or out of range"))
}
