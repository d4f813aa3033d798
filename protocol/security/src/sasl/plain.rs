//! PLAIN (RFC 4616), with users from the `user_<name>` options of a JAAS entry.

use std::collections::HashMap;

use ring::digest::{Digest, SHA256, digest};
use subtle::ConstantTimeEq;

use super::server::{Refusal, quoted};
use super::{Mechanism, jaas};
use crate::ConfigError;

/// Passwords are compared by their digests, so that the time taken does not tell their length.
pub(super) struct Users(HashMap<String, Digest>);

impl Users {
    pub(super) fn new(section: &jaas::Section) -> Result<Users, ConfigError> {
        let mut entries = section.entries_for(Mechanism::Plain).peekable();
        if entries.peek().is_none() {
            let entry = format!("{} required user_<name>=\"<password>\";", Mechanism::Plain.login_module());
            return Err(ConfigError::new(jaas::KEY, format!("PLAIN needs this, or the JAAS file, to have {entry}")));
        }
        let mut users = HashMap::new();
        for (option, password) in entries.flat_map(|options| options.iter()) {
            if let Some(user) = option.strip_prefix("user_") {
                users.entry(user.to_owned()).or_insert_with(|| digest(&SHA256, password.as_bytes()));
            }
        }
        Ok(Users(users))
    }

    /// The user that `message` proves its sender to be.
    pub(super) fn check<'a>(&self, message: &'a str) -> Result<&'a str, Refusal> {
        let fields: Vec<&str> = message.splitn(4, '\0').collect();
        let [acting_as, user, password] = fields[..] else {
            let text = format!("Invalid SASL/PLAIN response: expected 3 tokens, got {}", fields.len());
            return Err(Refusal::telling(text, "the message is malformed"));
        };
        for (field, value) in [("username", user), ("password", password)] {
            if value.is_empty() {
                let text = format!("Authentication failed: {field} not specified");
                return Err(Refusal::telling(text, format!("the {field} is empty")));
            }
        }
        let given = digest(&SHA256, password.as_bytes());
        let problem = match self.0.get(user) {
            Some(expected) if bool::from(expected.as_ref().ct_eq(given.as_ref())) => {
                return Refusal::unless_acting_as_itself(user, acting_as).map(|()| user);
            }
            Some(_) => "wrong password for user",
            None => "unknown user",
        };
        Err(Refusal::telling(
            "Authentication failed: Invalid username or password",
            format!("{problem} {}", quoted(user)),
        ))
    }
}

pub(super) fn message(user: &str, password: &str) -> String {
    format!("\0{user}\0{password}")
}
