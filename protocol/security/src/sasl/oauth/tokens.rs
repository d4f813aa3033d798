//! The client's side: a token from a file, or from a provider by the client credentials grant (RFC 6749, 4.4).

use std::sync::{Mutex, PoisonError};
use std::time::{Duration, SystemTime, UNIX_EPOCH};

use base64::prelude::*;
use serde_json::Value;

use super::endpoint::{Endpoint, Web};
use super::{key_set, options, setting};
use crate::sasl::jaas;
use crate::{ConfigError, Properties};

const URL: &str = "sasl.oauthbearer.token.endpoint.url";
const CLIENT_ID: &str = "sasl.oauthbearer.client.credentials.client.id";
const CLIENT_SECRET: &str = "sasl.oauthbearer.client.credentials.client.secret";
const RENEW_AT: &str = "sasl.login.refresh.window.factor";

/// After a failure, logins do not ask the provider again for this long.
const RETRY_GAP: Duration = Duration::from_secs(1);

pub struct Tokens {
    source: Source,
    /// Each as `key=value` and a separator.
    extensions: String,
}

enum Source {
    /// Read for each login, since something else renews it.
    File(Endpoint),
    Provider(Grant),
}

struct Grant {
    provider: Web,
    authorization: String,
    form: String,
    /// The share of a token's life after which we ask for the next.
    renew_at: f64,
    held: Mutex<Held>,
}

struct Held {
    token: Result<String, String>,
    ask_again: SystemTime,
    expires: SystemTime,
}

impl Tokens {
    pub fn new(settings: &Properties, section: &jaas::Section) -> Result<Tokens, ConfigError> {
        let options = options(section);
        let source = match Endpoint::new(URL, settings, &options)? {
            Some(Endpoint::Web(provider)) => Source::Provider(Grant::new(provider, settings, &options)?),
            Some(file) => Source::File(file),
            None => {
                return Err(ConfigError::new(
                    URL,
                    "logging in with OAUTHBEARER needs this: we make no unsigned tokens",
                ));
            }
        };
        let extensions = options.iter().filter_map(|(name, value)| Some((name.strip_prefix("extension_")?, value)));
        Ok(Tokens { source, extensions: extensions.map(|(name, value)| format!("{name}={value}\x01")).collect() })
    }

    /// The client's first message.
    pub fn message(&self, now: SystemTime) -> Result<String, String> {
        let token = match &self.source {
            Source::File(file) => String::from_utf8_lossy(&file.read()?).trim().to_owned(),
            Source::Provider(grant) => grant.token(now)?,
        };
        Ok(format!("n,,\x01auth=Bearer {token}\x01{}\x01", self.extensions))
    }
}

impl Grant {
    fn new(provider: Web, settings: &Properties, options: &Properties) -> Result<Grant, ConfigError> {
        let encode = setting(settings, "sasl.oauthbearer.header.urlencode", false)?;
        let credential = |key, option| match settings.text(key).or_else(|| options.text(option)) {
            Some(text) => Ok(if encode { form_encoded(text) } else { text.to_owned() }),
            None => Err(ConfigError::new(key, format!("set this, or the JAAS option {option}"))),
        };
        let pair = format!("{}:{}", credential(CLIENT_ID, "clientId")?, credential(CLIENT_SECRET, "clientSecret")?);
        let scope = settings.text("sasl.oauthbearer.scope").or_else(|| options.text("scope"));
        let scope = scope.map(|scope| format!("&scope={}", form_encoded(scope))).unwrap_or_default();
        let renew_at = setting(settings, RENEW_AT, 0.8)?;
        if !(0.5..=1.0).contains(&renew_at) {
            return Err(ConfigError::new(RENEW_AT, "expected a number from 0.5 to 1.0"));
        }
        Ok(Grant {
            provider,
            authorization: format!("Basic {}", BASE64_STANDARD.encode(pair)),
            form: format!("grant_type=client_credentials{scope}"),
            renew_at,
            held: Mutex::new(Held { token: Err(String::new()), ask_again: UNIX_EPOCH, expires: UNIX_EPOCH }),
        })
    }

    /// Logins wait for each other here, so that the provider is asked once for all of them.
    fn token(&self, now: SystemTime) -> Result<String, String> {
        let mut held = self.held.lock().unwrap_or_else(PoisonError::into_inner);
        if held.ask_again <= now {
            let began = std::time::Instant::now();
            match self.ask() {
                Ok((token, expires)) => {
                    let life = expires.duration_since(now).unwrap_or_default();
                    *held = Held { token: Ok(token), ask_again: now + life.mul_f64(self.renew_at), expires };
                }
                Err(problem) => {
                    held.ask_again = now + began.elapsed() + RETRY_GAP;
                    if held.expires <= now {
                        held.token = Err(problem);
                    }
                }
            }
        }
        held.token.clone()
    }

    /// A new token, and when it expires.
    fn ask(&self) -> Result<(String, SystemTime), String> {
        let answer = self.provider.post_form(&self.authorization, &self.form)?;
        let answer: Value = serde_json::from_slice(&answer).unwrap_or_default();
        let token = answer["access_token"].as_str().unwrap_or_default().trim();
        let expires = key_set::part::<Value>(token, 1).and_then(|claims| claims["exp"].as_f64());
        let expires =
            expires.ok_or_else(|| format!("{} gave no access_token that is a JWT with an expiry", self.provider))?;
        Ok((token.to_owned(), UNIX_EPOCH + Duration::from_secs((expires as u32).into())))
    }
}

fn form_encoded(text: &str) -> String {
    let encode = |byte: u8| match byte {
        b' ' => "+".to_owned(),
        _ if byte.is_ascii_alphanumeric() || b"-_.*".contains(&byte) => char::from(byte).to_string(),
        _ => format!("%{byte:02X}"),
    };
    text.bytes().map(encode).collect()
}
