//! ListOffsets, versions 1 to 11.
//!
//! Partitions are answered in the request's order. Nothing is tiered, so the local log is the whole log.

use std::collections::HashMap;
use std::rc::Rc;

use bobbin_protocol::messages::list_offsets_request::ListOffsetsPartition;
use bobbin_protocol::messages::list_offsets_response::{ListOffsetsPartitionResponse, ListOffsetsTopicResponse};
use bobbin_protocol::messages::{ListOffsetsRequest, ListOffsetsResponse};
use bobbin_protocol::{ErrorCode, LeaderEpoch};
use bobbin_shard::{PartitionError, Route, Shard};
use bobbin_storage::TimedOffset;

use super::{by_name, route};
use crate::api::Call;

const NO_TIMESTAMP: i64 = -1;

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
    let answers =
        call.shard.peers.scatter(questions.into_iter().map(|asked| (asked.0.shard, asked)).collect(), find).await;
    let asked = topics.iter_mut().flat_map(|topic| &mut topic.partitions).filter(|it| !it.error_code.is_error());
    for (response, answer) in asked.zip(answers) {
        match answer {
            Ok(None) => {}
            Ok(Some(found)) => {
                (response.offset, response.timestamp) = (found.offset.0, found.timestamp);
                response.leader_epoch = found.epoch.0;
            }
            Err(error) => response.error_code = error.code(),
        }
    }
    ListOffsetsResponse { topics, ..Default::default() }
}

/// Adds what must be looked up to `questions`, and gives the reply with those partitions still blank.
fn plan(
    call: &Call,
    request: &ListOffsetsRequest,
    questions: &mut Vec<(Route, Target)>,
) -> Vec<ListOffsetsTopicResponse> {
    let image = call.shard.metadata.image();
    let mut mentions = HashMap::<_, usize>::new();
    for topic in &request.topics {
        topic.partitions.iter().for_each(|it| *mentions.entry((&topic.name, it.partition_index)).or_default() += 1);
    }
    let question = |name, asked: &ListOffsetsPartition| {
        if mentions[&(name, asked.partition_index)] > 1 {
            return Err(ErrorCode::INVALID_REQUEST);
        }
        let target = Target::parse(asked.timestamp, call.version)?;
        Ok((route(&call.shard, by_name(&image, name), asked.partition_index, asked.current_leader_epoch)?, target))
    };
    let topics = request.topics.iter().map(|topic| {
        let partitions = topic.partitions.iter().map(|asked| ListOffsetsPartitionResponse {
            partition_index: asked.partition_index,
            error_code: question(&topic.name, asked).map(|it| questions.push(it)).err().unwrap_or(ErrorCode::NONE),
            ..Default::default()
        });
        ListOffsetsTopicResponse { name: topic.name.clone(), partitions: partitions.collect() }
    });
    topics.collect()
}

async fn find(shard: Rc<Shard>, (route, target): (Route, Target)) -> Result<Option<TimedOffset>, PartitionError> {
    let partition = shard.partitions.at(route)?;
    partition.health()?;
    let (log, end) = (partition.log(), partition.high_watermark());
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
