//! Creating, growing and deleting topics.

use super::*;
use crate::{OFFSETS_TOPIC, TRANSACTIONS_TOPIC};

#[test]
fn a_cluster_keeps_the_id_that_it_was_founded_with() {
    let mut cluster = Cluster::new(1, 1);
    assert_eq!(code(cluster.controller.found("another")), ErrorCode::INCONSISTENT_CLUSTER_ID);
    assert!(cluster.controller.take_change().is_empty());
}

#[test]
fn assigned_partitions_must_all_have_as_many_copies() {
    let assignments = vec![(0, vec![ONE.into()]), (1, vec![ONE.into(), NodeId(2).into()])];
    let topic = NewTopic { name: "t".into(), assignments, ..NewTopic::default() };
    assert_eq!(Cluster::new(2, 1).request(vec![topic], false), [ErrorCode::INVALID_REPLICA_ASSIGNMENT]);
}

#[test]
fn a_request_for_too_many_partitions_is_refused_whole() {
    let mut cluster = Cluster::new(1, 2);
    assert_eq!(cluster.create("huge", i32::MAX), ErrorCode::POLICY_VIOLATION);
    let with_negative = vec![new_topic("a", i32::MAX), new_topic("b", -i32::MAX)];
    assert_eq!(cluster.request(with_negative, false), [ErrorCode::POLICY_VIOLATION; 2]);
    assert_eq!(cluster.replayed.topics().len(), 0);
    assert_eq!(cluster.create("large", 10_000), ErrorCode::NONE);
}

#[test]
fn validating_changes_nothing() {
    let mut cluster = Cluster::new(1, 1);
    assert_eq!(cluster.request(vec![new_topic("t", 1)], true), [ErrorCode::NONE]);
    assert_eq!(cluster.replayed.topics().len(), 0);
}

#[test]
fn a_name_collides_only_while_the_other_topic_exists() {
    let mut cluster = Cluster::new(1, 1);
    cluster.create("a.b", 1);
    cluster.restart(ONE, 1);
    assert_eq!(cluster.create("a_b", 1), ErrorCode::INVALID_TOPIC_EXCEPTION);
    cluster.delete(&[TopicRef::Name("a.b".into())]);
    assert_eq!(cluster.create("a_b", 1), ErrorCode::NONE);
}

#[test]
fn a_topic_mentioned_twice_is_not_deleted() {
    let mut cluster = Cluster::new(1, 1);
    cluster.create("t", 1);
    let (name, id) = (TopicRef::Name("t".into()), TopicRef::Id(cluster.topic("t").id));
    for twice in [[name.clone(), name.clone()], [id.clone(), id.clone()], [name, id.clone()]] {
        assert_eq!(cluster.delete(&twice), [ErrorCode::INVALID_REQUEST]);
    }
    assert_eq!(cluster.delete(&[id]), [ErrorCode::NONE]);
}

#[test]
fn an_unchanged_topic_keeps_its_arc() {
    let mut cluster = Cluster::new(1, 1);
    cluster.create("old", 1);
    let before = cluster.topic("old");
    cluster.create("new", 1);
    assert!(Arc::ptr_eq(&before, &cluster.topic("old")));
}

#[test]
fn added_partitions_have_as_many_replicas_as_the_first() {
    let mut cluster = Cluster::new(3, 2);
    cluster.request(vec![NewTopic { replication_factor: Some(2), ..new_topic("t", 1) }], false);
    assert_eq!(cluster.grow("t", 2, Some(&[1])), ErrorCode::INVALID_REPLICA_ASSIGNMENT);
    assert_eq!(cluster.grow("t", 2, Some(&[3, 1])), ErrorCode::NONE);
    assert_eq!(cluster.topic("t").partitions[1].leader, Some(NodeId(3)));
    assert_eq!(cluster.grow("t", 5, None), ErrorCode::NONE);
    assert!(cluster.topic("t").partitions.iter().all(|partition| partition.replicas.len() == 2));
}

