//! The end that checks a login.

use std::sync::Arc;
use std::time::SystemTime;

use super::{Mechanism, ScramCredential, ScramHash, jaas, oauth, plain, scram};
use crate::{ConfigError, Principal, Properties};

/// The longest name of a user. Kafka's requests about users cannot carry a longer one.
const MAX_NAME_BYTES: usize = i16::MAX as usize - "User:".len();

/// How much of a client's own text goes into a line of the log.
const QUOTED_CHARS: usize = 200;

/// One mechanism on one listener. Clones share their users and keys.
#[derive(Clone)]
pub struct Server {
    mechanism: Mechanism,
    first: State,
}

/// One login.
pub struct Exchange {
    mechanism: Mechanism,
    state: State,
}

/// What the next token goes to.
#[derive(Clone)]
enum State {
    Plain(Arc<plain::Users>),
    ScramFirst(ScramHash),
    ScramFinal(Box<scram::Challenged>),
    Bearer(Arc<oauth::Validator>),
    Over,
}

#[derive(Debug, PartialEq, Eq)]
pub enum Step {
    /// Send this, and bring back the client's answer.
    Challenge(Vec<u8>),
    /// Send `reply`, even if it is empty. The client's proof holds until `expires`.
    Done { reply: Vec<u8>, principal: Principal, expires: Option<SystemTime> },
    /// Neither text holds a secret, and the client's own words in `for_log` are escaped.
    Failed { for_client: String, for_log: String },
}

/// Why a mechanism turns a client away.
pub(super) struct Refusal {
    /// Without this, the client hears only that its credentials are invalid.
    for_client: Option<String>,
    for_log: String,
}

impl Server {
    /// `sasl.jaas.config` goes before `jaas`, the listener's section of a file.
    ///
    /// For OAUTHBEARER this waits for the provider's keys.
    pub fn new(
        mechanism: Mechanism,
        settings: &Properties,
        jaas: Option<&jaas::Section>,
    ) -> Result<Server, ConfigError> {
        let section = jaas::Section::in_force(settings, jaas)?;
        let first = match mechanism {
            Mechanism::Plain => State::Plain(Arc::new(plain::Users::new(&section)?)),
            Mechanism::ScramSha256 => State::ScramFirst(ScramHash::Sha256),
            Mechanism::ScramSha512 => State::ScramFirst(ScramHash::Sha512),
            Mechanism::OauthBearer => State::Bearer(Arc::new(oauth::Validator::new(settings, &section)?)),
        };
        Ok(Server { mechanism, first })
    }

    pub fn mechanism(&self) -> Mechanism {
        self.mechanism
    }

    pub fn begin(&self) -> Exchange {
        Exchange { mechanism: self.mechanism, state: self.first.clone() }
    }
}

impl Exchange {
    /// Takes the client's next token. `scram` finds a user's credential for this mechanism.
    ///
    /// This hashes, checks signatures and may read a file, so it does not belong on a thread that serves others.
    pub fn step(&mut self, token: &[u8], now: SystemTime, scram: &dyn Fn(&str) -> Option<ScramCredential>) -> Step {
        self.advance(token, now, scram).unwrap_or_else(|refusal| Step::Failed {
            for_client: refusal.for_client.unwrap_or_else(|| self.invalid_credentials()),
            for_log: refusal.for_log,
        })
    }

    fn advance(
        &mut self,
        token: &[u8],
        now: SystemTime,
        scram: &dyn Fn(&str) -> Option<ScramCredential>,
    ) -> Result<Step, Refusal> {
        let state = std::mem::replace(&mut self.state, State::Over);
        let text = str::from_utf8(token).map_err(|_| Refusal::vague("the message is not UTF-8"))?;
        match state {
            State::Plain(users) => done(users.check(text)?, String::new(), None),
            State::ScramFirst(hash) => {
                let (challenged, challenge) = scram::Challenged::new(hash, text, &scram::nonce(), scram)?;
                self.state = State::ScramFinal(Box::new(challenged));
                Ok(Step::Challenge(challenge.into_bytes()))
            }
            State::ScramFinal(challenged) => done(challenged.user(), challenged.check(text, scram)?, None),
            State::Bearer(validator) => {
                let bearer = validator.check(text, now)?;
                done(&bearer.subject, String::new(), Some(bearer.expires))
            }
            State::Over => Err(Refusal::vague("a message came after the exchange had ended")),
        }
    }

    /// Kafka's words, which people search for.
    fn invalid_credentials(&self) -> String {
        let mechanism = self.mechanism;
        format!(
            "Authentication failed during authentication due to invalid credentials with SASL mechanism {mechanism}"
        )
    }
}

fn done(user: &str, reply: String, expires: Option<SystemTime>) -> Result<Step, Refusal> {
    if user.len() > MAX_NAME_BYTES {
        return Err(Refusal::vague(format!("the name {} is too long", quoted(user))));
    }
    Ok(Step::Done { reply: reply.into_bytes(), principal: Principal::user(user), expires })
}

impl Refusal {
    pub(super) fn vague(for_log: impl Into<String>) -> Refusal {
        Refusal { for_client: None, for_log: for_log.into() }
    }

    pub(super) fn telling(for_client: impl Into<String>, for_log: impl Into<String>) -> Refusal {
        Refusal { for_client: Some(for_client.into()), for_log: for_log.into() }
    }

    /// Every mechanism lets a client name whom it acts for. Kafka allows only the user itself.
    pub(super) fn unless_acting_as_itself(user: &str, acting_as: &str) -> Result<(), Refusal> {
        if acting_as.is_empty() || acting_as == user {
            return Ok(());
        }
        Err(Refusal::telling(
            "Authentication failed: Client requested an authorization id that is different from username",
            format!("user {} asked to act as {}", quoted(user), quoted(acting_as)),
        ))
    }
}

/// A stranger's text, fit for the log.
pub(super) fn quoted(text: &str) -> String {
    match text.char_indices().nth(QUOTED_CHARS) {
        Some((cut, _)) => format!("{:?}...", &text[..cut]),
        None => format!("{text:?}"),
    }
}
