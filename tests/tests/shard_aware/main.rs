//! Shard-aware listeners, on the wire of a real process.

mod ids;
mod ports;
mod routing;

use std::net::SocketAddr;

use bobbin_client::Connection;
use bobbin_protocol::messages::{MetadataRequest, MetadataResponse};
use bobbin_tests::{Node, PATIENCE, TestTopic, wait_for};

const CONFIG: &str = concat!(env!("CARGO_MANIFEST_DIR"), "/../config/shard-aware.properties");
/// The broker id of each shard of node 1.
const IDS: [i32; 3] = [1, 1_000_001, 2_000_001];

/// The shipped configuration, with three shards and on free ports. [`Node::connect`] reaches its standard listener.
fn prepare() -> Node {
    let overrides = [
        ("listeners", "PLAINTEXT://127.0.0.1:0,SHARDS://127.0.0.1:0"),
        bobbin_tests::metrics::ADMIN,
        ("num.shards", "3"),
    ];
    Node::builder().arg(CONFIG).overrides(&overrides).prepare()
}

fn start(overrides: &[(&str, &str)]) -> Node {
    let mut node = prepare();
    node.restart(overrides);
    node
}

/// Where the log says that a shard listens.
fn address(node: &Node, shard: usize) -> SocketAddr {
    let ending = format!(" for shard {shard} of SHARDS");
    wait_for("the shard's port", || {
        node.log().lines().find_map(|line| line.strip_suffix(&ending)?.rsplit(' ').next()?.parse().ok())
    })
}

fn connect(node: &Node, shard: usize) -> Connection {
    Connection::connect_timeout(address(node, shard), PATIENCE).unwrap()
}

fn metadata(connection: &mut Connection) -> MetadataResponse {
    connection.call(&MetadataRequest { topics: None, ..Default::default() }, 12).unwrap()
}

/// Each broker's id and `host:port`.
fn brokers(connection: &mut Connection) -> Vec<(i32, String)> {
    metadata(connection).brokers.iter().map(|it| (it.node_id, format!("{}:{}", it.host, it.port))).collect()
}

/// The broker id that leads each partition.
fn leaders(connection: &mut Connection, name: &str) -> Vec<i32> {
    let topic = metadata(connection).topics.into_iter().find(|it| it.name.as_deref() == Some(name)).unwrap();
    topic.partitions.iter().map(|partition| partition.leader_id).collect()
}

/// The shard that leads each partition.
fn owners(node: &Node, topic: &TestTopic) -> Vec<usize> {
    leaders(&mut connect(node, 0), &topic.name).into_iter().map(shard_of).collect()
}

fn shard_of(id: i32) -> usize {
    IDS.iter().position(|known| *known == id).unwrap_or_else(|| panic!("{id} is no shard's id"))
}
