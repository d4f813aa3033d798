//! DescribeProducers, version 0: what partitions remember of their producers and open transactions (KIP-664).
//!
//! Any replica answers. Producers are listed by rising id. A partition that a request names twice is answered once,
//! where Kafka repeats it, so that a small request cannot ask for a huge answer.

use std::collections::HashSet;
use std::rc::Rc;

use bobbin_cluster::{Image, Operation, ResourceType, check_topic_name};
use bobbin_protocol::messages::describe_producers_response::{PartitionResponse, ProducerState, TopicResponse};
use bobbin_protocol::messages::{DescribeProducersRequest, DescribeProducersResponse};
use bobbin_protocol::{ErrorCode, LeaderEpoch, Str};
use bobbin_shard::{PartitionError, Route, Shard};
use bobbin_storage::producers::Producer;

use super::{by_name, replica_route};
use crate::api::Call;
use crate::api::controller::verdict;
use crate::api::rights::denial;

pub(super) async fn handle(call: Call, request: DescribeProducersRequest) -> DescribeProducersResponse {
    let image = call.shard.metadata.image();
    let (mut questions, mut seen) = (Vec::new(), HashSet::new());
    let mut topics = Vec::with_capacity(request.topics.len());
    for topic in &request.topics {
        let (refusal, found) = (refusal(&call, &image, &topic.name), by_name(&image, &topic.name));
        let indexes = topic.partition_indexes.iter().filter(|&&index| seen.insert((&topic.name, index)));
        let partitions = indexes.map(|&partition_index| {
            let (error_code, error_message) = refusal.clone().unwrap_or_else(|| {
                let routed = replica_route(&call.shard, found, partition_index, LeaderEpoch::UNKNOWN.0);
                (routed.map(|route| questions.push((route.shard, route))).err().unwrap_or(ErrorCode::NONE), None)
            });
            PartitionResponse { partition_index, error_code, error_message, active_producers: Vec::new() }
        });
        topics.push(TopicResponse { name: topic.name.clone(), partitions: partitions.collect() });
    }
    let answers = call.shard.peers.scatter(questions, producers).await;
    let asked = topics.iter_mut().flat_map(|topic| &mut topic.partitions).filter(|it| !it.error_code.is_error());
    for (response, answer) in asked.zip(answers) {
        match answer {
            Ok(producers) => response.active_producers = producers,
            Err(error) => response.error_code = error.code(),
        }
    }
    DescribeProducersResponse { topics, ..Default::default() }
}

/// What is wrong with a topic as a whole.
fn refusal(call: &Call, image: &Image, name: &str) -> Option<(ErrorCode, Option<Str>)> {
    let (code, message) = match check_topic_name(name) {
        Err(problem) => (ErrorCode::INVALID_TOPIC_EXCEPTION, problem),
        Ok(()) if !call.may(Operation::Read, ResourceType::Topic, name) => {
            return Some(verdict(Err(denial(ResourceType::Topic))));
        }
        Ok(()) => (by_name(image, name).err()?, "There is no such topic.".to_owned()),
    };
    Some((code, Some(message.into())))
}

async fn producers(shard: Rc<Shard>, route: Route) -> Result<Vec<ProducerState>, PartitionError> {
    let partition = shard.partitions.replica_at(route)?;
    partition.health()?;
    let log = partition.log();
    Ok(log.producers(|id, producer| describe(id, producer, log.open_transaction(id).map(|(_, first)| first.0))))
}

fn describe(producer_id: i64, producer: &Producer, transaction_start: Option<i64>) -> ProducerState {
    // A marker, or a coordinator's batch, is not among the batches that are remembered. It bears the broker's time.
    let has_ended = producer.coordinator_epoch >= 0 && transaction_start.is_none();
    let wrote_last = !has_ended && producer.last_sequence() >= 0;
    ProducerState {
        producer_id,
        producer_epoch: producer.epoch.into(),
        last_sequence: producer.last_sequence(),
        last_timestamp: if wrote_last { producer.last_timestamp() } else { producer.last_write_ms },
        coordinator_epoch: producer.coordinator_epoch,
        current_txn_start_offset: transaction_start.unwrap_or(-1),
    }
}
