//! OffsetForLeaderEpoch, versions 2 to 4: where an epoch ends, by which a consumer detects truncation (KIP-320).

use std::rc::Rc;

use bobbin_cluster::Operation;
use bobbin_protocol::messages::offset_for_leader_epoch_response::{EpochEndOffset, OffsetForLeaderTopicResult};
use bobbin_protocol::messages::{OffsetForLeaderEpochRequest, OffsetForLeaderEpochResponse};
use bobbin_protocol::{ErrorCode, LeaderEpoch, Offset};
use bobbin_shard::{PartitionError, Route, Shard};

use super::{by_name, permitted, route};
use crate::api::Call;

pub(super) async fn handle(call: Call, request: OffsetForLeaderEpochRequest) -> OffsetForLeaderEpochResponse {
    let image = call.shard.metadata.image();
    let is_node = call.may_everywhere(Operation::ClusterAction);
    let mut questions = Vec::new();
    let mut topics = Vec::with_capacity(request.topics.len());
    for topic in request.topics {
        let found = match is_node {
            true => by_name(&image, &topic.topic),
            false => permitted(&call, Operation::Describe, &image, &topic.topic),
        };
        let partitions = topic.partitions.iter().map(|asked| {
            let routed = route(&call.shard, found, asked.partition, asked.current_leader_epoch)
                .map(|route| questions.push((route.shard, (route, LeaderEpoch(asked.leader_epoch)))));
            let error_code = routed.err().unwrap_or(ErrorCode::NONE);
            EpochEndOffset { partition: asked.partition, error_code, ..Default::default() }
        });
        topics.push(OffsetForLeaderTopicResult { partitions: partitions.collect(), topic: topic.topic });
    }
    let answers = call.shard.peers.scatter(questions, epoch_end).await;
    let asked = topics.iter_mut().flat_map(|topic| &mut topic.partitions).filter(|it| !it.error_code.is_error());
    for (response, answer) in asked.zip(answers) {
        match answer {
            Ok(None) => {}
            Ok(Some((epoch, end))) => (response.leader_epoch, response.end_offset) = (epoch.0, end.0),
            Err(error) => response.error_code = error.code(),
        }
    }
    OffsetForLeaderEpochResponse { topics, ..Default::default() }
}

async fn epoch_end(
    shard: Rc<Shard>,
    (route, epoch): (Route, LeaderEpoch),
) -> Result<Option<(LeaderEpoch, Offset)>, PartitionError> {
    let partition = shard.partitions.at(route)?;
    partition.health()?;
    Ok(partition.log().epoch_end(epoch).map(|(epoch, end)| (epoch, end.max(partition.log().start_offset()))))
}
