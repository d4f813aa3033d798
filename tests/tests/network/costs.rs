//! System calls and allocations, counted.

use std::fs;
use std::iter::repeat_n;

use bobbin_protocol::ErrorCode;
use bobbin_protocol::messages::ProduceRequest;
use bobbin_tests::Node;
use bobbin_tests::metrics::{ADMIN, total};
use bobbin_tests::records::{PRODUCE_VERSION, batch_of, fetch, produce, records_in};

use crate::burst;

/// Calls of `io_uring_enter`, and of every kind of read and write beside the ring.
fn system_calls(node: &Node) -> u64 {
    let io = fs::read_to_string(format!("/proc/{}/io", node.pid())).unwrap_or_default();
    let counts = io.lines().filter(|line| line.starts_with("sysc")).filter_map(|line| line.split(' ').nth(1));
    total(node, "ring_enters_total") + counts.map(|count| count.parse::<u64>().unwrap()).sum::<u64>()
}

#[test]
fn pipelined_requests_share_their_system_calls() {
    const CONNECTIONS: usize = 8;
    const IN_FLIGHT: usize = 64;
    const ROUNDS: usize = 10;
    let node = Node::start(&[ADMIN, ("num.shards", "1")]);
    let requests = burst(&node.create_topic(1, &[]), repeat_n(batch_of(&[[0; 100]]), IN_FLIGHT));
    let mut connections = [(); CONNECTIONS].map(|()| node.connect());
    let before = system_calls(&node);
    for _ in 0..ROUNDS {
        connections.iter_mut().for_each(|connection| connection.send_raw(&requests).unwrap());
        for at in 0..CONNECTIONS * IN_FLIGHT {
            let response = connections[at / IN_FLIGHT].receive::<ProduceRequest>(PRODUCE_VERSION).unwrap();
            assert_eq!(response.responses[0].partition_responses[0].error_code, ErrorCode::NONE);
        }
    }
    let (calls, requests) = (system_calls(&node) - before, (CONNECTIONS * IN_FLIGHT * ROUNDS) as u64);
    eprintln!("{calls} system calls for {requests} requests");
    assert!(calls > 0 && calls < requests / 5);
}

#[test]
fn allocations_do_not_grow_with_the_records_in_a_batch() {
    const BATCHES: u64 = 100;
    let node = Node::start(&[ADMIN, ("num.shards", "1")]);
    let mut connection = node.connect();
    // Batches of about one size, so that only the number of records differs.
    let [few, many] = [vec![vec![0; 16_000]], vec![vec![0; 8]; 1000]].map(|values| {
        let topic = node.create_topic(1, &[]);
        let before = total(&node, "allocations_total");
        for _ in 0..BATCHES {
            let offset = produce(&mut connection, &topic, 0, &values);
            assert_eq!(records_in(&fetch(&mut connection, &topic, 0, offset)).len(), values.len());
        }
        (total(&node, "allocations_total") - before) / BATCHES
    });
    eprintln!("allocations to produce and fetch a batch: {few} with one record, {many} with 1,000");
    // One for every hundred records would show.
    assert!(few > 0 && many < few + 10);
}
