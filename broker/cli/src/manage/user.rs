//! `bobbin user`: SCRAM users and their passwords (KIP-554).
//!
//! A password is never an argument, where `ps` and the shell's history would show it. It is salted and hashed here.

use std::io::{self, IsTerminal, Read};

use bobbin_client::{Cluster, Error, Target};
use bobbin_protocol::messages::alter_user_scram_credentials_request::{
    ScramCredentialDeletion, ScramCredentialUpsertion,
};
use bobbin_protocol::messages::{AlterUserScramCredentialsRequest, DescribeUserScramCredentialsRequest};
use bobbin_protocol::{ErrorCode, Request, Str};
use bobbin_security::sasl::{ScramCredential, ScramHash};
use clap::builder::NonEmptyStringValueParser;
use clap::{ValueEnum, value_parser};
use console::Term;
use serde::Serialize;

use super::{Failure, Outcome, Session};

/// Anything longer is a file that was given by mistake.
const MAX_PASSWORD_BYTES: usize = 4096;
const LEAST_ITERATIONS: u32 = *ScramCredential::ITERATIONS.start();
const MOST_ITERATIONS: u32 = *ScramCredential::ITERATIONS.end();

#[derive(clap::Subcommand)]
pub enum Command {
    /// List the SCRAM users
    List,
    /// Add a user, or change a password. It is asked for, or read from standard input
    Set {
        #[command(flatten)]
        user: User,
        /// How often the password is hashed
        #[arg(long, value_name = "COUNT", default_value_t = LEAST_ITERATIONS)]
        #[arg(value_parser = value_parser!(u32).range(i64::from(LEAST_ITERATIONS)..=i64::from(MOST_ITERATIONS)))]
        iterations: u32,
    },
    /// Delete a user. Their ACLs and open connections stay
    Delete(User),
}

#[derive(clap::Args)]
pub struct User {
    /// The name that they log in with, such as alice
    #[arg(value_parser = NonEmptyStringValueParser::new())]
    name: String,
    /// Only for this mechanism. By default both, so that no old password is left behind
    #[arg(long, ignore_case = true)]
    mechanism: Option<Mechanism>,
}

/// `as i8` gives the protocol's code.
#[derive(Clone, Copy, PartialEq, ValueEnum)]
enum Mechanism {
    #[value(name = "SCRAM-SHA-256")]
    Sha256 = 1,
    #[value(name = "SCRAM-SHA-512")]
    Sha512 = 2,
}

#[derive(PartialEq, Eq, PartialOrd, Ord, Serialize)]
struct Credential {
    user: String,
    mechanism: String,
    /// Not known of one that has been deleted.
    #[serde(skip_serializing_if = "Option::is_none")]
    iterations: Option<i32>,
}

pub fn run(command: Command, session: &mut Session) -> Outcome {
    match command {
        Command::List => list(session),
        Command::Set { user, iterations } => set(&user, iterations, session),
        Command::Delete(user) => delete(&user, session),
    }
}

fn list(session: &mut Session) -> Outcome {
    // Null also asks for all users, but Kafka then never answers a caller that it refuses.
    let request = DescribeUserScramCredentialsRequest { users: Some(Vec::new()) };
    let results = session.connect()?.retry(|cluster| {
        let response = cluster.call(Target::Any, &request)?;
        check("users", response.error_code, &response.error_message, "Describe").map(|()| response.results)
    })?;
    let mut credentials = Vec::new();
    for it in results {
        check(&format!("user {}", it.user), it.error_code, &it.error_message, "Describe")?;
        let infos = it.credential_infos.iter();
        credentials.extend(infos.map(|info| Credential::new(&it.user, info.mechanism, Some(info.iterations))));
    }
    credentials.sort();
    let row = |it: &Credential| [it.user.clone(), it.mechanism.clone(), super::text::or_dash(it.iterations)];
    session.show(&credentials, |page| page.table(["USER", "MECHANISM", "ITERATIONS"], credentials.iter().map(row)))
}

/// One request for each mechanism, since a request may name a user only once.
fn set(user: &User, iterations: u32, session: &mut Session) -> Outcome {
    let mut cluster = session.connect()?;
    let password = read_password()?;
    let mut credentials = Vec::new();
    for mechanism in user.mechanisms() {
        let upsertions = vec![upsertion(&user.name, mechanism, &password, iterations)];
        alter(&mut cluster, user, &AlterUserScramCredentialsRequest { deletions: Vec::new(), upsertions })?;
        credentials.push(Credential::new(&user.name, mechanism as i8, Some(iterations.cast_signed())));
    }
    confirm("Set", user, &credentials, session)
}