#[test]
fn coordinators_hash_over_the_partitions_that_their_topic_was_made_with() {
    let mut cluster = Cluster::new(1, 2);
    let counts = |image: &Image| (image.group_partition_count(), image.transaction_partition_count());
    cluster.create(OFFSETS_TOPIC, 3);
    cluster.create(TRANSACTIONS_TOPIC, 2);
    for (name, count) in [(OFFSETS_TOPIC, 5), (TRANSACTIONS_TOPIC, 4), (OFFSETS_TOPIC, 8), (TRANSACTIONS_TOPIC, 9)] {
        assert_eq!(cluster.grow(name, count, None), ErrorCode::NONE);
        assert_eq!(counts(&cluster.replayed), (3, 2));
        cluster.fail_over();
    }
    cluster.delete(&[TopicRef::Name(OFFSETS_TOPIC.into())]);
    cluster.create(OFFSETS_TOPIC, 6);
    assert_eq!(counts(&cluster.replayed), (6, 2));
}

#[test]
fn group_settings_outlive_a_snapshot_and_count_towards_the_size_limit_with_their_names() {
    const LIMIT: usize = 20_000;
    let mut cluster = Cluster::new(1, 1);
    let alter = |cluster: &mut Cluster, number: usize, edit| {
        let edits = vec![("consumer.session.timeout.ms".into(), edit)];
        let owner = ConfigOwner::Group(format!("{number:01000}").into());
        let alterations = vec![Alteration { owner, replaces_all: false, edits }];
        cluster.ask(ONE, Command::AlterConfigs { alterations, validate_only: false })
            == Reply::AlterConfigs(vec![Ok(())])
    };
    let set = || Edit::Set("50000".to_owned());
    cluster.controller.ledger.max_bytes = LIMIT;
    let taken = (0..LIMIT).take_while(|number| alter(&mut cluster, *number, set())).count();
    assert!(taken > 10 && cluster.replayed.to_snapshot().len() <= LIMIT);

    cluster.fail_over();
    cluster.controller.ledger.max_bytes = LIMIT;
    assert_eq!(cluster.controller.image().configured_groups().count(), taken);
    assert!(!alter(&mut cluster, taken, set()));
    assert!(alter(&mut cluster, 0, Edit::Delete) && alter(&mut cluster, taken, set()));
}

#[test]
fn producer_ids_are_not_given_again_by_the_next_controller() {
    let mut cluster = Cluster::new(1, 1);
    assert_eq!(cluster.ask(ONE, Command::AllocateProducerIds), Reply::AllocateProducerIds(0..1000));
    cluster.restart(ONE, 1);
    assert_eq!(cluster.ask(ONE, Command::AllocateProducerIds), Reply::AllocateProducerIds(1000..2000));
}

#[test]
fn metadata_stops_growing_before_a_snapshot_is_too_large_to_send() {
    const LIMIT: usize = 20_000;
    let mut cluster = Cluster::with(&[1], 1);
    cluster.controller.ledger.max_bytes = LIMIT;
    let refusal = (0..LIMIT).map(|n| cluster.create(&format!("u{n}"), 1)).find(|code| code.is_error());
    assert_eq!(refusal, Some(ErrorCode::POLICY_VIOLATION));
    assert!(cluster.replayed.to_snapshot().len() <= LIMIT);

    let edits = vec![("leader.replication.throttled.replicas".into(), Edit::Set(["0:1"; 50].join(",")))];
    let alterations = vec![Alteration { owner: ConfigOwner::Topic("t".into()), replaces_all: false, edits }];
    let Reply::AlterConfigs(mut results) =
        cluster.ask(ONE, Command::AlterConfigs { alterations, validate_only: false })
    else {
        panic!()
    };
    assert_eq!([code(results.remove(0)), cluster.grow("t", 3, None)], [ErrorCode::POLICY_VIOLATION; 2]);
    cluster.delete(&[TopicRef::Name("u0".into()), TopicRef::Name("u1".into())]);
    assert_eq!(cluster.grow("t", 3, None), ErrorCode::NONE);
}
