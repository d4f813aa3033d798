//! What one node counts.

use std::io::{Read, Write};
use std::net::TcpStream;

use bobbin_protocol::ErrorCode;
use bobbin_protocol::messages::FetchRequest;
use bobbin_security::Protocol;
use bobbin_tests::metrics::ADMIN;
use bobbin_tests::records::{batch_of, fetch, fetch_request, produce, produce_batch};
use bobbin_tests::transactions::{self, TestProducer};
use bobbin_tests::{Node, Router, secure};

use super::{Scrape, await_sum, stage_seconds, sum, sum_in};

#[test]
fn requests_are_counted_with_their_errors_and_their_stages() {
    let node = Node::start(&[ADMIN]);
    let (topic, mut connection) = (node.create_topic(2, &[]), node.connect());
    let batch = batch_of(&["a", "b", "c"]);
    for partition in [0, 1, 7] {
        produce_batch(&mut connection, &topic, partition, batch.clone());
    }
    fetch(&mut connection, &topic, 0, 0);
    assert_eq!(fetch(&mut connection, &topic, 0, 99).error_code, ErrorCode::OFFSET_OUT_OF_RANGE);
    connection.call(&FetchRequest { max_wait_ms: 50, min_bytes: 1, ..fetch_request(&topic, 0, 3) }, 12).unwrap();
    await_sum(&node, "request_stage_seconds_count", &[("api", "Fetch"), ("stage", "send")], 3.0);

    let (scrape, batch_bytes) = (Scrape::of(&node), batch.len() as f64);
    let errors = |api, error| sum_in(&scrape, "request_errors_total", &[("api", api), ("error", error)]);
    assert_eq!(
        [errors("Produce", "UNKNOWN_TOPIC_OR_PARTITION"), errors("Fetch", "OFFSET_OUT_OF_RANGE")],
        [Some(1.0); 2]
    );
    assert_eq!(errors("Fetch", "UNKNOWN_TOPIC_OR_PARTITION"), None);
    let totals = ["produced_records_total", "produced_bytes_total", "fetched_bytes_total", "log_bytes"];
    let expected = [6.0, 2.0 * batch_bytes, batch_bytes, 2.0 * batch_bytes];
    assert_eq!(totals.map(|name| sum_in(&scrape, name, &[]).unwrap()), expected);

    assert!(stage_seconds(&node, "Produce", "disk") > 0.0 && stage_seconds(&node, "Fetch", "wait") >= 0.05);
    assert_eq!([stage_seconds(&node, "Produce", "replication"), stage_seconds(&node, "Fetch", "disk")], [0.0; 2]);
    for name in ["journal_write_seconds_count", "busy_seconds_total", "cpu_seconds_total", "resident_memory_bytes"] {
        assert!(sum_in(&scrape, name, &[]) > Some(0.0), "{name}");
    }
    let dir = [("dir", node.data_dir().to_str().unwrap())];
    assert!((1.0..=sum(&node, "disk_size_bytes", &dir)).contains(&sum(&node, "disk_free_bytes", &dir)));
}

#[test]
fn a_read_that_misses_the_cache_has_a_disk_stage() {
    let mut node = Node::start(&[ADMIN]);
    let topic = node.create_topic(1, &[]);
    produce(&mut node.connect(), &topic, 0, &["a"]);
    node.terminate();
    node.restart(&[]);
    fetch(&mut node.connect(), &topic, 0, 0);
    assert!(stage_seconds(&node, "Fetch", "disk") > 0.0 && sum(&node, "cold_read_bytes_total", &[]) > 0.0);
}

#[test]
fn of_many_partitions_all_are_counted_and_the_ten_hottest_named() {
    let node = Node::start(&[ADMIN]);
    let (topic, mut connection) = (node.create_topic(300, &[]), node.connect());
    for partition in 0..14 {
        produce(&mut connection, &topic, partition, &[vec![0; 1000 << (partition / 2)]]);
    }
    fetch(&mut connection, &topic, 2, 0);
    let scrape = Scrape::of(&node);
    let hottest = |direction: &str| {
        let hot = scrape.0.iter().filter(|sample| sample.name == "bobbin_hot_partition_bytes_per_second");
        let hot = hot.filter(|it| it.labels["direction"] == direction && it.labels["topic"] == *topic.name);
        let mut partitions: Vec<i32> = hot.map(|sample| sample.labels["partition"].parse().unwrap()).collect();
        partitions.sort_unstable();
        partitions
    };
    assert_eq!((hottest("in"), hottest("out")), ((4..14).collect(), vec![2]));
    let counts = ["leaders", "replicas", "cluster_partitions"].map(|name| sum_in(&scrape, name, &[]));
    assert_eq!(counts, [Some(300.0); 3]);
}

