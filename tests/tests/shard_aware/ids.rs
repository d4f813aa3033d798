//! Every request and answer that holds a broker id, and the lists that tools gather from every broker.

use std::collections::BTreeSet;

use bobbin_client::Connection;
use bobbin_protocol::messages::create_partitions_request::{CreatePartitionsAssignment, CreatePartitionsTopic};
use bobbin_protocol::messages::create_topics_request::{CreatableReplicaAssignment, CreatableTopic};
use bobbin_protocol::messages::{
    ApiVersionsRequest, CreatePartitionsRequest, CreateTopicsRequest, DescribeClusterRequest, DescribeLogDirsRequest,
    DescribeTopicPartitionsRequest, FindCoordinatorRequest, ListConfigResourcesRequest, ListGroupsRequest,
    ListTransactionsRequest,
};
use bobbin_protocol::{ErrorCode, Str};
use bobbin_tests::Router;
use bobbin_tests::configs::{self, BROKER, BROKER_LOGGER, SET};
use bobbin_tests::groups::TestGroup;
use bobbin_tests::isolation::TestReader;
use bobbin_tests::log_dirs::DESCRIBE_VERSION;
use bobbin_tests::transactions::{Protocol, TestProducer};

use crate::{IDS, address, brokers, connect, leaders, metadata, owners, shard_of, start};

/// Gives the message of a refusal.
fn create(connection: &mut Connection, topic: CreatableTopic) -> Option<Str> {
    let request = CreateTopicsRequest { topics: vec![topic], ..Default::default() };
    connection.call(&request, 7).unwrap().topics.remove(0).error_message
}

fn assigned(name: &'static str, partitions: &[&[i32]]) -> CreatableTopic {
    let assignment =
        |(ids, partition_index): (&&[i32], _)| CreatableReplicaAssignment { partition_index, broker_ids: ids.to_vec() };
    // Backwards, since the order of a request's assignments means nothing.
    let assignments = partitions.iter().zip(0..partitions.len() as i32).rev().map(assignment).collect();
    CreatableTopic { name: name.into(), num_partitions: -1, replication_factor: -1, assignments, configs: Vec::new() }
}

#[test]
fn every_description_of_a_partition_names_its_shard() {
    let node = start(&[]);
    let topic = node.create_topic(6, &[]);
    let mut connection = connect(&node, 2);
    let expected: Vec<_> = [IDS, IDS].concat().into_iter().map(|id| (id, vec![id], vec![id], vec![])).collect();

    let partitions = metadata(&mut connection).topics.remove(0).partitions.into_iter();
    let shown: Vec<_> =
        partitions.map(|it| (it.leader_id, it.replica_nodes, it.isr_nodes, it.offline_replicas)).collect();
    assert_eq!(shown, expected);

    let mut described = connection.call(&DescribeTopicPartitionsRequest::default(), 0).unwrap();
    let partitions = described.topics.remove(0).partitions.into_iter();
    let shown: Vec<_> =
        partitions.map(|it| (it.leader_id, it.replica_nodes, it.isr_nodes, it.offline_replicas)).collect();
    assert_eq!(shown, expected);

    assert_eq!(leaders(&mut node.connect(), &topic.name), [1; 6]);
}

#[test]
fn the_cluster_is_its_shards_and_the_first_is_its_controller() {
    let node = start(&[]);
    let mut connection = connect(&node, 1);
    let cluster = connection.call(&DescribeClusterRequest::default(), 2).unwrap();
    let shown: Vec<_> = cluster.brokers.iter().map(|it| (it.broker_id, format!("{}:{}", it.host, it.port))).collect();
    assert_eq!(shown, brokers(&mut connection));
    assert_eq!([cluster.controller_id, metadata(&mut connection).controller_id], [IDS[0]; 2]);
}

#[test]
fn a_port_answers_only_to_its_own_shards_id() {
    let node = start(&[]);
    let cluster_id = metadata(&mut node.connect()).cluster_id;
    for (shard, node_id) in (0..3).flat_map(|shard| IDS.map(|id| (shard, id))) {
        let request = ApiVersionsRequest {
            client_software_name: "test".into(),
            client_software_version: "1".into(),
            cluster_id: cluster_id.clone(),
            node_id,
        };
        let expected = if node_id == IDS[shard] { ErrorCode::NONE } else { ErrorCode::REBOOTSTRAP_REQUIRED };
        assert_eq!(connect(&node, shard).call(&request, 5).unwrap().error_code, expected, "{node_id} at {shard}");
    }
}

#[test]
fn an_assignment_chooses_the_shard_and_outlasts_a_restart() {
    let mut node = start(&[]);
    let mut connection = connect(&node, 1);
    assert_eq!(create(&mut connection, assigned("placed", &[&[IDS[2]], &[IDS[2]], &[IDS[0]]])), None);
    let assignments = Some(vec![CreatePartitionsAssignment { broker_ids: vec![IDS[2]] }]);
    let topics = vec![CreatePartitionsTopic { name: "placed".into(), count: 4, assignments }];
    let grown = connection.call(&CreatePartitionsRequest { topics, ..Default::default() }, 3).unwrap();
    assert_eq!(grown.results[0].error_code, ErrorCode::NONE);
    node.kill();
    node.restart(&[]);
    assert_eq!(leaders(&mut connect(&node, 0), "placed"), [IDS[2], IDS[2], IDS[0], IDS[2]]);

    // On a standard listener the same id is the whole node.
    assert_eq!(create(&mut node.connect(), assigned("spread", &[&[1], &[1], &[1]])), None);
    assert_eq!(BTreeSet::from_iter(leaders(&mut connect(&node, 0), "spread")), IDS.into());
}

