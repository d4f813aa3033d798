//! The server's side: whether a token lets its bearer in, as whom and for how long.

use std::time::{Duration, SystemTime, UNIX_EPOCH};

use serde_json::{Value, json};

use super::endpoint::Endpoint;
use super::key_set::{Claims, Unverified};
use super::keys::{self, Keys};
use super::{options, setting};
use crate::sasl::gs2::Opening;
use crate::sasl::jaas;
use crate::sasl::server::{Refusal, quoted};
use crate::{ConfigError, Properties};

const AUDIENCE: &str = "sasl.oauthbearer.expected.audience";
const ISSUER: &str = "sasl.oauthbearer.expected.issuer";
const ANY_AUDIENCE: &str = "sasl.oauthbearer.allow.unverified.audience";
const ANY_ISSUER: &str = "sasl.oauthbearer.allow.unverified.issuer";

/// The end of the year 9999. A later time in a token counts as this one, so that sums with it cannot overflow.
const LATEST_SECONDS: f64 = 253_402_300_799.0;

pub struct Validator {
    keys: Keys,
    /// Empty if any will do.
    audiences: Vec<String>,
    issuer: Option<String>,
    subject_claim: String,
    skew: Duration,
}

pub struct Bearer {
    pub subject: String,
    pub expires: SystemTime,
}

impl Validator {
    pub fn new(settings: &Properties, section: &jaas::Section) -> Result<Validator, ConfigError> {
        let endpoint = Endpoint::new(keys::URL, settings, &options(section))?.ok_or_else(|| {
            ConfigError::new(keys::URL, "OAUTHBEARER needs the provider's keys, since unsigned tokens are never taken")
        })?;
        for (key, waiver) in [(AUDIENCE, ANY_AUDIENCE), (ISSUER, ANY_ISSUER)] {
            if settings.list(key).next().is_none() && !setting(settings, waiver, false)? {
                return Err(ConfigError::new(key, format!("OAUTHBEARER needs this, or else {waiver}=true")));
            }
        }
        Ok(Validator {
            audiences: settings.list(AUDIENCE).map(str::to_owned).collect(),
            issuer: settings.text(ISSUER).map(str::to_owned),
            subject_claim: settings.text("sasl.oauthbearer.sub.claim.name").unwrap_or("sub").to_owned(),
            skew: Duration::from_secs(setting(settings, "sasl.oauthbearer.clock.skew.seconds", 30_u32)?.into()),
            keys: Keys::new(endpoint, settings)?,
        })
    }

    pub(in crate::sasl) fn check(&self, message: &str, now: SystemTime) -> Result<Bearer, Refusal> {
        let (opening, token) = parse(message).ok_or_else(|| Refusal::vague("the message is malformed"))?;
        let claims = self.keys.verify(token).map_err(|unverified| invalid(describe(unverified), None))?;
        let subject = claims.get(&self.subject_claim).and_then(Value::as_str).map(str::trim);
        let Some(subject) = subject.filter(|subject| !subject.is_empty()) else {
            return Err(invalid(&format!("the token has no {} claim", self.subject_claim), None));
        };
        let expires = self.check_parties(&claims).and_then(|()| self.check_times(&claims, now));
        let expires = expires.map_err(|problem| invalid(problem, Some(subject)))?;
        Refusal::unless_acting_as_itself(subject, &opening.acting_as)?;
        Ok(Bearer { subject: subject.to_owned(), expires })
    }

    fn check_parties(&self, claims: &Claims) -> Result<(), &'static str> {
        if self.issuer.is_some() && self.issuer.as_deref() != claims.get("iss").and_then(Value::as_str) {
            return Err("the token is from another issuer");
        }
        let named = match claims.get("aud") {
            Some(Value::Array(several)) => several.as_slice(),
            one => one.map(std::slice::from_ref).unwrap_or_default(),
        };
        if !self.audiences.is_empty() && !self.audiences.iter().any(|ours| named.iter().any(|one| one == ours)) {
            return Err("the token is for another audience");
        }
        Ok(())
    }

    /// When the login ends.
    fn check_times(&self, claims: &Claims, now: SystemTime) -> Result<SystemTime, &'static str> {
        let time = |claim: &str| {
            let seconds = claims.get(claim)?.as_f64()?.clamp(0.0, LATEST_SECONDS);
            Some(UNIX_EPOCH + Duration::from_secs(seconds as u64))
        };
        time("iat").ok_or("the token has no iat claim")?;
        let expires = time("exp").ok_or("the token has no exp claim")?;
        if claims.contains_key("nbf") && time("nbf").is_none_or(|valid_from| now + self.skew < valid_from) {
            return Err("the token is not valid yet");
        }
        // A token that only the skew lets in would otherwise get a session that is already over.
        [expires, expires + self.skew].into_iter().find(|&end| now < end).ok_or("the token has expired")
    }
}

/// Extensions are passed over: Kafka gives them only to plug-ins.
fn parse(message: &str) -> Option<(Opening<'_>, &str)> {
    let opening = Opening::parse(message)?;
    let mut pairs = opening.body.strip_prefix('\x01')?.strip_suffix("\x01\x01")?.split('\x01');
    let (scheme, token) = pairs.find_map(|pair| pair.strip_prefix("auth="))?.split_once(' ')?;
    scheme.eq_ignore_ascii_case("bearer").then_some((opening, token.trim()))
}

fn describe(unverified: Unverified) -> &'static str {
    match unverified {
        Unverified::Malformed => "the token is not a JWT that we can read",
        Unverified::Unsigned => "the token is not signed",
        Unverified::UnknownKey => "the token is signed with an unknown key",
        Unverified::Forged => "the token's signature is wrong",
    }
}

/// The status is Kafka's. It goes out as the login's error at once, because some clients hang up on RFC 7628's error
/// challenge: they would show no reason, and the failure would be neither delayed nor audited.
fn invalid(problem: &str, subject: Option<&str>) -> Refusal {
    let for_client = format!(r#"{{"status":"invalid_token", "error_description":{}}}"#, json!(problem));
    Refusal::telling(for_client, subject.map_or(problem.to_owned(), |user| format!("user {}: {problem}", quoted(user))))
}
