use std::sync::Arc;

use bobbin_protocol::{LeaderEpoch, ShardId};

use super::*;
use crate::{
    Acl, Endpoint, EntityType, Operation, Pattern, Permission, QuotaKind, Replica, ResourceType, ScramCredential,
    ScramMechanism, Standing,
};

/// What [`every_kind`] wrote when these layouts were fixed. Every later release must read it.
const GOLDEN: &[u8] = include_bytes!("../../golden/records-v1.bin");
/// Likewise for [`every_security_kind`].
const SECURITY: &[u8] = include_bytes!("../../golden/security-v1.bin");

fn node() -> Node {
    let endpoint =
        Endpoint { listener: "PLAINTEXT".into(), host: "broker-7.example".into(), port: 9092, is_shard_aware: true };
    let rack = Some("east".into());
    Node {
        id: NodeId(7),
        epoch: 3,
        folder_id: Uuid([9; 16]),
        endpoints: vec![endpoint],
        rack,
        shard_count: 4,
        run_id: 77,
        standing: Standing::Leaving,
    }
}

fn topic(id: u8, name: &'static str, leader: Option<NodeId>) -> Topic {
    let replicas =
        vec![Replica { node: NodeId(7), shard: ShardId(2), incarnation: 11, has_failed: true, ..Replica::default() }];
    let partition = Partition {
        leader,
        leader_epoch: LeaderEpoch(5),
        replicas,
        in_sync: vec![NodeId(7)],
        epoch: 12,
        eligible: vec![NodeId(1)],
        last_eligible: vec![NodeId(2)],
        adding: vec![NodeId(3)],
        removing: vec![NodeId(4)],
    };
    let configs = [("retention.ms".to_owned(), "1000".to_owned())].into();
    Topic { id: TopicId(Uuid([id; 16])), name: name.into(), partitions: vec![partition], configs }
}

fn every_kind() -> Change {
    let (led, gone) = (topic(1, "orders", Some(NodeId(7))), topic(2, "gone", None));
    let mut change = Change::default();
    change.found("MkU3OEVBNTcwNTJENDM2Qg");
    change.node(&node());
    change.node(&Node { id: NodeId(8), ..node() });
    change.remove_node(NodeId(8));
    change.node_epoch(4);
    change.topic(&topic(1, "orders", None));
    change.topic(&gone);
    change.partitions(led.id, led.partitions.iter().enumerate());
    change.remove_topic(gone.id);
    change.producer_ids(2000);
    change
}

fn replayed(records: &[u8]) -> Result<Image, FormatError> {
    let mut image = Image::default();
    replay(&mut image, records).map(|()| image)
}

#[test]
fn records_are_written_as_the_golden_bytes() {
    assert_eq!(every_kind().into_bytes(), GOLDEN);
}

#[test]
fn golden_bytes_replay_to_the_image_that_they_were_written_from() {
    let image = replayed(GOLDEN).unwrap();
    assert_eq!(&*image.cluster_id, "MkU3OEVBNTcwNTJENDM2Qg");
    assert_eq!((image.next_producer_id, image.last_node_epoch), (2000, 4));
    assert_eq!(image.nodes().collect::<Vec<_>>(), [&node()]);
    assert_eq!(image.topics().collect::<Vec<_>>(), [&Arc::new(topic(1, "orders", Some(NodeId(7))))]);
    assert_eq!(Image::from_snapshot(0, &image.to_snapshot()), Ok(image));
}

