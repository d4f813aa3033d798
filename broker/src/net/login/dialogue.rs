//! The server's side of a login, one frame at a time.
//!
//! A handshake names the mechanism. After its version 0 the tokens are bare frames, and after version 1 they travel in
//! SaslAuthenticate. Any other request on the way ends the connection.

use std::cell::RefCell;
use std::rc::Rc;
use std::time::{Duration, SystemTime};

use bobbin_protocol::frame::{self, RequestHeader};
use bobbin_protocol::messages::{
    SaslAuthenticateRequest, SaslAuthenticateResponse, SaslHandshakeRequest, SaslHandshakeResponse,
};
use bobbin_protocol::{ApiKey, ErrorCode, Message, Reader, Request, Writer};
use bobbin_security::sasl::{Exchange, Mechanism, Step};
use bobbin_shard::Shard;
use bytes::Bytes;

use super::LoginError;
use super::credentials::Credentials;
use super::session::{self, Session};
use crate::api::{self, Client, Refusal};
use crate::net::connection::Closed;
use crate::security::audit;

/// Where a frame came in, and where its answer goes.
#[derive(Clone, Copy)]
pub(super) struct Turn<'a> {
    pub shard: &'a Rc<Shard>,
    pub client: &'a Rc<Client>,
    pub replies: &'a Rc<RefCell<Writer>>,
}

#[derive(Default)]
pub(super) struct Dialogue {
    /// From a handshake until its login ends.
    attempt: Option<Attempt>,
    session: Option<Session>,
}

struct Attempt {
    mechanism: Mechanism,
    max_lifetime: Option<Duration>,
    has_bare_tokens: bool,
    /// Away while a worker has it.
    exchange: Option<Exchange>,
    is_challenged: bool,
    /// Kept for the whole exchange, since the metadata may arrive midway with another salt.
    provisional: Option<Credentials>,
}

/// What a token is answered with: another and the session's lifetime, or why the login has failed.
type Verdict = Result<(Vec<u8>, Option<Duration>), String>;

impl Dialogue {
    pub fn has_session(&self) -> bool {
        self.session.is_some()
    }

    /// Whether the client is in for good.
    pub fn is_over(&self) -> bool {
        self.attempt.is_none() && self.session.as_ref().is_some_and(|it| it.ends_at.is_none() && !it.is_provisional)
    }

    /// A bare token counts as SaslAuthenticate.
    pub fn key_of(&self, frame: &[u8]) -> ApiKey {
        let is_bare = self.attempt.as_ref().is_some_and(|attempt| attempt.has_bare_tokens);
        let key = frame.first_chunk().filter(|_| !is_bare);
        key.map_or(ApiKey::SASL_AUTHENTICATE, |key| ApiKey(i16::from_be_bytes(*key)))
    }

    /// Whether `frame` belongs to a login. If not, and without an error, it may be served.
    pub fn claims(&self, frame: &[u8], now: Duration) -> Result<bool, LoginError> {
        match self.session.as_ref().filter(|_| self.attempt.is_none()) {
            None => Ok(true),
            Some(session) if session.is_provisional => Err(LoginError::TooEarly),
            Some(session) if self.key_of(frame) == ApiKey::SASL_HANDSHAKE && session.may_renew(now) => Ok(true),
            Some(session) if session.has_ended(now) => Err(LoginError::Expired),
            Some(_) => Ok(false),
        }
    }

    /// After an error the connection must close, once it has sent what this has written.
    pub async fn answer(&mut self, turn: Turn<'_>, frame: Bytes) -> Result<(), Refusal> {
        if frame.len() > turn.client.security.gate(&turn.client.listener.name).max_login_bytes {
            return Err(self.fail(turn, "its request is larger than sasl.server.max.receive.size").await);
        }
        match (self.attempt.as_ref().map(|attempt| attempt.has_bare_tokens), self.key_of(&frame)) {
            (None, ApiKey::API_VERSIONS) => api::start(turn.shard, turn.client, frame, turn.replies)?.answering.await,
            (None, ApiKey::SASL_HANDSHAKE) => self.shake_hands(turn, frame).await,
            (Some(true), _) => self.take_bare_token(turn, frame).await,
            (Some(false), ApiKey::SASL_AUTHENTICATE) => self.take_wrapped_token(turn, frame).await,
            (_, key) => Err(self.fail(turn, &format!("it sent {key:?} before it had logged in")).await),
        }
    }

    /// Records the failure, and lets `connection.failed.authentication.delay.ms` pass, which slows down guessing.
    pub async fn fail(&self, turn: Turn<'_>, why: &str) -> Refusal {
        self.audit(turn.client, why);
        let delay = turn.client.security.gate(&turn.client.listener.name).failure_delay;
        turn.shard.env.runtime.sleep(delay).await;
        LoginError::Failed.into()
    }

    /// A challenge can tell a client that it will fail, and hanging up then must not keep it out of the audit log.
    pub fn note_interruption(&self, client: &Client, reason: &Closed) {
        if self.attempt.as_ref().is_some_and(|attempt| attempt.is_challenged) {
            self.audit(client, &format!("the connection ended midway: {reason}"));
        }
    }

    fn audit(&self, client: &Client, why: &str) {
        let mechanism = self.attempt.as_ref().map_or("none", |attempt| attempt.mechanism.name());
        audit::failed_login(&client.listener.name, client.address, mechanism, why);
    }

