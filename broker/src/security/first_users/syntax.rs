//! The arguments of `kafka-storage format --add-scram`, with commas between them:
//!
//! ```text
//! SCRAM-SHA-256=[name=alice,password=secret],SCRAM-SHA-512=[name=bob,iterations=8192,salt=BASE64,saltedpassword=BASE64]
//! ```
//!
//! A value in double quotes may hold commas and brackets. Any part of the text may be a password, so errors quote none.

use std::collections::BTreeMap;

use base64::Engine;
use base64::engine::general_purpose::STANDARD_PAD_INDIFFERENT;
use bobbin_security::sasl::{Mechanism, ScramCredential, ScramHash};

use super::FirstUser;
use crate::security::scram::{for_storing, stored_as};

const FIELDS: [&str; 5] = ["name", "password", "iterations", "salt", "saltedpassword"];
/// The controller takes no longer one.
const MAX_SALT_BYTES: usize = 1024;

type Fields<'a> = BTreeMap<&'a str, &'a str>;

pub(super) fn parse(mut text: &str) -> Result<Vec<FirstUser>, String> {
    let mut users: Vec<FirstUser> = Vec::new();
    loop {
        text = text.trim_start_matches(|c: char| c == ',' || c.is_whitespace());
        if text.is_empty() {
            return Ok(users);
        }
        let number = users.len() + 1;
        let user = take_user(&mut text).map_err(|problem| format!("user {number} {problem}"))?;
        if users.iter().any(|earlier| earlier.is(&user.name, user.mechanism)) {
            return Err(format!("user {number} has the name and the mechanism of an earlier one"));
        }
        users.push(user);
    }
}

fn take_user(text: &mut &str) -> Result<FirstUser, String> {
    let head = text.split_once("=[").and_then(|(name, rest)| Some((Mechanism::parse(name)?.scram()?, rest)));
    let hash;
    (hash, *text) = head.ok_or("does not begin with SCRAM-SHA-256=[ or SCRAM-SHA-512=[")?;
    let fields = take_fields(text)?;
    let name = fields.get("name").filter(|name| !name.is_empty()).ok_or("has no name")?;
    let credential = for_storing(credential(hash, &fields)?);
    Ok(FirstUser { name: (*name).to_owned(), mechanism: stored_as(hash), credential })
}

/// Up to and including the closing bracket.
fn take_fields<'a>(text: &mut &'a str) -> Result<Fields<'a>, String> {
    let mut fields = Fields::new();
    loop {
        let field = text.split_once('=').filter(|(key, _)| FIELDS.contains(&key.trim()));
        let (key, rest) = field.ok_or_else(|| format!("has a field that is none of {}", FIELDS.join(", ")))?;
        let (value, rest) = split_value(rest).ok_or("lacks a closing quote or bracket")?;
        if fields.insert(key.trim(), value).is_some() {
            return Err(format!("has {} twice", key.trim()));
        }
        *text = &rest[1..];
        if rest.starts_with(']') {
            return Ok(fields);
        }
    }
}

/// The rest starts with a comma or a closing bracket.
fn split_value(text: &str) -> Option<(&str, &str)> {
    const ENDS: [char; 2] = [',', ']'];
    let Some(quoted) = text.strip_prefix('"') else { return Some(text.split_at(text.find(ENDS)?)) };
    let (end, _) = quoted.match_indices('"').find(|(at, _)| quoted[at + 1..].starts_with(ENDS))?;
    Some((&quoted[..end], &quoted[end + 1..]))
}

