//! Requests about groups that have offsets and no members.

use bobbin_protocol::Str;
use bobbin_protocol::messages::offset_commit_request::{OffsetCommitRequestPartition, OffsetCommitRequestTopic};
use bobbin_protocol::messages::offset_delete_request::{OffsetDeleteRequestPartition, OffsetDeleteRequestTopic};
use bobbin_protocol::messages::offset_fetch_request::{
    OffsetFetchRequestGroup, OffsetFetchRequestTopic, OffsetFetchRequestTopics,
};
use bobbin_protocol::messages::*;

use super::{Draw, GROUPS, Named};
use crate::pair::Exchange;

/// The default of `offset.metadata.max.bytes`.
const MAX_METADATA_BYTES: usize = 4096;

pub fn group(draw: &mut Draw) -> Str {
    let any = draw.pick(&GROUPS);
    draw.pick(&[GROUPS[0], any]).into()
}

pub fn commit(draw: &mut Draw) -> Exchange {
    // Kafka makes a group even for a commit of which it stores nothing.
    let group_id = group(draw);
    let known = draw.pair.kafka.ask(&ListGroupsRequest::default(), 4).groups;
    let excess_bytes = usize::from(known.iter().any(|group| group.group_id == group_id));
    let topics = draw.partitions(|draw, _, partition_index| {
        let length = draw.mostly(3, &[0, MAX_METADATA_BYTES, MAX_METADATA_BYTES + excess_bytes]);
        OffsetCommitRequestPartition {
            partition_index,
            committed_offset: draw.rng.i64(-2..100),
            committed_leader_epoch: draw.rng.i32(-2..3),
            committed_metadata: draw.chance(80).then(|| "m".repeat(length).into()),
        }
    });
    let topic = |Named { name, id, partitions }| OffsetCommitRequestTopic { name, topic_id: id, partitions };
    let request = OffsetCommitRequest {
        group_id,
        generation_id_or_member_epoch: draw.mostly(-1, &[0, 1, -2]),
        member_id: draw.mostly("", &["stranger"]).into(),
        group_instance_id: draw.mostly(None, &[Some("instance".into())]),
        retention_time_ms: draw.mostly(-1, &[864_000_000]),
        topics: topics.into_iter().map(topic).collect(),
    };
    draw.send(request)
}

pub fn fetch(draw: &mut Draw) -> Exchange {
    let old = |it: Named<i32>| OffsetFetchRequestTopic { name: it.name, partition_indexes: it.partitions };
    let new =
        |Named { name, id, partitions }| OffsetFetchRequestTopics { name, topic_id: id, partition_indexes: partitions };
    let groups = draw.distinct(group).into_iter().map(|group_id| OffsetFetchRequestGroup {
        group_id,
        member_id: draw.mostly(None, &[Some("stranger".into())]),
        member_epoch: draw.mostly(-1, &[3]),
        topics: draw.chance(60).then(|| draw.indexes().into_iter().map(new).collect()),
    });
    let request = OffsetFetchRequest {
        groups: groups.collect(),
        group_id: group(draw),
        topics: draw.chance(60).then(|| draw.indexes().into_iter().map(old).collect()),
        require_stable: draw.chance(50),
    };
    draw.send(request)
}

pub fn delete_offsets(draw: &mut Draw) -> Exchange {
    let topics = draw.partitions(|_, _, partition_index| OffsetDeleteRequestPartition { partition_index });
    let topics = topics.into_iter().map(|Named { name, partitions, .. }| OffsetDeleteRequestTopic { name, partitions });
    let group_id = group(draw);
    draw.send(OffsetDeleteRequest { group_id, topics: topics.collect() })
}

pub fn delete(draw: &mut Draw) -> Exchange {
    let groups_names = draw.some(group);
    draw.send(DeleteGroupsRequest { groups_names })
}

pub fn describe(draw: &mut Draw) -> Exchange {
    let (groups, include_authorized_operations) = (draw.distinct(group), draw.chance(50));
    draw.send(DescribeGroupsRequest { groups, include_authorized_operations })
}

pub fn list(draw: &mut Draw) -> Exchange {
    let mut filter = |words: &[&'static str]| match draw.chance(50) {
        true => draw.some(|draw| Str::from(draw.pick(words))),
        false => Vec::new(),
    };
    let states_filter = filter(&["Empty", "EMPTY", " empty ", "Stable", "Dead", "nonsense", ""]);
    let types_filter = filter(&["classic", "Classic", "consumer", "share", "nonsense", ""]);
    draw.send(ListGroupsRequest { states_filter, types_filter })
}
