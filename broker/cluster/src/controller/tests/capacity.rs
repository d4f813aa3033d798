use super::*;
use crate::OFFSETS_TOPIC;

const FULL: ErrorCode = ErrorCode::POLICY_VIOLATION;

/// Each node takes four replicas, and node 1 has them, in topic `full`.
fn with_a_full_node(nodes: i32) -> Cluster {
    let mut cluster = Cluster::new(nodes, 2);
    cluster.settings = BrokerSettings::from_pairs(&[("max.partitions.per.node", "4")]).unwrap();
    cluster.fail_over();
    let assignments = (0..4).map(|index| (index, places(&[1]))).collect();
    assert_eq!(
        cluster.request(vec![NewTopic { assignments, ..assigned_topic("full", &[]) }], false),
        [ErrorCode::NONE]
    );
    cluster
}

#[test]
fn a_full_node_gets_no_replica_by_creation_growth_or_reassignment() {
    let mut cluster = with_a_full_node(2);
    assert_eq!(cluster.request(vec![assigned_topic("t", &[2, 1])], true), [FULL]);
    assert_eq!(cluster.request(vec![assigned_topic("t", &[2])], false), [ErrorCode::NONE]);
    assert_eq!(cluster.grow("t", 2, Some(&[1])), FULL);
    assert_eq!(cluster.reassign(&[1]), FULL);

    cluster.delete(&[TopicRef::Name("full".into())]);
    assert_eq!((cluster.grow("t", 2, Some(&[1])), cluster.reassign(&[1])), (ErrorCode::NONE, ErrorCode::NONE));
}

#[test]
fn placement_goes_round_a_full_node_until_all_are_full() {
    let mut cluster = with_a_full_node(3);
    assert_eq!(cluster.create("too-large", 9), FULL);
    let topic = cluster.create_copies("t", 4, 2);
    assert!(topic.partitions.iter().all(|partition| partition.replica_on(ONE).is_none()));
    assert_eq!(cluster.grow("t", 5, None), FULL);
}

#[test]
fn a_full_cluster_still_gets_its_coordinators_topics() {
    let mut cluster = with_a_full_node(1);
    assert_eq!(cluster.create(OFFSETS_TOPIC, 3), ErrorCode::NONE);
    assert_eq!(cluster.grow(OFFSETS_TOPIC, 4, None), FULL);
}
