//! Rows for the requests about groups and their offsets.

use bobbin_cluster::Operation::*;
use bobbin_cluster::ResourceType::*;
use bobbin_protocol::Str;
use bobbin_protocol::messages::*;

use super::row::{Row, Stage, row};
use super::scene::Scene;

const STRANGER: Str = Str::from_static("stranger");

pub fn rows() -> Vec<Row> {
    let id = |it: &Scene| it.group.clone();
    vec![
        row(&[(Describe, Group)], move |it| find_coordinator(id(it), 0)).note("of a group"),
        row(&[(Read, Group)], move |it| JoinGroupRequest {
            group_id: id(it),
            session_timeout_ms: 1,
            ..Default::default()
        }),
        row(&[(Read, Group)], move |it| SyncGroupRequest {
            group_id: id(it),
            member_id: STRANGER,
            protocol_type: Some("consumer".into()),
            protocol_name: Some("range".into()),
            ..Default::default()
        }),
        row(&[(Read, Group)], move |it| HeartbeatRequest {
            group_id: id(it),
            member_id: STRANGER,
            ..Default::default()
        }),
        row(&[(Read, Group)], leave),
        row(&[(Describe, Group)], move |it| DescribeGroupsRequest {
            groups: vec![id(it)],
            include_authorized_operations: true,
        }),
        row(&[(Describe, Group)], |_| ListGroupsRequest::default()),
        row(&[(Describe, Cluster)], |_| ListGroupsRequest::default()).note("with the cluster's rights"),
        row(&[(Delete, Group)], move |it| DeleteGroupsRequest { groups_names: vec![id(it)] }).on(Stage::Own),
        row(&[(Read, Group), (Read, Topic)], commit),
        row(&[(Describe, Group), (Describe, Topic)], |it| fetch_offsets(it, true)),
        row(&[(Describe, Group), (Describe, Topic)], |it| fetch_offsets(it, false)).since(2).note("of all topics"),
        row(&[(Delete, Group), (Read, Topic)], delete_offset).on(Stage::Own),
        row(&[(Read, Group), (Describe, Topic)], join_consumer).on(Stage::NewGroup),
        row(&[(Describe, Group), (Describe, Topic)], describe_consumers).on(Stage::LiveGroup),
    ]
}

pub fn find_coordinator(key: Str, key_type: i8) -> FindCoordinatorRequest {
    FindCoordinatorRequest { coordinator_keys: vec![key.clone()], key, key_type }
}

fn leave(scene: &Scene) -> LeaveGroupRequest {
    let members = vec![leave_group_request::MemberIdentity { member_id: STRANGER, ..Default::default() }];
    LeaveGroupRequest { group_id: scene.group.clone(), member_id: STRANGER, members }
}

pub fn commit(scene: &Scene) -> OffsetCommitRequest {
    let (name, topic_id, partitions) = (scene.topic.name.clone(), scene.topic.id, vec![Default::default()]);
    let topic = offset_commit_request::OffsetCommitRequestTopic { name, topic_id, partitions };
    OffsetCommitRequest { group_id: scene.group.clone(), topics: vec![topic], ..Default::default() }
}

fn fetch_offsets(scene: &Scene, names_topic: bool) -> OffsetFetchRequest {
    use offset_fetch_request::*;
    let name = || scene.topic.name.clone();
    let older = OffsetFetchRequestTopic { name: name(), partition_indexes: vec![0] };
    let newer = OffsetFetchRequestTopics { name: name(), topic_id: scene.topic.id, partition_indexes: vec![0] };
    let group = OffsetFetchRequestGroup {
        group_id: scene.group.clone(),
        topics: names_topic.then(|| vec![newer]),
        ..Default::default()
    };
    OffsetFetchRequest {
        group_id: scene.group.clone(),
        topics: names_topic.then(|| vec![older]),
        groups: vec![group],
        ..Default::default()
    }
}

fn delete_offset(scene: &Scene) -> OffsetDeleteRequest {
    let (name, partitions) = (scene.topic.name.clone(), vec![Default::default()]);
    let topic = offset_delete_request::OffsetDeleteRequestTopic { name, partitions };
    OffsetDeleteRequest { group_id: scene.group.clone(), topics: vec![topic] }
}

pub fn join_consumer(scene: &Scene) -> ConsumerGroupHeartbeatRequest {
    ConsumerGroupHeartbeatRequest {
        group_id: scene.group.clone(),
        member_id: "member".into(),
        rebalance_timeout_ms: 60_000,
        subscribed_topic_names: Some(vec![scene.topic.name.clone()]),
        topic_partitions: Some(Vec::new()),
        ..Default::default()
    }
}

fn describe_consumers(scene: &Scene) -> ConsumerGroupDescribeRequest {
    ConsumerGroupDescribeRequest { group_ids: vec![scene.group.clone()], include_authorized_operations: true }
}
