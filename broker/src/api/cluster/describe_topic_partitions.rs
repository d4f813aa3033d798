//! DescribeTopicPartitions, version 0: topics in order of name, a page at a time (KIP-966).

use std::collections::BTreeSet;
use std::ops::Range;

use bobbin_cluster::{Image, Operation, ResourceType, Topic, is_internal_topic};
use bobbin_protocol::messages::describe_topic_partitions_response::{
    Cursor, DescribeTopicPartitionsResponsePartition as PartitionAnswer,
    DescribeTopicPartitionsResponseTopic as TopicAnswer,
};
use bobbin_protocol::messages::{DescribeTopicPartitionsRequest, DescribeTopicPartitionsResponse};
use bobbin_protocol::{ErrorCode, NodeId, PartitionId, Str};
use bobbin_settings::keys;

use crate::api::Call;
use crate::api::view::{self, PartitionView};

pub(super) async fn handle(call: Call, request: DescribeTopicPartitionsRequest) -> DescribeTopicPartitionsResponse {
    let image = call.shard.metadata.image();
    let asked: BTreeSet<&Str> = request.topics.iter().map(|topic| &topic.name).collect();
    let start = match request.cursor {
        None => Cursor::default(),
        Some(cursor) if cursor.partition_index >= 0 && (asked.is_empty() || asked.contains(&cursor.topic_name)) => {
            Cursor { topic_name: cursor.topic_name, partition_index: cursor.partition_index }
        }
        Some(_) => {
            let topics = request.topics.iter().map(|topic| failed(&topic.name, ErrorCode::INVALID_REQUEST)).collect();
            return DescribeTopicPartitionsResponse { topics, ..DescribeTopicPartitionsResponse::default() };
        }
    };
    let most = call.shard.settings.get(&keys::MAX_REQUEST_PARTITION_SIZE_LIMIT);
    let limit = request.response_partition_limit.min(most).max(1) as usize;
    let is_due = |name: &&Str| **name >= start.topic_name;
    if asked.is_empty() {
        let names = image.topics().map(|topic| &topic.name).filter(is_due);
        let shown = names.filter(|name| call.may_quietly(Operation::Describe, ResourceType::Topic, name));
        return page(&call, &image, shown, &start, limit);
    }
    let (shown, denied): (Vec<_>, Vec<_>) =
        asked.into_iter().filter(is_due).partition(|name| call.may(Operation::Describe, ResourceType::Topic, name));
    let mut response = page(&call, &image, shown.into_iter(), &start, limit);
    let deny = |name| TopicAnswer { is_internal: false, ..failed(name, ErrorCode::TOPIC_AUTHORIZATION_FAILED) };
    response.topics.extend(denied.into_iter().map(deny));
    response
}

/// Describes up to `room` partitions of the topics with these sorted names, from `start` on.
fn page<'a>(
    call: &Call,
    image: &Image,
    names: impl Iterator<Item = &'a Str>,
    start: &Cursor,
    mut room: usize,
) -> DescribeTopicPartitionsResponse {
    let mut response = DescribeTopicPartitionsResponse::default();
    for name in names {
        let resume_at = |index: usize| Some(Cursor { topic_name: name.clone(), partition_index: index as i32 });
        if room == 0 {
            response.next_cursor = resume_at(0);
            break;
        }
        let Some(topic) = image.topic(name) else {
            let topic_authorized_operations = call.operations(ResourceType::Topic, name);
            response.topics.push(TopicAnswer { topic_authorized_operations, ..failed(name, view::absence(name)) });
            continue;
        };
        let count = topic.partitions.len();
        let first = if *name == start.topic_name { count.min(start.partition_index as usize) } else { 0 };
        let end = count.min(first + room);
        room -= end - first;
        response.topics.push(describe(call, image, topic, first..end));
        if end < count {
            response.next_cursor = resume_at(end);
            break;
        }
    }
    response
}

fn describe(call: &Call, image: &Image, topic: &Topic, indexes: Range<usize>) -> TopicAnswer {
    let partitions = indexes.map(|index| {
        let partition = &topic.partitions[index];
        let id = PartitionId { topic: topic.id, index: index as i32 };
        let view = PartitionView::new(call, image, id, partition);
        let ids = |nodes: &[NodeId]| view::broker_ids(call.brokers(image), partition, nodes.iter().copied());
        PartitionAnswer {
            // Here Kafka shows a missing leader by its id alone.
            error_code: ErrorCode::NONE,
            partition_index: index as i32,
            leader_id: view.leader,
            leader_epoch: partition.leader_epoch.0,
            replica_nodes: view.replicas,
            isr_nodes: view.in_sync,
            eligible_leader_replicas: Some(ids(&partition.eligible)),
            last_known_elr: Some(ids(&partition.last_eligible)),
            offline_replicas: view.offline,
        }
    });
    TopicAnswer {
        error_code: ErrorCode::NONE,
        name: Some(topic.name.clone()),
        topic_id: topic.id.0,
        is_internal: topic.is_internal(),
        partitions: partitions.collect(),
        topic_authorized_operations: call.operations(ResourceType::Topic, &topic.name),
    }
}

fn failed(name: &Str, error_code: ErrorCode) -> TopicAnswer {
    TopicAnswer { error_code, name: Some(name.clone()), is_internal: is_internal_topic(name), ..TopicAnswer::default() }
}
