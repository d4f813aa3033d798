//! What the handlers share that pass a request on to the active controller.

use std::time::Duration;

use bobbin_cluster::{Command, Refusal, Reply};
use bobbin_protocol::{ErrorCode, Str};
use bobbin_shard::controller::create_internal_topic;
use bobbin_shard::waiting::within;

use super::{Call, timeout};

/// How long a request waits for a topic that it creates in passing. A client needs the rest of the answer even while
/// there is no controller.
pub(super) const AUTO_CREATION_PATIENCE: Duration = Duration::from_secs(5);

/// Stands for the timeout of a request that has no such field.
pub(super) const NO_TIMEOUT: i32 = 0;
/// Below the 30 s after which clients give up on a connection.
const DEFAULT_PATIENCE: Duration = Duration::from_secs(25);

/// How long to wait for the controller. Clients that leave the timeout at zero still expect the work to be done.
pub(super) fn patience(timeout_ms: i32) -> Duration {
    if timeout_ms > 0 { timeout(timeout_ms) } else { DEFAULT_PATIENCE }
}

/// Has the controller carry out `command`, and takes its reply apart with `expected`.
pub(super) async fn ask<T>(
    call: &Call,
    command: Command,
    timeout_ms: i32,
    expected: impl FnOnce(Reply) -> Option<T>,
) -> Result<T, Refusal> {
    let reply = bobbin_shard::controller::ask(&call.shard, command, patience(timeout_ms)).await?;
    expected(reply).ok_or_else(|| Refusal::new(ErrorCode::UNKNOWN_SERVER_ERROR, "The controller's reply is not valid."))
}

/// Creates a coordinator's topic unless it exists. The error is a message for the client.
pub(super) async fn ensure_internal_topic(call: &Call, name: &str) -> Result<(), Str> {
    if call.shard.metadata.image().topic(name).is_some() {
        return Ok(());
    }
    match within(&call.shard.env, AUTO_CREATION_PATIENCE, create_internal_topic(&call.shard, name)).await {
        Some(Ok(())) => Ok(()),
        Some(Err(_)) => Err(format!("{name} could not be created. The broker's log says why.").into()),
        None => Err(format!("{name} is not created yet.").into()),
    }
}

/// The code and the message of an outcome. Given no message, a client shows its own for the code.
pub(super) fn verdict(outcome: Result<(), Refusal>) -> (ErrorCode, Option<Str>) {
    match outcome {
        Ok(()) => (ErrorCode::NONE, None),
        Err(Refusal { code, message }) => (code, (!message.is_empty()).then(|| message.into())),
    }
}
