//! Reads the metrics of a node that was started with [`ADMIN`].

use std::io::{Read, Write};
use std::net::TcpStream;

use crate::node::Node;

pub const ADMIN: (&str, &str) = ("admin.listener", "127.0.0.1:0");

/// The whole response.
pub fn scrape(node: &Node) -> String {
    let mut stream = TcpStream::connect(node.admin_address()).expect("the admin listener");
    let mut page = String::new();
    let asked = stream.write_all(b"GET /metrics HTTP/1.1\r\nHost: localhost\r\nConnection: close\r\n\r\n");
    asked.and_then(|()| stream.read_to_string(&mut page)).expect("a scrape");
    page
}

/// The value of `bobbin_<name>` on each shard, or its one value if it is the node's.
pub fn by_shard(node: &Node, name: &str) -> Vec<u64> {
    let page = scrape(node);
    let samples = page.lines().filter(|line| line.split(['{', ' ']).next() == Some(&format!("bobbin_{name}")));
    let values: Vec<_> = samples.filter_map(|line| line.rsplit(' ').next()?.parse().ok()).collect();
    assert!(!values.is_empty(), "no bobbin_{name} in:\n{page}");
    values
}

pub fn total(node: &Node, name: &str) -> u64 {
    by_shard(node, name).iter().sum()
}
