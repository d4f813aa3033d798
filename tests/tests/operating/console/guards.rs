//! What keeps other sites out, and the probes answered.

use std::io::{BufRead, BufReader, Write};
use std::net::TcpStream;

use bobbin_security::Protocol;
use bobbin_tests::metrics::ADMIN;
use bobbin_tests::records::produce;
use bobbin_tests::{Cluster, Node, PATIENCE, TestTopic, secure};

use super::browser::{Browser, assert_hides, assert_shows};

const EVERY_ADDRESS: (&str, &str) = ("admin.listener", "0.0.0.0:0");
const CONTENTS: &str = "for-few-eyes";

/// The paths of both pages that show a new record.
fn record_pages(node: &Node) -> (TestTopic, [String; 2]) {
    let topic = node.create_topic(1, &[]);
    produce(&mut node.connect(), &topic, 0, &[CONTENTS]);
    let paths = ["records", "record"].map(|page| format!("/{page}?topic={}&partition=0&offset=0", topic.name));
    (topic, paths)
}

#[track_caller]
fn assert_withheld(browser: &Browser, paths: &[String], reason: &str) {
    for reply in paths.iter().map(|path| browser.get(path)) {
        assert_eq!(reply.status, 403);
        assert_shows(&reply.text(), reason);
        assert_hides(&reply.body, CONTENTS);
    }
}

#[test]
fn beyond_loopback_and_without_logins_only_a_setting_shows_records() {
    let mut node = Node::start(&[EVERY_ADDRESS]);
    let ((topic, paths), browser) = (record_pages(&node), Browser::new(&node));
    assert_withheld(&browser, &paths, "set admin.console.records.enable=true");
    assert_shows(&browser.read("/topics"), &topic.name);

    node.terminate();
    node.restart(&[("admin.console.records.enable", "true")]);
    paths.iter().for_each(|path| assert_shows(&Browser::new(&node).read(path), CONTENTS));

    node.terminate();
    node.restart(&[ADMIN, ("admin.console.records.enable", "false")]);
    assert_withheld(&Browser::new(&node), &paths, "admin.console.records.enable is false");
}

#[test]
fn a_login_shows_records_beyond_loopback() {
    let node = Node::builder().secured(Protocol::SaslPlaintext).overrides(&[EVERY_ADDRESS]).start();
    let ((_topic, paths), browser) = (record_pages(&node), Browser::new(&node).signed_in(secure::ADMIN));
    paths.iter().for_each(|path| assert_shows(&browser.read(path), CONTENTS));
}

#[test]
fn pages_need_a_known_host_and_probes_do_not() {
    let node = Node::start(&[ADMIN, ("admin.console.hosts", "ops.example")]);
    let mut browser = Browser::new(&node);
    for (host, status) in [("127.0.0.1:1", 200), ("ops.example:8443", 200), ("other.example", 421), ("", 421)] {
        browser.host = host;
        assert_eq!(["/", "/topics", "/style.css"].map(|path| browser.get(path).status), [status; 3], "{host}");
        assert_eq!(["/healthz", "/readyz", "/metrics"].map(|path| browser.get(path).status), [200; 3], "{host}");
    }
    browser.host = "localhost";
    let page = browser.get("/topics");
    assert_shows(page.header("content-security-policy").unwrap(), "default-src 'none'");
    assert_eq!(page.header("cache-control"), Some("no-store"));
    assert_eq!(browser.post("/topics", "").status, 405);
}

#[test]
fn the_console_can_be_turned_off_and_bad_settings_stop_the_start() {
    let mut node = Node::builder().overrides(&[ADMIN]).prepare();
    assert_shows(&node.refused_start(&[("admin.console.hosts", "https://ops.example")]), "is not a host name");
    let said = node.refused_start(&[("admin.console.hosts", ""), ("admin.console.listener.name", "NONE")]);
    assert_shows(&said, "no listener for clients named \"NONE\"");
    node.restart(&[("admin.console.enable", "false")]);
    assert_eq!(["/", "/login", "/healthz"].map(|path| Browser::new(&node).get(path).status), [404, 404, 200]);
}

#[test]
fn idle_connections_neither_keep_a_probe_out_nor_push_one_out() {
    let node = Node::start(&[ADMIN]);
    let connect = || TcpStream::connect(node.admin_address()).unwrap();
    let (mut kept, mut idle) = (connect(), Vec::new());
    kept.set_read_timeout(Some(PATIENCE)).unwrap();
    for _ in 0..3 {
        idle.extend((0..70).map(|_| connect()));
        assert_eq!(Browser::new(&node).get("/healthz").status, 200);
        kept.write_all(b"GET /healthz HTTP/1.1\r\nHost: localhost\r\n\r\n").unwrap();
        assert!(BufReader::new(&kept).lines().any(|line| line.unwrap() == "ok"), "the connection in use was closed");
    }
}

#[test]
fn pages_that_wait_for_a_broker_hold_up_neither_probes_nor_the_stop() {
    let mut cluster = Cluster::start(2, &[ADMIN, ("controlled.shutdown.enable", "false")]);
    let browser = Browser::new(cluster.node(1));
    cluster.pause(2);
    let waiting: Vec<_> = (0..40).map(|_| browser.begin("GET", "/groups", "")).collect();
    assert_eq!([browser.get("/healthz").status, browser.get("/metrics").status], [200; 2]);
    let is_unanswered = |page: &TcpStream| page.set_nonblocking(true).is_ok() && page.peek(&mut [0]).is_err();
    assert!(waiting.iter().any(is_unanswered));
    cluster.stop(1);
}
