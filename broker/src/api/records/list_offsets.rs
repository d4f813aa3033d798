//! ListOffsets, versions 1 to 11.
//!
//! Partitions are answered in the request's order. Nothing is tiered, so the local log is the whole log.

use std::collections::HashMap;
use std::rc::Rc;

use bobbin_cluster::Operation;
use bobbin_protocol::messages::list_offsets_request::ListOffsetsPartition;
use bobbin_protocol::messages::list_offsets_response::{ListOffsetsPartitionResponse, ListOffsetsTopicResponse};
use bobbin_protocol::messages::{ListOffsetsRequest, ListOffsetsResponse};
use bobbin_protocol::{ErrorCode, LeaderEpoch, Offset};
use bobbin_shard::{Partition, PartitionError, Route, Shard};
use bobbin_storage::TimedOffset;

use super::{Lookup, READ_COMMITTED, permitted, replica_route, route};
use crate::api::Call;

const NO_TIMESTAMP: i64 = -1;
const FIRST_VERSION_WITH_OFFSET_NOT_AVAILABLE: i16 = 5;

/// The replica id of a consumer. Any other is shown the whole log, committed or not.
const CONSUMER: i32 = -1;
/// The replica id of a tool, which followers answer too.
const DEBUGGER: i32 = -2;

struct Question {
    route: Route,
    target: Target,
    horizon: Horizon,
}

/// How much of the log the client is shown.
#[derive(Clone, Copy, PartialEq)]
enum Horizon {
    LogEnd,
    HighWatermark,
    LastStable,
}

impl Horizon {
    fn of(request: &ListOffsetsRequest) -> Horizon {
        match (request.replica_id, request.isolation_level) {
            (CONSUMER, READ_COMMITTED) => Horizon::LastStable,
            (CONSUMER, _) => Horizon::HighWatermark,
            _ => Horizon::LogEnd,
        }
    }

    fn offset(self, partition: &Partition) -> Offset {
        match self {
            Horizon::LogEnd => partition.log().end_offset(),
            Horizon::HighWatermark => partition.high_watermark(),
            Horizon::LastStable => partition.last_stable_offset(),
        }
    }
}

#[derive(Clone, Copy)]
enum Target {
    Latest,
    Earliest,
    MaxTimestamp,
    Tiered,
    Time(i64),
}

impl Target {
    fn parse(timestamp: i64, version: i16) -> Result<Target, ErrorCode> {
        match (timestamp, version) {
            (0.., _) => Ok(Target::Time(timestamp)),
            (-1, _) => Ok(Target::Latest),
            (-2, _) | (-4, 8..) => Ok(Target::Earliest),
            (-3, 7..) => Ok(Target::MaxTimestamp),
            (-5, 9..) | (-6, 11..) => Ok(Target::Tiered),
            _ => Err(ErrorCode::UNSUPPORTED_VERSION),
        }
    }
}

pub(super) async fn handle(call: Call, request: ListOffsetsRequest) -> ListOffsetsResponse {
    let mut questions = Vec::new();
    let mut topics = plan(&call, &request, &mut questions);
    let questions = questions.into_iter().map(|asked| (asked.route.shard, asked)).collect();
    let answers = call.shard.peers.scatter(questions, answer).await;
    let asked = topics.iter_mut().flat_map(|topic| &mut topic.partitions).filter(|it| !it.error_code.is_error());
    for (response, answer) in asked.zip(answers) {
        match answer {
            Ok(None) => {}
            Ok(Some(found)) => {
                (response.offset, response.timestamp) = (found.offset.0, found.timestamp);
                response.leader_epoch = found.epoch.0;
            }
            Err(ErrorCode::OFFSET_NOT_AVAILABLE) if call.version < FIRST_VERSION_WITH_OFFSET_NOT_AVAILABLE => {
                response.error_code = ErrorCode::LEADER_NOT_AVAILABLE;
            }
            Err(code) => response.error_code = code,
        }
    }
    ListOffsetsResponse { topics, ..Default::default() }
}

/// Adds what must be looked up to `questions`, and gives the reply with those partitions still blank.
fn plan(call: &Call, request: &ListOffsetsRequest, questions: &mut Vec<Question>) -> Vec<ListOffsetsTopicResponse> {
    let image = call.shard.metadata.image();
    let mut mentions = HashMap::<_, usize>::new();
    for topic in &request.topics {
        topic.partitions.iter().for_each(|it| *mentions.entry((&topic.name, it.partition_index)).or_default() += 1);
    }
    let route = if request.replica_id == DEBUGGER { replica_route } else { route };
    let question = |name, found: Lookup, asked: &ListOffsetsPartition| {
        if let Err(denied @ ErrorCode::TOPIC_AUTHORIZATION_FAILED) = found {
            return Err(denied);
        }
        if mentions[&(name, asked.partition_index)] > 1 {
            return Err(ErrorCode::INVALID_REQUEST);
        }
        let target = Target::parse(asked.timestamp, call.version)?;
        let route = route(&call.shard, found, asked.partition_index, asked.current_leader_epoch)?;
        Ok(Question { route, target, horizon: Horizon::of(request) })
    };
    let topics = request.topics.iter().map(|topic| {
        let found = permitted(call, Operation::Describe, &image, &topic.name);
        let mut ask = |asked| question(&topic.name, found, asked).map(|it| questions.push(it));
        let partitions = topic.partitions.iter().map(|asked| ListOffsetsPartitionResponse {
            partition_index: asked.partition_index,
            error_code: ask(asked).err().unwrap_or(ErrorCode::NONE),
            ..Default::default()
        });
        ListOffsetsTopicResponse { name: topic.name.clone(), partitions: partitions.collect() }
    });
    topics.collect()
}

async fn answer(shard: Rc<Shard>, question: Question) -> Result<Option<TimedOffset>, ErrorCode> {
    let Question { route, target, horizon } = question;
    let only_committed = horizon != Horizon::LogEnd;
    let partition = if only_committed { shard.partitions.at(route) } else { shard.partitions.replica_at(route) };
    let partition = partition.map_err(|error| error.code())?;
    let end = horizon.offset(&partition);
    // A new leader's high watermark may be below one that its predecessor has shown, and offsets must never seem to go
    // back (KIP-207).
    let is_end_in_doubt = only_committed && !partition.knows_high_watermark();
    let found = find(&partition, target, end).await.map_err(|error| error.code())?;
    let depends_on_end = match target {
        Target::Latest | Target::MaxTimestamp => true,
        Target::Time(_) => found.is_none(),
        Target::Earliest | Target::Tiered => false,
    };
    if is_end_in_doubt && depends_on_end { Err(ErrorCode::OFFSET_NOT_AVAILABLE) } else { Ok(found) }
}

async fn find(partition: &Partition, target: Target, end: Offset) -> Result<Option<TimedOffset>, PartitionError> {
    partition.health()?;
    let log = partition.log();
    Ok(match target {
        Target::Latest => Some(TimedOffset { offset: end, timestamp: NO_TIMESTAMP, epoch: partition.leader_epoch() }),
        Target::Earliest => {
            let offset = log.start_offset();
            let epoch = log.epoch_at(offset).unwrap_or(LeaderEpoch::UNKNOWN);
            Some(TimedOffset { offset, timestamp: NO_TIMESTAMP, epoch })
        }
        Target::MaxTimestamp => log.max_timestamp(end).await?,
        Target::Time(timestamp) => log.offset_for_time(timestamp, end).await?,
        Target::Tiered => None,
    })
}
