//! ApiVersions, versions 0 to 5.
//!
//! Features are listed at fixed levels: nothing here can be turned on or off.

use bobbin_protocol::messages::api_versions_response::{ApiVersion, FinalizedFeatureKey, SupportedFeatureKey};
use bobbin_protocol::messages::{ApiVersionsRequest, ApiVersionsResponse};
use bobbin_protocol::{ApiKey, ErrorCode};

use super::{Answering, Api, Call, ReplyTo, api, served};

pub(super) const API: Api = api!(ApiVersionsRequest, handle, needs: []);

const FEATURES: [(&str, i16); 5] = [
    // KIP-966.
    ("eligible.leader.replicas.version", 1),
    // The consumer group protocol (KIP-848).
    ("group.version", 1),
    // Voters can be added and removed (KIP-853).
    ("kraft.version", 1),
    // Kafka's 4.4-IV2, the release whose protocol we speak. Our own metadata has its own format.
    ("metadata.version", 33),
    // Moves the clients that know of it to version 2 of transactions (KIP-890).
    ("transaction.version", 2),
];

async fn handle(call: Call, request: ApiVersionsRequest) -> ApiVersionsResponse {
    if let Err(error_code) = check(&call, &request) {
        return ApiVersionsResponse { error_code, ..Default::default() };
    }
    let mut api_keys: Vec<_> = served().filter(|api| call.client.listener.offers(api.key)).map(advertised).collect();
    api_keys.sort_unstable_by_key(|api| api.api_key);
    let supported = |(name, level): (&'static str, _)| SupportedFeatureKey {
        name: name.into(),
        min_version: level,
        max_version: level,
    };
    let finalized = |(name, level): (&'static str, _)| FinalizedFeatureKey {
        name: name.into(),
        min_version_level: level,
        max_version_level: level,
    };
    ApiVersionsResponse {
        api_keys,
        supported_features: FEATURES.map(supported).into(),
        finalized_features: FEATURES.map(finalized).into(),
        finalized_features_epoch: call.shard.metadata.image().version as i64,
        ..Default::default()
    }
}

/// Answers a version that is too new in the one form that every client reads, so that it can try a lower one.
pub(super) fn refuse_version(reply_to: ReplyTo) -> Answering {
    Box::pin(async move {
        let error_code = ErrorCode::UNSUPPORTED_VERSION;
        let mut response = ApiVersionsResponse { error_code, api_keys: vec![advertised(&API)], ..Default::default() };
        ReplyTo { version: 0, ..reply_to }.write::<ApiVersionsRequest>(&mut response);
        Ok(())
    })
}

fn advertised(api: &Api) -> ApiVersion {
    // librdkafka up to 2.11.0 stops compressing unless Produce is offered from version 0.
    let min_version = if api.key == ApiKey::PRODUCE { 0 } else { *api.versions.start() };
    ApiVersion { api_key: api.key.0, min_version, max_version: *api.versions.end() }
}

fn check(call: &Call, request: &ApiVersionsRequest) -> Result<(), ErrorCode> {
    if call.version >= 3 && !(is_label(&request.client_software_name) && is_label(&request.client_software_version)) {
        return Err(ErrorCode::INVALID_REQUEST);
    }
    // KIP-1242: a client may say which cluster and node it means to reach.
    match (request.cluster_id.as_deref(), request.node_id) {
        (None, -1) => Ok(()),
        (None, _) | (Some(_), -1) => Err(ErrorCode::INVALID_REQUEST),
        (Some(cluster), node) if cluster == call.shard.identity.cluster_id && node == call.broker_id() => Ok(()),
        _ => Err(ErrorCode::REBOOTSTRAP_REQUIRED),
    }
}

/// Letters, digits, `-` and `.`, with a letter or digit at each end.
fn is_label(text: &str) -> bool {
    let plain = |c: char| c.is_ascii_alphanumeric();
    text.starts_with(plain) && text.ends_with(plain) && text.chars().all(|c| plain(c) || c == '-' || c == '.')
}
