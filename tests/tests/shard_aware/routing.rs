//! Records stay on their core when clients follow metadata, and still arrive when they do not.

use bobbin_protocol::ErrorCode;
use bobbin_tests::records::{consume_all, fetch_request, produce};
use bobbin_tests::{Node, metrics};

use crate::{IDS, address, brokers, connect, leaders, metadata, owners, start};

/// Several times what it takes a connection to a standard listener to move to another shard.
const REQUESTS: i64 = 256;
const VALUE: [u8; 16 << 10] = [0; _];

fn crossed_bytes(node: &Node) -> u64 {
    metrics::total(node, "cross_core_record_bytes_total")
}

#[test]
fn no_record_crosses_cores_on_its_leaders_port() {
    let node = start(&[]);
    let topic = node.create_topic(6, &[]);
    for (shard, partition) in owners(&node, &topic).into_iter().zip(0..) {
        produce(&mut connect(&node, shard), &topic, partition, &["a", "b"]);
        assert_eq!(consume_all(&mut connect(&node, shard), &topic, partition).len(), 2);
    }
    assert_eq!(crossed_bytes(&node), 0);
}

#[test]
fn misrouted_records_are_forwarded_and_their_connection_stays_on_its_shard() {
    let node = start(&[("log.durability", "page-cache")]);
    let topic = node.create_topic(1, &[]);
    let mut connection = connect(&node, (owners(&node, &topic)[0] + 1) % 3);
    for offset in 0..REQUESTS {
        assert_eq!(produce(&mut connection, &topic, 0, &[VALUE]), offset);
    }
    let produced_bytes = crossed_bytes(&node);
    assert!(produced_bytes >= REQUESTS as u64 * VALUE.len() as u64, "only {produced_bytes} bytes crossed");
    assert_eq!(consume_all(&mut connection, &topic, 0).len() as i64, REQUESTS);
    assert!(crossed_bytes(&node) >= 2 * produced_bytes);
}

#[test]
fn after_a_change_of_shard_count_stale_clients_are_served_or_led_to_the_new_shard() {
    let mut node = start(&[]);
    let topic = node.create_topic(6, &[]);
    for (round, shards) in (0..).zip([2, 3]) {
        let stale = metadata(&mut connect(&node, 0)).topics.remove(0).partitions;
        node.kill();
        node.restart(&[("num.shards", &shards.to_string())]);
        let mut connection = connect(&node, 1);
        assert_eq!(Vec::from_iter(brokers(&mut connection).into_iter().map(|(id, _)| id)), IDS[..shards]);
        let owners = owners(&node, &topic);
        assert!((0..shards).all(|shard| owners.contains(&shard)), "{owners:?}");

        for (partition, shard) in stale.iter().zip(owners) {
            assert_eq!(produce(&mut connection, &topic, partition.partition_index, &["value"]), round);
            let mut request = fetch_request(&topic, partition.partition_index, 0);
            request.topics[0].partitions[0].current_leader_epoch = partition.leader_epoch;
            let response = connection.call(&request, 17).unwrap();
            let answer = &response.responses[0].partitions[0];
            assert_eq!(answer.error_code, ErrorCode::FENCED_LEADER_EPOCH);
            assert_eq!(answer.current_leader.leader_id, IDS[shard]);
            assert!(answer.current_leader.leader_epoch > partition.leader_epoch);
            let endpoints: Vec<_> = response.node_endpoints.iter().map(|it| (it.node_id, it.port)).collect();
            assert_eq!(endpoints, [(IDS[shard], address(&node, shard).port().into())]);
        }
    }
}

#[test]
fn a_listener_that_becomes_standard_again_shows_one_broker() {
    let mut node = start(&[]);
    let topic = node.create_topic(3, &[]);
    node.terminate();
    node.restart(&[("listeners", "SHARDS://127.0.0.1:0"), ("shard.aware.listener.names", "")]);
    assert_eq!(brokers(&mut node.connect()), [(1, node.address().to_string())]);
    assert_eq!(leaders(&mut node.connect(), &topic.name), [1; 3]);
}
