//! SASL on a connection: the login before its first request, and again before its session ends (KIP-368).
//!
//! A [`Dialogue`] answers the frames of both. At first [`log_in`] feeds it, with nothing else running. Later [`start`]
//! does, as barriers in the connection's pipeline. A session that never ends keeps no state here.

mod credentials;
mod dial;
mod dialogue;
mod session;

use std::cell::{Cell, RefCell};
use std::io;
use std::rc::Rc;
use std::time::Duration;

use bobbin_protocol::{ApiKey, Writer};
use bobbin_shard::Shard;
use bytes::Bytes;

pub(super) use self::dial::dial;
use self::dialogue::{Dialogue, Turn};
use super::Network;
use super::connection::Closed;
use super::frames::Frames;
use super::link::Link;
use crate::api::{self, Client, Refusal, Started};
use crate::metrics::{Timing, Waits};
use crate::security::Gate;

/// The longest login has five: ApiVersions at two versions, the handshake, and two tokens.
const MAX_FRAMES: usize = 16;

/// Why a connection may not go on.
#[derive(Debug, thiserror::Error)]
pub(crate) enum LoginError {
    /// The audit log has the reason.
    #[error("its login failed")]
    Failed,
    #[error("its session ended, and it did not log in again")]
    Expired,
    #[error("it logged in before this node had the cluster's users, which only another node may do")]
    TooEarly,
    #[error("its login could not be checked: {0}")]
    Unchecked(#[from] io::Error),
}

/// What a connection keeps of its login.
#[derive(Default)]
pub(crate) struct Login {
    /// Whether each request needs the dialogue's consent. If that is missing then, none gets it.
    is_watched: Cell<bool>,
    dialogue: Cell<Option<Box<Dialogue>>>,
}

impl Login {
    /// For a connection that moves to another shard.
    pub fn take(&self) -> Login {
        Login { is_watched: self.is_watched.clone(), dialogue: self.dialogue.take().into() }
    }

    fn keep(&self, dialogue: Box<Dialogue>) {
        self.is_watched.set(!dialogue.is_over());
        self.dialogue.set(self.is_watched.get().then_some(dialogue));
    }
}

/// Resolves once the client has proved who it is, if the listener asks for that. The caller bounds the time.
pub(super) async fn log_in(
    network: &Network,
    link: &Link,
    frames: &mut Frames<'_>,
    client: &Rc<Client>,
    gate: &Gate,
) -> Result<(), Closed> {
    if gate.sasl.is_empty() {
        return Ok(());
    }
    let (mut dialogue, replies) = (Box::<Dialogue>::default(), Rc::default());
    let turn = Turn { shard: &network.shard, client, replies: &replies };
    for _ in 0..MAX_FRAMES {
        let frame = frames.next_at_most(gate.max_login_bytes).await.and_then(|frame| frame.ok_or(Closed::ByClient));
        let request = frame.inspect_err(|reason| dialogue.note_interruption(client, reason))?.request;
        let (key, read_at) = (dialogue.key_of(&request), network.now());
        // The request is held while it waits for a worker, and through the delay after a failure.
        let outcome = network.crowd.loiter(request.len(), dialogue.answer(turn, request)).await?;
        if !replies.borrow().is_empty() {
            let timing = Timing::new(key, Duration::ZERO, read_at, network.now(), Waits::None);
            network.counters.requests.answered(&timing, &replies.borrow_mut().take_errors());
            link.send_all(replies.take().into_bytes()).await?;
        }
        outcome?;
        if dialogue.has_session() {
            client.login.keep(dialogue);
            return Ok(());
        }
    }
    Err(dialogue.fail(turn, "it sent too many requests without logging in").await.into())
}

/// As [`api::start`], unless the request belongs to a login or the connection's session has ended.
#[inline]
pub(super) fn start(
    shard: &Rc<Shard>,
    client: &Rc<Client>,
    request: Bytes,
    replies: &Rc<RefCell<Writer>>,
    now: Duration,
) -> Result<Started, Refusal> {
    if client.login.is_watched.get()
        && let Some(dialogue) = claimant(&client.login, &request, now)?
    {
        return Ok(start_turn(dialogue, shard.clone(), client.clone(), request, replies.clone()));
    }
    api::start(shard, client, request, replies)
}

/// Takes the dialogue out of `login` if `request` is for it to answer.
fn claimant(login: &Login, request: &[u8], now: Duration) -> Result<Option<Box<Dialogue>>, LoginError> {
    let dialogue = login.dialogue.take().ok_or(LoginError::Failed)?;
    if dialogue.claims(request, now)? {
        return Ok(Some(dialogue));
    }
    login.dialogue.set(Some(dialogue));
    Ok(None)
}

#[cold]
fn start_turn(
    mut dialogue: Box<Dialogue>,
    shard: Rc<Shard>,
    client: Rc<Client>,
    request: Bytes,
    replies: Rc<RefCell<Writer>>,
) -> Started {
    // Never that of a produce, whatever the frame says, so nothing is read while the dialogue is away.
    let key = match dialogue.key_of(&request) {
        ApiKey::SASL_HANDSHAKE => ApiKey::SASL_HANDSHAKE,
        _ => ApiKey::SASL_AUTHENTICATE,
    };
    let answering = Box::pin(async move {
        dialogue.answer(Turn { shard: &shard, client: &client, replies: &replies }, request).await?;
        client.login.keep(dialogue);
        Ok(())
    });
    Started { key, answering, working_bytes: 0 }
}
