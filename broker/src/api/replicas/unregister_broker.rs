//! UnregisterBroker, version 0: has the controller forget a broker that is gone for good.
//!
//! On a shard-aware listener, the id of any shard stands for its whole node.

use bobbin_cluster::{Command, Operation, Refusal, Reply};
use bobbin_protocol::messages::{UnregisterBrokerRequest, UnregisterBrokerResponse};

use crate::api::Call;
use crate::api::controller::{NO_TIMEOUT, ask, verdict};

pub(super) async fn handle(call: Call, request: UnregisterBrokerRequest) -> UnregisterBrokerResponse {
    let (error_code, error_message) = verdict(unregister(&call, request.broker_id).await);
    UnregisterBrokerResponse { throttle_time_ms: 0, error_code, error_message }
}

async fn unregister(call: &Call, id: i32) -> Result<(), Refusal> {
    call.require_on_cluster(Operation::Alter)?;
    let outcome = ask(call, Command::Unregister(call.place(id).node), NO_TIMEOUT, |reply| match reply {
        Reply::Unregister(outcome) => Some(outcome),
        _ => None,
    });
    outcome.await?
}
