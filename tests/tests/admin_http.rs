//! Health checks and metrics of a running broker.

use std::io::{Read, Write};
use std::net::{SocketAddr, TcpListener, TcpStream};

use bobbin_protocol::messages::MetadataRequest;
use bobbin_tests::{Node, PATIENCE, wait_for};

const ANY_PORT: (&str, &str) = ("admin.listener", "127.0.0.1:0");

/// The whole response, headers included.
fn send(address: SocketAddr, request: &str) -> String {
    let mut stream = TcpStream::connect(address).unwrap();
    stream.set_read_timeout(Some(PATIENCE)).unwrap();
    stream.write_all(request.as_bytes()).unwrap();
    let mut response = String::new();
    stream.read_to_string(&mut response).unwrap();
    response
}

fn get(node: &Node, path: &str) -> String {
    send(node.admin_address(), &format!("GET {path} HTTP/1.1\r\nHost: localhost\r\nConnection: close\r\n\r\n"))
}

/// Over all samples whose line starts so.
fn sum(page: &str, start: &str) -> u64 {
    let samples = page.lines().filter(|line| line.starts_with(start));
    samples.map(|line| line.rsplit(' ').next().unwrap().parse::<u64>().unwrap()).sum()
}

#[test]
fn a_serving_broker_is_healthy_and_ready_whatever_else_is_asked() {
    let node = Node::start(&[ANY_PORT]);
    assert!(send(node.admin_address(), "\x16\x03\x01 not HTTP\r\n\r\n").starts_with("HTTP/1.1 400"));
    assert!(get(&node, "/none").starts_with("HTTP/1.1 404"));
    assert!(get(&node, "/healthz").starts_with("HTTP/1.1 200"));
    assert!(get(&node, "/readyz").starts_with("HTTP/1.1 200"));
}

#[test]
fn metrics_count_what_clients_did() {
    let node = Node::start(&[ANY_PORT]);
    node.create_topic(6, &[]);
    let mut connection = node.connect();
    for _ in 0..3 {
        connection.call(&MetadataRequest::default(), 12).unwrap();
    }
    let page = wait_for("the topic's connection to close", || {
        Some(get(&node, "/metrics")).filter(|page| sum(page, "bobbin_connections{") == 1)
    });
    assert!(page.contains("application/openmetrics-text") && page.ends_with("# EOF\n"), "{page}");
    assert_eq!(sum(&page, r#"bobbin_requests_total{api="Metadata"}"#), 3);
    assert_eq!(sum(&page, r#"bobbin_request_duration_seconds_bucket{le="+Inf",api="Metadata"}"#), 3);
    assert_eq!([0, 1].map(|shard| sum(&page, &format!("bobbin_leaders{{shard=\"{shard}\"}}"))), [3, 3]);
    assert!(sum(&page, "bobbin_received_bytes_total") > 0 && sum(&page, "bobbin_sent_bytes_total") > 0);
}

#[test]
fn a_stalled_scraper_holds_up_neither_others_nor_the_stop() {
    let mut node = Node::start(&[ANY_PORT]);
    let mut stalled = TcpStream::connect(node.admin_address()).unwrap();
    stalled.write_all(b"GET /metr").unwrap();
    assert!(get(&node, "/healthz").starts_with("HTTP/1.1 200"));
    node.terminate();
}

#[test]
fn a_chosen_port_that_is_taken_stops_the_start() {
    let taken = TcpListener::bind("127.0.0.1:0").unwrap();
    let address = taken.local_addr().unwrap().to_string();
    let said = Node::builder().prepare().refused_start(&[("admin.listener", &address)]);
    assert!(said.contains(&format!("error: cannot listen on {address} for admin.listener")), "{said}");
}

#[test]
fn the_default_port_being_taken_is_only_a_warning() {
    // If this fails, the port is taken just the same.
    let _taken = TcpListener::bind("127.0.0.1:9180");
    let node = Node::builder().unset("admin.listener").start();
    node.await_log("going on without health checks and metrics");
    node.create_topic(1, &[]);
}