    async fn shake_hands(&mut self, turn: Turn<'_>, frame: Bytes) -> Result<(), Refusal> {
        let (header, request) = self.decode::<SaslHandshakeRequest>(turn, frame).await?;
        let gate = turn.client.security.gate(&turn.client.listener.name);
        let mechanisms = gate.sasl.iter().map(|offer| offer.mechanism.name().into()).collect();
        let reply =
            |error_code| turn.reply::<SaslHandshakeRequest>(&header, &SaslHandshakeResponse { error_code, mechanisms });
        let Some(offer) = gate.sasl.iter().find(|offer| offer.mechanism.name() == &*request.mechanism) else {
            let refusal = self.fail(turn, &format!("the listener has no mechanism {}", &*request.mechanism)).await;
            reply(ErrorCode::UNSUPPORTED_SASL_MECHANISM);
            return Err(refusal);
        };
        if let Some(session) = &mut self.session {
            session.renewal_asked_at = Some(turn.shard.env.runtime.now());
        }
        self.attempt = Some(Attempt {
            mechanism: offer.mechanism,
            max_lifetime: offer.max_reauth,
            has_bare_tokens: header.version == 0,
            exchange: Some(offer.server.begin()),
            is_challenged: false,
            provisional: None,
        });
        reply(ErrorCode::NONE);
        Ok(())
    }

    /// This form has no room for an error: the client sees only that the connection closes.
    async fn take_bare_token(&mut self, turn: Turn<'_>, token: Bytes) -> Result<(), Refusal> {
        let (token, _) = self.judge(turn, token).await?.map_err(|_| LoginError::Failed)?;
        frame::write_bare(&mut turn.replies.borrow_mut(), &token);
        Ok(())
    }

    async fn take_wrapped_token(&mut self, turn: Turn<'_>, frame: Bytes) -> Result<(), Refusal> {
        let (header, request) = self.decode::<SaslAuthenticateRequest>(turn, frame).await?;
        let mut response = SaslAuthenticateResponse::default();
        match self.judge(turn, request.auth_bytes).await? {
            Ok((token, lifetime)) => {
                response.auth_bytes = token.into();
                response.session_lifetime_ms = lifetime.map_or(0, |it| it.as_millis().try_into().unwrap_or(i64::MAX));
            }
            Err(message) => {
                response.error_code = ErrorCode::SASL_AUTHENTICATION_FAILED;
                response.error_message = Some(message.into());
            }
        }
        turn.reply::<SaslAuthenticateRequest>(&header, &response);
        if response.error_code == ErrorCode::NONE { Ok(()) } else { Err(LoginError::Failed.into()) }
    }

    async fn judge(&mut self, turn: Turn<'_>, token: Bytes) -> Result<Verdict, LoginError> {
        let attempt = self.attempt.as_mut().ok_or(LoginError::Failed)?;
        let step = match self.session.as_ref().map(|session| session.mechanism) {
            Some(before) if before != attempt.mechanism => {
                refusal(format!("This connection logged in with {}, and cannot change its mechanism.", before.name()))
            }
            _ => attempt.step(turn, token).await?,
        };
        let step = match step {
            Step::Done { principal, .. } if self.session.is_some() && principal != *turn.client.principal.borrow() => {
                refusal(format!(
                    "This connection logged in as {}, and cannot become {principal}.",
                    turn.client.principal.borrow()
                ))
            }
            step => step,
        };
        match step {
            Step::Challenge(challenge) => {
                attempt.is_challenged = true;
                Ok(Ok((challenge, None)))
            }
            Step::Done { reply, principal, expires } => {
                let lifetime = session::lifetime(attempt.max_lifetime, expires, SystemTime::now());
                self.session = Some(Session {
                    mechanism: attempt.mechanism,
                    ends_at: lifetime.map(|lifetime| turn.shard.env.runtime.now().saturating_add(lifetime)),
                    renewal_asked_at: self.session.as_ref().and_then(|session| session.renewal_asked_at),
                    is_provisional: attempt.provisional.is_some(),
                });
                self.attempt = None;
                turn.client.principal.replace(principal);
                Ok(Ok((reply, lifetime)))
            }
            Step::Failed { for_client, for_log } => {
                self.fail(turn, &for_log).await;
                Ok(Err(for_client))
            }
        }
    }

    async fn decode<R: Request>(&self, turn: Turn<'_>, frame: Bytes) -> Result<(RequestHeader, R), Refusal> {
        let mut reader = Reader::new(frame);
        let header = RequestHeader::decode(&mut reader).ok().filter(|header| R::VERSIONS.contains(&header.version));
        let body = header.as_ref().and_then(|header| <R as Message>::decode(&mut reader, header.version).ok());
        match header.zip(body) {
            Some(request) => Ok(request),
            None => Err(self.fail(turn, &format!("its {:?} is malformed, or of an unknown version", R::KEY)).await),
        }
    }
}

impl Attempt {
    /// Runs on a worker, since it may hash, check a signature, or wait for a provider's keys.
    async fn step(&mut self, turn: Turn<'_>, token: Bytes) -> Result<Step, LoginError> {
        let mut exchange = self.exchange.take().ok_or(LoginError::Failed)?;
        let credentials = match self.provisional.take() {
            None => Credentials::now(turn.shard, &turn.client.security, self.mechanism).await,
            kept => kept,
        };
        self.provisional = credentials.clone().filter(Credentials::are_provisional);
        let job = move || {
            let step = exchange.step(&token, SystemTime::now(), &|user| credentials.as_ref()?.of(user));
            (exchange, step)
        };
        let security = &turn.client.security;
        let (exchange, step) = security.offload(security.lane(turn.client), job).await?;
        self.exchange = Some(exchange);
        Ok(step)
    }
}

impl Turn<'_> {
    fn reply<R: Request>(&self, to: &RequestHeader, response: &R::Response) {
        frame::write_response::<R>(&mut self.replies.borrow_mut(), to.correlation_id, to.version, response);
    }
}

/// A failure whose reason is no secret from the client.
fn refusal(message: String) -> Step {
    Step::Failed { for_log: message.clone(), for_client: message }
}