#[test]
fn shards_are_not_replicas_and_refusals_use_the_clients_ids() {
    let node = start(&[]);
    let twice = CreatableTopic { num_partitions: 1, replication_factor: 2, ..assigned("t", &[]) };
    for (mut connection, topic, reason) in [
        (connect(&node, 0), assigned("t", &[&[3_000_001]]), "broker 3000001, but no such broker"),
        (connect(&node, 0), assigned("t", &[&[i32::MIN]]), "broker -2147483648, but no such broker"),
        (connect(&node, 0), assigned("t", &[&[IDS[1], IDS[1]]]), "the broker 1000001 more than once"),
        (connect(&node, 0), assigned("t", &[&IDS[1..]]), "brokers 1000001 and 2000001, which are shards of one node"),
        (connect(&node, 0), twice, "The shards of one node count as one broker."),
        (node.connect(), assigned("t", &[&[IDS[1]]]), "broker 1000001, but no such broker"),
    ] {
        let message = create(&mut connection, topic).unwrap_or_default();
        assert!(message.contains(reason), "{message}");
    }
}

#[test]
fn every_shard_is_a_name_for_its_nodes_settings_and_log_levels() {
    let node = start(&[]);
    let (mut aware, mut standard) = (connect(&node, 1), node.connect());
    for (kind, key, value) in [(BROKER, "log.retention.ms", "123456"), (BROKER_LOGGER, "root", "DEBUG")] {
        configs::alter(&mut aware, (kind, "2000001"), &[(SET, key, value)]);
        configs::shown(&mut aware, (kind, "1000001"), key, value);
        configs::shown(&mut standard, (kind, "1"), key, value);

        let (_, message) = configs::try_alter(&mut aware, (kind, "3000001"), &[(SET, key, value)]).unwrap_err();
        assert!(message.contains("xpected 1000001, but received 3000001"), "{message}");
        assert_eq!(configs::describe(&mut aware, (kind, "3000001"), key), None);
        assert_eq!(configs::describe(&mut standard, (kind, "1000001"), key), None);

        let listed = aware.call(&ListConfigResourcesRequest { resource_types: vec![kind] }, 1).unwrap();
        let ids: Vec<i32> = listed.config_resources.iter().map(|it| it.resource_name.parse().unwrap()).collect();
        assert_eq!(ids, IDS);
    }
}

#[test]
fn a_group_is_listed_by_its_coordinator_alone_and_served_on_any_port() {
    let node = start(&[("offsets.topic.num.partitions", "6")]);
    let topic = node.create_topic(1, &[]);
    let mut expected = [(); 3].map(|()| BTreeSet::new());
    for number in 0..6 {
        let mut group = TestGroup::named(address(&node, 1), format!("group-{number}").into());
        assert_eq!(group.commit(&group.commit_request(&topic, &[(0, 7)]), 8), [ErrorCode::NONE]);
        let find = FindCoordinatorRequest { key: group.id.clone(), ..Default::default() };
        let found = connect(&node, 2).call(&find, 3).unwrap();
        let shard = shard_of(found.node_id);
        assert_eq!(format!("{}:{}", found.host, found.port), address(&node, shard).to_string());
        assert_eq!(node.connect().call(&find, 3).unwrap().node_id, 1);
        expected[shard].insert(group.id);
    }
    let list = |mut connection: Connection| -> BTreeSet<Str> {
        connection.call(&ListGroupsRequest::default(), 5).unwrap().groups.into_iter().map(|it| it.group_id).collect()
    };
    assert_eq!(expected.each_ref().map(BTreeSet::len), [2; 3]);
    assert_eq!([0, 1, 2].map(|shard| list(connect(&node, shard))), expected);
    assert_eq!(list(node.connect()).len(), 6);
}

#[test]
fn a_partition_is_in_the_folders_of_its_shard_alone() {
    let node = start(&[]);
    let owners = owners(&node, &node.create_topic(7, &[]));
    let held = |mut connection: Connection| -> Vec<usize> {
        let mut dirs = connection.call(&DescribeLogDirsRequest { topics: None }, DESCRIBE_VERSION).unwrap().results;
        dirs.remove(0).topics.remove(0).partitions.iter().map(|it| it.partition_index as usize).collect()
    };
    for shard in 0..3 {
        assert_eq!(held(connect(&node, shard)), Vec::from_iter((0..7).filter(|index| owners[*index] == shard)));
    }
    assert_eq!(held(node.connect()), Vec::from_iter(0..7));
}

#[test]
fn a_transactional_id_is_listed_by_its_coordinator_alone_and_its_transaction_spans_shards() {
    let node = start(&[("transaction.state.log.num.partitions", "6")]);
    let (topic, router) = (node.create_topic(3, &[]), Router(address(&node, 1)));
    let mut expected = [(); 3].map(|()| BTreeSet::new());
    for number in 0..6 {
        let mut producer = TestProducer::new(router, Protocol::V2);
        producer.id = format!("transaction-{number}").into();
        let mut producer = producer.started();
        (0..3).for_each(|partition| _ = producer.write(&topic, partition, "value"));
        producer.end(number % 2 == 0);
        expected[shard_of(router.find(producer.coordinator()).0)].insert(producer.id);
    }
    let list = |mut connection: Connection| -> BTreeSet<Str> {
        let listed = connection.call(&ListTransactionsRequest::default(), 2).unwrap().transaction_states;
        listed.into_iter().map(|it| it.transactional_id).collect()
    };
    assert_eq!(expected.each_ref().map(BTreeSet::len), [2; 3]);
    assert_eq!([0, 1, 2].map(|shard| list(connect(&node, shard))), expected);
    assert_eq!(list(node.connect()).len(), 6);
    assert!((0..3).all(|partition| TestReader { router, topic: &topic, partition }.committed() == ["value"; 3]));
}