fn credential(hash: ScramHash, fields: &Fields) -> Result<ScramCredential, String> {
    let (least, most) = ScramCredential::ITERATIONS.into_inner();
    let iterations = fields.get("iterations").map_or(Some(least), |count| count.parse().ok());
    let iterations = iterations.filter(|count| (least..=most).contains(count));
    let iterations = iterations.ok_or_else(|| format!("needs iterations from {least} to {most}"))?;
    let bytes = |key| {
        let decoded = fields.get(key).map(|text| STANDARD_PAD_INDIFFERENT.decode(text)).transpose();
        decoded.map_err(|_| format!("has a {key} that is not base64"))
    };
    match (fields.get("password"), bytes("salt")?, bytes("saltedpassword")?) {
        (_, Some(salt), _) if !(1..=MAX_SALT_BYTES).contains(&salt.len()) => {
            Err(format!("needs a salt of 1 to {MAX_SALT_BYTES} bytes"))
        }
        (Some(password), salt, None) if !password.is_empty() => {
            let salt = salt.unwrap_or_else(ScramCredential::random_salt);
            Ok(ScramCredential::from_password(hash, password, salt, iterations))
        }
        (None, Some(salt), Some(salted)) if !salted.is_empty() => {
            Ok(ScramCredential::from_salted_password(hash, &salted, salt, iterations))
        }
        _ => Err("needs either a password, or a salt and a saltedpassword".to_owned()),
    }
}

#[cfg(test)]
mod tests {
    use bobbin_cluster::ScramMechanism;

    use super::*;

    #[test]
    fn users_get_the_keys_of_their_passwords() {
        let text = r#" SCRAM-SHA-256=[name=alice,password=a=b,salt=c2FsdA==],
            SCRAM-SHA-512=[name="bob", password="x,]"y",iterations=4097,salt="c2FsdA"]"#;
        let user = |name: &str, hash, password, iterations| FirstUser {
            name: name.to_owned(),
            mechanism: stored_as(hash),
            credential: for_storing(ScramCredential::from_password(hash, password, b"salt".to_vec(), iterations)),
        };
        let expected = [user("alice", ScramHash::Sha256, "a=b", 4096), user("bob", ScramHash::Sha512, "x,]\"y", 4097)];
        assert_eq!(parse(text).unwrap(), expected);
        assert_eq!(parse(" ").unwrap(), []);
    }

    #[test]
    fn a_salted_password_keeps_the_password_out_of_the_settings() {
        let users = parse("SCRAM-SHA-256=[name=alice,salt=c2FsdA==,saltedpassword=a2V5]").unwrap();
        let expected = ScramCredential::from_salted_password(ScramHash::Sha256, b"key", b"salt".to_vec(), 4096);
        assert!(users[0].is("alice", ScramMechanism::Sha256));
        assert_eq!(users[0].credential, for_storing(expected));
    }

    #[test]
    fn a_mistake_is_named_and_nothing_is_quoted() {
        for (text, problem) in [
            ("PLAIN=[name=a,password=hunter2]", "user 1 does not begin with"),
            ("hunter2", "user 1 does not begin with"),
            ("SCRAM-SHA-256=[name=a,password=x]hunter2]", "user 2 does not begin with"),
            ("SCRAM-SHA-256=[password=hunter2]", "has no name"),
            ("SCRAM-SHA-256=[name=a,password=hunter2", "lacks a closing"),
            ("SCRAM-SHA-256=[name=a,password=\"hunter2]", "lacks a closing"),
            ("SCRAM-SHA-256=[name=a,password=x,hunter2=y]", "has a field that is none of"),
            ("SCRAM-SHA-256=[name=a,name=hunter2]", "has name twice"),
            ("SCRAM-SHA-256=[name=a,password=]", "needs either"),
            ("SCRAM-SHA-256=[name=a,saltedpassword=a2V5]", "needs either"),
            ("SCRAM-SHA-256=[name=a,password=x,salt=hunter2!]", "not base64"),
            ("SCRAM-SHA-256=[name=a,password=x,salt=]", "needs a salt"),
            ("SCRAM-SHA-256=[name=a,password=hunter2,iterations=4095]", "from 4096 to 16384"),
            ("SCRAM-SHA-256=[name=a,password=x],SCRAM-SHA-256=[name=a,password=hunter2]", "of an earlier one"),
        ] {
            let error = parse(text).unwrap_err();
            assert!(error.contains(problem) && !error.contains("hunter2"), "{text}: {error}");
        }
    }
}
