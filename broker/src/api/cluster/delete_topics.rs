//! DeleteTopics, versions 1 to 6.
//!
//! Unlike Kafka, the answer waits until the topics are no longer served, and the request's timeout never cuts it short.

use std::collections::BTreeSet;

use bobbin_cluster::{Deletion, Image, Operation, Refusal, ResourceType, TopicRef};
use bobbin_protocol::messages::delete_topics_request::DeleteTopicState;
use bobbin_protocol::messages::delete_topics_response::DeletableTopicResult;
use bobbin_protocol::messages::{DeleteTopicsRequest, DeleteTopicsResponse};
use bobbin_protocol::{ErrorCode, Str, TopicId, Uuid};
use bobbin_settings::keys;
use bobbin_shard::controller;

use crate::api::Call;
use crate::api::controller::verdict;
use crate::api::rights::denial;
use crate::quota::Excess;

/// Older clients do not know TOPIC_DELETION_DISABLED.
const FIRST_VERSION_WITH_DISABLED: i16 = 3;
/// Older clients are only slowed down (KIP-599).
const FIRST_VERSION_REFUSED_BY_QUOTA: i16 = 5;

pub(super) async fn handle(call: Call, request: DeleteTopicsRequest) -> DeleteTopicsResponse {
    let named = request.topic_names.into_iter().map(|name| DeleteTopicState { name: Some(name), topic_id: Uuid::ZERO });
    let asked: Vec<_> = named.chain(request.topics).collect();
    let deletions = match delete(&call, &asked).await {
        Ok(deletions) => deletions,
        Err(refusal) => asked.iter().map(|topic| refused(topic, refusal.clone())).collect(),
    };
    DeleteTopicsResponse { responses: deletions.into_iter().map(answer).collect(), ..DeleteTopicsResponse::default() }
}

async fn delete(call: &Call, asked: &[DeleteTopicState]) -> Result<Vec<Deletion>, Refusal> {
    if !call.shard.settings.get(&keys::DELETE_TOPIC_ENABLE) {
        let is_known = call.version >= FIRST_VERSION_WITH_DISABLED;
        let code = if is_known { ErrorCode::TOPIC_DELETION_DISABLED } else { ErrorCode::INVALID_REQUEST };
        return Err(Refusal::new(code, "Topic deletion is disabled."));
    }
    let (mut wanted, mut deletions) = (Vec::new(), Vec::new());
    for topic in asked {
        let invalid = |message| refused(topic, Refusal::new(ErrorCode::INVALID_REQUEST, message));
        match (&topic.name, topic.topic_id) {
            (None, Uuid::ZERO) => deletions.push(invalid("Neither topic name nor id were specified.")),
            (Some(name), Uuid::ZERO) => wanted.push(TopicRef::Name(name.clone())),
            (None, id) => wanted.push(TopicRef::Id(TopicId(id))),
            (Some(_), _) => deletions.push(invalid("You may not specify both topic name and topic id.")),
        }
    }
    if !call.may_everywhere(Operation::Delete) {
        deletions.extend(take_out_denied(call, &mut wanted).await?);
    }
    let excess = Excess::refused_if(call.version >= FIRST_VERSION_REFUSED_BY_QUOTA);
    deletions.extend(call.meter.delete_topics(&call.shard, wanted, excess).await?);
    Ok(deletions)
}

/// Answers, once each, for the topics that the client may not delete.
async fn take_out_denied(call: &Call, wanted: &mut Vec<TopicRef>) -> Result<Vec<Deletion>, Refusal> {
    // Rights go by name, so this node must know each id that the controller does. It does, once that has answered.
    if wanted.iter().any(|topic| matches!(topic, TopicRef::Id(_))) {
        controller::delete_topics(&call.shard, Vec::new()).await?;
    }
    let (image, mut seen, mut denied) = (call.shard.metadata.image(), BTreeSet::new(), Vec::new());
    wanted.retain(|topic| {
        let refusal = match topic {
            TopicRef::Name(name) => refusal_by_name(call, &image, name),
            TopicRef::Id(id) => refusal_by_id(call, &image, *id),
        };
        let Some(refusal) = refusal else { return true };
        if seen.insert((refusal.name.clone(), refusal.id)) {
            denied.push(refusal);
        }
        false
    });
    Ok(denied)
}

fn refusal_by_name(call: &Call, image: &Image, name: &Str) -> Option<Deletion> {
    let may_delete = call.may(Operation::Delete, ResourceType::Topic, name);
    let refusal = match (call.may(Operation::Describe, ResourceType::Topic, name), may_delete) {
        (true, true) => return None,
        (true, false) if image.topic(name).is_none() => {
            Refusal::new(ErrorCode::UNKNOWN_TOPIC_OR_PARTITION, "There is no such topic.")
        }
        _ => denial(ResourceType::Topic),
    };
    Some(Deletion { name: Some(name.clone()), id: TopicId(Uuid::ZERO), result: Err(refusal) })
}

fn refusal_by_id(call: &Call, image: &Image, id: TopicId) -> Option<Deletion> {
    let Some(topic) = image.topic_by_id(id) else {
        let unknown = Refusal::new(ErrorCode::UNKNOWN_TOPIC_ID, "No topic has this id.");
        return Some(Deletion { name: None, id, result: Err(unknown) });
    };
    if call.may(Operation::Delete, ResourceType::Topic, &topic.name) {
        return None;
    }
    let name = call.may(Operation::Describe, ResourceType::Topic, &topic.name).then(|| topic.name.clone());
    Some(Deletion { name, id, result: Err(denial(ResourceType::Topic)) })
}

fn refused(topic: &DeleteTopicState, refusal: Refusal) -> Deletion {
    Deletion { name: topic.name.clone(), id: TopicId(topic.topic_id), result: Err(refusal) }
}

fn answer(Deletion { name, id, result }: Deletion) -> DeletableTopicResult {
    let (error_code, error_message) = verdict(result);
    DeletableTopicResult { name, topic_id: id.0, error_code, error_message }
}
