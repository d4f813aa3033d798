//! FindCoordinator, versions 0-6.
//!
//! Unlike Kafka, the request that creates `__consumer_offsets` or `__transaction_state` waits for it, rather than being
//! told to try again. Share groups have no coordinator, and get UNSUPPORTED_VERSION with a message that says so.

use bobbin_cluster::{Broker, Image, OFFSETS_TOPIC, Operation, Partition, ResourceType, TRANSACTIONS_TOPIC};
use bobbin_protocol::messages::find_coordinator_response::Coordinator;
use bobbin_protocol::messages::{FindCoordinatorRequest, FindCoordinatorResponse};
use bobbin_protocol::{ErrorCode, Str};
use bobbin_shard::{groups, transactions};

use crate::api::Call;
use crate::api::controller::ensure_internal_topic;
use crate::api::rights::denial;

/// From this version a request holds a list of keys (KIP-699).
const BATCHED_VERSION: i16 = 4;

const GROUP_KEY: i8 = 0;
const TRANSACTION_KEY: i8 = 1;
const SHARE_KEY: i8 = 2;

#[derive(Clone)]
struct Refusal(ErrorCode, Str);

/// Finds the partition whose leader coordinates a key.
type HomeOf = for<'a> fn(&'a Image, &str) -> Option<&'a Partition>;

pub(super) async fn handle(call: Call, request: FindCoordinatorRequest) -> FindCoordinatorResponse {
    if call.version >= BATCHED_VERSION {
        let coordinators = find(&call, request.key_type, request.coordinator_keys).await;
        return FindCoordinatorResponse { coordinators, ..Default::default() };
    }
    let found = find(&call, request.key_type, vec![request.key]).await.remove(0);
    let Coordinator { error_code, error_message, node_id, host, port, .. } = found;
    FindCoordinatorResponse { error_code, error_message, node_id, host, port, ..Default::default() }
}

/// Gives one answer for each key.
async fn find(call: &Call, key_type: i8, keys: Vec<Str>) -> Vec<Coordinator> {
    let verdicts: Vec<_> = keys.iter().map(|key| authorize(call, key_type, key)).collect();
    // A client without rights must not be the cause of a new topic.
    let prepared = match verdicts.first() {
        Some(Err(denied)) if verdicts.iter().all(Result::is_err) => Err(denied.clone()),
        _ => prepare(call, key_type).await,
    };
    let image = call.shard.metadata.image();
    let answer = |(key, verdict): (Str, Result<(), Refusal>)| match verdict
        .and(prepared.clone())
        .and_then(|home_of| locate(call, &image, home_of(&image, &key)))
    {
        Ok(found) => Coordinator { key, ..found },
        Err(Refusal(error_code, message)) => {
            Coordinator { key, node_id: -1, host: Str::default(), port: -1, error_code, error_message: Some(message) }
        }
    };
    keys.into_iter().zip(verdicts).map(answer).collect()
}

fn authorize(call: &Call, key_type: i8, key: &str) -> Result<(), Refusal> {
    let describe = |kind| if call.may(Operation::Describe, kind, key) { Ok(()) } else { Err(denial(kind)) };
    let verdict = match key_type {
        GROUP_KEY => describe(ResourceType::Group),
        TRANSACTION_KEY => describe(ResourceType::TransactionalId),
        SHARE_KEY => call.require_on_cluster(Operation::ClusterAction),
        _ => Ok(()),
    };
    verdict.map_err(|denied| Refusal(denied.code, denied.message.into()))
}

/// Makes sure that keys of this type have somewhere to go.
async fn prepare(call: &Call, key_type: i8) -> Result<HomeOf, Refusal> {
    let refuse = |code, message: &'static str| Err(Refusal(code, message.into()));
    let (topic, home_of): (_, HomeOf) = match key_type {
        GROUP_KEY => (OFFSETS_TOPIC, groups::home_of),
        TRANSACTION_KEY => (TRANSACTIONS_TOPIC, transactions::home_of),
        SHARE_KEY => return refuse(ErrorCode::UNSUPPORTED_VERSION, "This broker does not support share groups."),
        _ => {
            return refuse(ErrorCode::INVALID_REQUEST, "The key type must be 0 (group), 1 (transaction) or 2 (share).");
        }
    };
    ensure_internal_topic(call, topic).await.map_err(|why| Refusal(ErrorCode::COORDINATOR_NOT_AVAILABLE, why))?;
    Ok(home_of)
}

fn locate(call: &Call, image: &Image, home: Option<&Partition>) -> Result<Coordinator, Refusal> {
    let leader = home.and_then(|partition| call.brokers(image).leader(partition));
    let Broker { id, host, port, .. } = leader.ok_or(Refusal(
        ErrorCode::COORDINATOR_NOT_AVAILABLE,
        "The coordinator's partition has no leader on this listener.".into(),
    ))?;
    Ok(Coordinator { node_id: id, host, port, ..Default::default() })
}
