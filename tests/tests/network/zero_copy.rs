//! Large replies. On loopback the kernel takes a zero-copy send, copies it, and says so.

use std::net::Shutdown;
use std::process::Command;

use bobbin_client::Connection;
use bobbin_protocol::messages::FetchRequest;
use bobbin_tests::metrics::{ADMIN, total};
use bobbin_tests::records::{FETCH_VERSION, consume_all, fetch_request, produce, records_in};
use bobbin_tests::{Node, TestTopic, wait_for};
use nix::libc;

use crate::value;

const RECORDS: i64 = 40;
const RECORD_BYTES: usize = 100_000;

fn filled(overrides: &[(&str, &str)]) -> (Node, TestTopic) {
    let node = Node::builder().overrides(&[ADMIN]).overrides(overrides).start();
    let (topic, mut connection) = (node.create_topic(1, &[]), node.connect());
    for offset in 0..RECORDS {
        produce(&mut connection, &topic, 0, &[value(offset, RECORD_BYTES)]);
    }
    assert_eq!(total(&node, "zero_copy_sends_total"), 0, "short replies are copied");
    (node, topic)
}

fn check_all(connection: &mut Connection, topic: &TestTopic) {
    let values = consume_all(connection, topic, 0).into_iter().map(|record| record.value.unwrap());
    assert!(values.eq((0..RECORDS).map(|offset| value(offset, RECORD_BYTES))));
}

/// A consumer that has asked for more than its socket holds, and reads none of it.
fn stalled_reader(node: &Node, topic: &TestTopic) -> Connection {
    let mut connection = node.connect();
    connection.send(&fetch_request(topic, 0, 0), FETCH_VERSION).unwrap();
    wait_for("a zero-copy send", || (total(node, "zero_copy_sends_total") > 0).then_some(()));
    connection
}

#[test]
fn a_connection_sends_without_copying_until_the_kernel_says_that_it_copied() {
    let (node, topic) = filled(&[]);
    let mut connection = node.connect();
    check_all(&mut connection, &topic);
    let sends = total(&node, "zero_copy_sends_total");
    assert!(sends > 0 && total(&node, "zero_copy_sent_bytes_total") > 0);
    assert_eq!(total(&node, "zero_copy_fallbacks_total"), 1);

    check_all(&mut connection, &topic);
    assert_eq!(total(&node, "zero_copy_sends_total"), sends);

    check_all(&mut node.connect(), &topic);
    assert!(total(&node, "zero_copy_sends_total") > sends, "each connection finds out for itself");
}

#[test]
fn replies_are_copied_when_no_memory_may_be_locked() {
    const CAP_IPC_LOCK: libc::c_ulong = 14;
    // Root is exempt from the limit, unless this thread's children go without the capability. For others this fails.
    #[allow(unsafe_code)]
    // SAFETY: it takes no pointer.
    let _ = unsafe { libc::prctl(libc::PR_CAPBSET_DROP, CAP_IPC_LOCK) };
    let (node, topic) = filled(&[]);
    let limited = Command::new("prlimit").args(["--memlock=4096", "--pid", &node.pid().to_string()]).status();
    assert!(limited.expect("this test needs prlimit").success());

    check_all(&mut node.connect(), &topic);
    assert!(total(&node, "zero_copy_over_limit_total") > 0);
    assert_eq!([total(&node, "zero_copy_sends_total"), total(&node, "zero_copy_fallbacks_total")], [0, 0]);
}

#[test]
fn a_client_that_closes_its_side_still_gets_the_whole_reply() {
    let (node, topic) = filled(&[("socket.send.buffer.bytes", "-1")]);
    let mut connection = stalled_reader(&node, &topic);
    connection.stream().shutdown(Shutdown::Write).unwrap();
    let response = connection.receive::<FetchRequest>(FETCH_VERSION).unwrap();
    assert_eq!(records_in(&response.responses[0].partitions[0]).len(), 10);
    assert!(connection.receive_raw().unwrap_err().is_closed());
}

#[test]
fn a_reader_that_stalls_does_not_hold_up_the_stop() {
    let (mut node, topic) = filled(&[]);
    let _stalled = stalled_reader(&node, &topic);
    node.terminate();
}
