//! DeleteTopics, versions 1 to 6.
//!
//! Unlike Kafka, the answer waits until the topics are no longer served, and the request's timeout never cuts it short.

use bobbin_cluster::{Deletion, Refusal, TopicRef};
use bobbin_protocol::messages::delete_topics_request::DeleteTopicState;
use bobbin_protocol::messages::delete_topics_response::DeletableTopicResult;
use bobbin_protocol::messages::{DeleteTopicsRequest, DeleteTopicsResponse};
use bobbin_protocol::{ErrorCode, TopicId, Uuid};
use bobbin_settings::keys;
use bobbin_shard::controller;

use crate::api::Call;

/// Older clients do not know TOPIC_DELETION_DISABLED.
const FIRST_VERSION_WITH_DISABLED: i16 = 3;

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
    deletions.extend(controller::delete_topics(&call.shard, wanted).await?);
    Ok(deletions)
}

fn refused(topic: &DeleteTopicState, refusal: Refusal) -> Deletion {
    Deletion { name: topic.name.clone(), id: TopicId(topic.topic_id), result: Err(refusal) }
}

fn answer(Deletion { name, id, result }: Deletion) -> DeletableTopicResult {
    let (error_code, error_message) = match result {
        Ok(()) => (ErrorCode::NONE, None),
        Err(refusal) => (refusal.code, Some(refusal.message.into())),
    };
    DeletableTopicResult { name, topic_id: id.0, error_code, error_message }
}