fn delete(user: &User, session: &mut Session) -> Outcome {
    let mut cluster = session.connect()?;
    let mut credentials = Vec::new();
    for mechanism in user.mechanisms().map(|mechanism| mechanism as i8) {
        let deletions = vec![ScramCredentialDeletion { name: Str::copy_from(&user.name), mechanism }];
        match alter(&mut cluster, user, &AlterUserScramCredentialsRequest { deletions, upsertions: Vec::new() }) {
            Err(error) if error.code() == Some(ErrorCode::RESOURCE_NOT_FOUND) => {}
            outcome => credentials.push(outcome.map(|()| Credential::new(&user.name, mechanism, None))?),
        }
    }
    if credentials.is_empty() {
        let name = &user.name;
        return Err(Failure::Failed(format!("user {name} has no such password. `bobbin user list` shows who has")));
    }
    confirm("Deleted", user, &credentials, session)
}

fn confirm(done: &str, user: &User, credentials: &[Credential], session: &mut Session) -> Outcome {
    let mechanisms = Vec::from_iter(credentials.iter().map(|it| it.mechanism.as_str())).join(" and ");
    session.show(&credentials, |page| page.line(format!("{done} the password of {} for {mechanisms}.", user.name)))
}

fn upsertion(name: &str, mechanism: Mechanism, password: &str, iterations: u32) -> ScramCredentialUpsertion {
    let hash = if mechanism == Mechanism::Sha256 { ScramHash::Sha256 } else { ScramHash::Sha512 };
    let salt = ScramCredential::random_salt();
    ScramCredentialUpsertion {
        name: Str::copy_from(name),
        mechanism: mechanism as i8,
        iterations: iterations.cast_signed(),
        salted_password: hash.salted_password(password, &salt, iterations).into(),
        salt: salt.into(),
    }
}

/// On the connection that is open: whoever changes their own password could not open another.
fn alter(cluster: &mut Cluster, user: &User, request: &AlterUserScramCredentialsRequest) -> Result<(), Error> {
    cluster.retry(|cluster| {
        let result = cluster.call(Target::Any, request)?.results.pop();
        let result = result.ok_or(Error::Incomplete(AlterUserScramCredentialsRequest::KEY))?;
        check(&format!("user {}", user.name), result.error_code, &result.error_message, "Alter")
    })
}

fn check(subject: &str, code: ErrorCode, message: &Option<Str>, right: &str) -> Result<(), Error> {
    let needs = (code == ErrorCode::CLUSTER_AUTHORIZATION_FAILED).then(|| format!("this needs {right} on the cluster"));
    Error::check(subject, code, needs.as_deref().or(message.as_deref()))
}

fn read_password() -> Result<String, Failure> {
    let password = if io::stdin().is_terminal() { ask_twice() } else { read_piped() };
    match password {
        Ok(password) if password.is_empty() => Err(Failure::Usage("the password is empty".to_owned())),
        Ok(password) => Ok(password),
        Err(error) => Err(Failure::Usage(format!("cannot read the password: {error}"))),
    }
}

fn ask_twice() -> io::Result<String> {
    let terminal = Term::stderr();
    if !terminal.is_term() {
        return Err(io::Error::other("standard error is not a terminal. Pipe the password in"));
    }
    let ask = |prompt| terminal.write_str(prompt).and_then(|()| terminal.read_secure_line());
    let password = ask("Password: ")?;
    if password == ask("Again: ")? { Ok(password) } else { Err(io::Error::other("the two differ")) }
}

fn read_piped() -> io::Result<String> {
    let text = io::read_to_string(io::stdin().take(MAX_PASSWORD_BYTES as u64 + 1))?;
    if text.len() > MAX_PASSWORD_BYTES || text.lines().count() > 1 {
        return Err(io::Error::other(format!("it must be one line of at most {MAX_PASSWORD_BYTES} bytes")));
    }
    Ok(text.lines().collect())
}

impl User {
    fn mechanisms(&self) -> impl Iterator<Item = Mechanism> {
        Mechanism::value_variants().iter().copied().filter(|it| self.mechanism.is_none_or(|only| only == *it))
    }
}

impl Credential {
    fn new(user: &str, code: i8, iterations: Option<i32>) -> Credential {
        let known = Mechanism::value_variants().iter().find(|it| **it as i8 == code);
        let name = known.and_then(Mechanism::to_possible_value);
        let mechanism = name.as_ref().map_or("unknown", |it| it.get_name()).to_owned();
        Credential { user: user.to_owned(), mechanism, iterations }
    }
}