#[test]
fn settings_are_written_as_their_golden_bytes_and_outlive_a_snapshot() {
    const SETTINGS: &[u8] = include_bytes!("../../golden/settings-v1.bin");
    let one = |key: &str| Configs::from([(key.to_owned(), "5".to_owned())]);
    let mut change = Change::default();
    change.topic_configs(TopicId(Uuid([1; 16])), &one("segment.ms"));
    change.node_configs(Some(NodeId(7)), &one("log.roll.ms"));
    change.node_configs(None, &one("log.retention.ms"));
    change.group_configs("billing", &one("consumer.session.timeout.ms"));
    assert_eq!(change.into_bytes(), SETTINGS);

    let image = replayed(&[GOLDEN, SETTINGS].concat()).unwrap();
    assert_eq!(image.topic("orders").unwrap().configs, one("segment.ms"));
    assert_eq!(*image.node_configs(Some(NodeId(7))), one("log.roll.ms"));
    assert_eq!(*image.node_configs(None), one("log.retention.ms"));
    assert_eq!(*image.group_configs("billing"), one("consumer.session.timeout.ms"));
    assert_eq!(Image::from_snapshot(0, &image.to_snapshot()), Ok(image));
}

#[test]
fn the_origin_outlives_a_snapshot() {
    let mut change = Change::default();
    change.origin(7);
    let image = replayed(&change.into_bytes()).unwrap();
    assert_eq!(Image::from_snapshot(0, &image.to_snapshot()).unwrap().origin, Some(7));
}

#[test]
fn a_newer_record_is_refused_and_not_skipped() {
    let mut bytes = GOLDEN.to_vec();
    bytes[1] = 2;
    assert_eq!(replayed(&bytes), Err(FormatError::Unknown { kind: 1, version: 2 }));
}

#[test]
fn mangled_records_never_panic() {
    for golden in [GOLDEN, SECURITY] {
        let whole = replayed(golden);
        let mut refused = 0;
        for bit in 0..golden.len() * 8 {
            let mut bytes = golden.to_vec();
            bytes[bit / 8] ^= 1 << (bit % 8);
            refused += usize::from(replayed(&bytes).is_err());
        }
        assert!(refused > golden.len());
        assert!((0..golden.len()).all(|length| replayed(&golden[..length]) != whole));
    }
}

fn every_security_kind() -> Vec<SecurityRecord> {
    let acl = |name: &str| Acl {
        resource_type: ResourceType::Group,
        pattern: Pattern::Prefixed,
        name: name.into(),
        principal: "User:alice".into(),
        host: "10.0.0.0/8".into(),
        operation: Operation::Describe,
        permission: Permission::Deny,
    };
    let keys = ScramCredential { salt: vec![1], stored_key: vec![2, 2], server_key: vec![3, 3, 3], iterations: 4096 };
    let entity = [(EntityType::User, Some("alice".into())), (EntityType::ClientId, None)];
    vec![
        SecurityRecord::AddAcl(acl("kept")),
        SecurityRecord::AddAcl(acl("gone")),
        SecurityRecord::RemoveAcl(acl("gone")),
        SecurityRecord::Scram("alice".into(), ScramMechanism::Sha256, Some(keys.clone())),
        SecurityRecord::Scram("alice".into(), ScramMechanism::Sha512, Some(keys)),
        SecurityRecord::Scram("alice".into(), ScramMechanism::Sha256, None),
        SecurityRecord::ScramSeeded("admin".into(), ScramMechanism::Sha512),
        SecurityRecord::Quotas(entity.into(), [(QuotaKind::RequestPercentage, 12.5)].into()),
    ]
}

#[test]
fn acls_credentials_and_quotas_are_written_as_their_golden_bytes_and_outlive_a_snapshot() {
    let (mut change, mut expected) = (Change::default(), Image::default());
    for record in every_security_kind() {
        record.clone().write(&mut change);
        record.apply(&mut expected);
    }
    assert_eq!(change.into_bytes(), SECURITY);

    let image = replayed(SECURITY).unwrap();
    assert_eq!(image, expected);
    assert_eq!(image.acls().iter().map(|acl| &*acl.name).collect::<Vec<_>>(), ["kept"]);
    assert_eq!(ScramMechanism::EVERY.map(|it| image.scram_credential("alice", it).is_some()), [false, true]);
    assert!(!format!("{image:?}").contains("3, 3, 3"), "keys stay out of logs");
    assert_eq!(Image::from_snapshot(0, &image.to_snapshot()), Ok(image));
}