#[test]
fn a_slow_request_is_logged_with_its_stages_and_a_wait_that_was_asked_for_is_not_slow() {
    let mut node = Node::start(&[ADMIN, ("logging.slow.request.ms", "0")]);
    let topic = node.create_topic(1, &[]);
    produce(&mut node.connect(), &topic, 0, &["a"]);
    node.await_log("Produce");
    let log = node.log();
    let line = log.lines().find(|line| line.contains("slow request") && line.contains("Produce")).unwrap();
    let ms = |stage: &str| -> f64 {
        line.split_once(&format!(" {stage}_ms=")).unwrap().1.split(' ').next().unwrap().parse().unwrap()
    };
    let stages = ["queue", "work", "disk", "replication", "wait", "send"].map(ms);
    assert!(ms("disk") > 0.0 && (stages.iter().sum::<f64>() - ms("total")).abs() < 0.01, "{line}");

    node.terminate();
    node.restart(&[("logging.slow.request.ms", "1000")]);
    let parked = FetchRequest { max_wait_ms: 1100, min_bytes: 1, ..fetch_request(&topic, 0, 1) };
    node.connect().call(&parked, 12).unwrap();
    await_sum(&node, "request_stage_seconds_count", &[("api", "Fetch"), ("stage", "send")], 1.0);
    let scrape = Scrape::of(&node);
    let stage = |stage| sum_in(&scrape, "request_stage_seconds_sum", &[("api", "Fetch"), ("stage", stage)]).unwrap();
    // On a crowded machine the rest of it may really have been slow.
    let was_slow = ["queue", "work", "disk", "send"].map(stage).iter().sum::<f64>() >= 1.0;
    assert_eq!(sum_in(&scrape, "slow_requests_total", &[]), Some(f64::from(was_slow)));
}

#[test]
fn failed_logins_denials_and_dropped_connections_are_counted() {
    let node = Node::builder().secured(Protocol::SaslPlaintext).overrides(&[ADMIN, secure::AUTHORIZER]).start();
    let mut wrong = secure::client(Protocol::SaslPlaintext, "alice");
    secure::set_login(&mut wrong, "PLAIN", "alice", "a guess");
    assert!(secure::try_connect(node.address(), &wrong).is_err());
    let topic = node.create_topic(1, &[]);
    fetch(&mut node.connect_as("bob"), &topic, 0, 0);
    let mut stranger = TcpStream::connect(node.address()).unwrap();
    stranger.write_all(b"GET ").unwrap();
    assert_eq!(stranger.read(&mut [0]).unwrap(), 0);

    await_sum(&node, "connections_dropped_total", &[("reason", "login")], 1.0);
    assert_eq!(sum(&node, "connections_dropped_total", &[("reason", "bad_request")]), 1.0);
    assert_eq!(sum(&node, "login_failures_total", &[("mechanism", "PLAIN")]), 1.0);
    assert_eq!(sum(&node, "request_errors_total", &[("error", "SASL_AUTHENTICATION_FAILED")]), 1.0);
    assert_eq!(sum(&node, "authorization_denials_total", &[]), 1.0);
}

#[test]
fn transactions_are_counted_by_how_they_ended() {
    let node = Node::start(&[ADMIN, ("transaction.state.log.num.partitions", "2")]);
    let topic = node.create_topic(1, &[]);
    let new_producer = || TestProducer::new(Router(node.address()), transactions::Protocol::V2);
    let mut producer = new_producer().started();
    for committed in [true, false, true] {
        producer.write(&topic, 0, "a");
        producer.end(committed);
    }
    let mut late = new_producer();
    late.timeout_ms = 1;
    let late = late.started();
    // Its time may run out even before this write.
    late.try_write(&topic, 0).ok();
    for (outcome, count) in [("committed", 2.0), ("aborted", 1.0), ("timed_out", 1.0)] {
        await_sum(&node, "transactions_total", &[("outcome", outcome)], count);
    }
    let before = sum(&node, "transaction_errors_total", &[]);
    assert!(late.try_end(true, late.protocol.version()).is_err());
    assert_eq!(sum(&node, "transaction_errors_total", &[]), before + 1.0);
}
