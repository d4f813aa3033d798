//! The end that logs in.

use std::sync::Arc;
use std::time::SystemTime;

use super::{Mechanism, jaas, oauth, plain, scram};
use crate::{ConfigError, Properties};

/// One user with one mechanism. Clones share their OAuth token.
#[derive(Clone)]
pub struct Client {
    mechanism: Mechanism,
    proof: Arc<Proof>,
}

enum Proof {
    Password { user: String, password: String },
    Bearer(Box<oauth::Tokens>),
}

/// One login.
pub struct ClientExchange {
    client: Client,
    state: State,
}

/// What the server's next message goes to.
enum State {
    Start,
    ScramChallenge(scram::Greeted),
    ScramSignature(scram::Proved),
    /// Only an empty message means success.
    Consent,
    Over,
}

impl Client {
    /// `sasl.jaas.config` goes before `jaas`, a section of a file.
    pub fn new(
        mechanism: Mechanism,
        settings: &Properties,
        jaas: Option<&jaas::Section>,
    ) -> Result<Client, ConfigError> {
        let section = jaas::Section::in_force(settings, jaas)?;
        let proof = match mechanism {
            Mechanism::OauthBearer => Proof::Bearer(Box::new(oauth::Tokens::new(settings, &section)?)),
            _ => password(mechanism, &section)?,
        };
        Ok(Client { mechanism, proof: Arc::new(proof) })
    }

    /// For a password that a person has typed. `None` if the mechanism takes none.
    pub fn with_password(mechanism: Mechanism, user: &str, password: &str) -> Option<Client> {
        let proof = Proof::Password { user: user.to_owned(), password: password.to_owned() };
        (mechanism != Mechanism::OauthBearer).then(|| Client { mechanism, proof: Arc::new(proof) })
    }

    pub fn mechanism(&self) -> Mechanism {
        self.mechanism
    }

    /// The user and its password, if the mechanism has them.
    pub fn password(&self) -> Option<(&str, &str)> {
        match &*self.proof {
            Proof::Password { user, password } => Some((user, password)),
            Proof::Bearer(_) => None,
        }
    }

    pub fn begin(&self) -> ClientExchange {
        ClientExchange { client: self.clone(), state: State::Start }
    }

    fn first_message(&self) -> Result<(State, String), String> {
        Ok(match (&*self.proof, self.mechanism.scram()) {
            (Proof::Bearer(tokens), _) => (State::Consent, tokens.message(SystemTime::now())?),
            (Proof::Password { user, password }, None) => (State::Consent, plain::message(user, password)),
            (Proof::Password { user, password }, Some(hash)) => {
                let (greeted, message) = scram::Greeted::new(hash, user, password, scram::nonce());
                (State::ScramChallenge(greeted), message)
            }
        })
    }
}

/// In Java, PLAIN and SCRAM each take a password from the other's login module too.
fn password(mechanism: Mechanism, section: &jaas::Section) -> Result<Proof, ConfigError> {
    [mechanism, Mechanism::Plain, Mechanism::ScramSha256]
        .into_iter()
        .flat_map(|module| section.entries_for(module))
        .find_map(|options| Some((options.get("username")?, options.get("password")?)))
        .map(|(user, password)| Proof::Password { user: user.to_owned(), password: password.to_owned() })
        .ok_or_else(|| {
            let entry = format!("{} required username=\"...\" password=\"...\";", mechanism.login_module());
            ConfigError::new(jaas::KEY, format!("to log in with {mechanism}, this or the JAAS file needs {entry}"))
        })
}

impl ClientExchange {
    /// Takes the server's last message, which is empty at first, and gives the next to send. `None` means success.
    ///
    /// This hashes a password or waits for an OAuth provider, so it does not belong on a thread that serves others.
    pub fn step(&mut self, challenge: &[u8]) -> Result<Option<Vec<u8>>, String> {
        let challenge = String::from_utf8_lossy(challenge);
        let (state, message) = match std::mem::replace(&mut self.state, State::Over) {
            State::Start => self.client.first_message()?,
            State::ScramChallenge(greeted) => {
                let (proved, message) = greeted.answer(&challenge)?;
                (State::ScramSignature(proved), message)
            }
            State::ScramSignature(proved) => return proved.check(&challenge).map(|()| None),
            State::Consent if challenge.is_empty() => return Ok(None),
            State::Consent => return Err(format!("the server refused: {}", super::server::quoted(&challenge))),
            State::Over => return Err("the exchange has ended".to_owned()),
        };
        self.state = state;
        Ok(Some(message.into_bytes()))
    }
}
