//! A real broker on data folders that fill up, fail or go missing.

mod folders;
mod full;
mod small_disk;

use std::io::{Read, Write};
use std::net::TcpStream;

use bobbin_tests::Node;

const ADMIN: (&str, &str) = ("admin.listener", "127.0.0.1:0");

/// A gauge's value on each shard.
fn gauge(node: &Node, name: &str) -> Vec<u64> {
    let mut stream = TcpStream::connect(node.admin_address()).unwrap();
    stream.write_all(b"GET /metrics HTTP/1.1\r\nHost: localhost\r\nConnection: close\r\n\r\n").unwrap();
    let mut page = String::new();
    stream.read_to_string(&mut page).unwrap();
    let samples = page.lines().filter(|line| line.starts_with(&format!("bobbin_{name}{{")));
    samples.map(|line| line.rsplit(' ').next().unwrap().parse().unwrap()).collect()
}
