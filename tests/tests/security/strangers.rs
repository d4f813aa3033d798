//! The memory of clients that have not logged in.

use std::io::ErrorKind;
use std::net::TcpStream;

use bobbin_security::Protocol;
use bobbin_tests::metrics::{ADMIN, total};
use bobbin_tests::wait_for;

use crate::fixture::node;
use crate::login::connect;

#[test]
fn whole_requests_count_while_they_wait_for_their_answer() {
    const REQUEST_BYTES: u64 = 500_000;
    let settings = [
        ADMIN,
        // Each shard closes its own oldest. One that does so stays light, and may get every newcomer while another has room.
        ("num.shards", "1"),
        ("memory.bytes", "67108864"),
        ("connection.failed.authentication.delay.ms", "600000"),
        ("connections.max.login.ms", "600000"),
    ];
    let node = node(Protocol::SaslPlaintext, &settings);
    let request = [&(REQUEST_BYTES as i32).to_be_bytes()[..], &vec![0; REQUEST_BYTES as usize]].concat();
    // One at a time, so that none is closed for being half sent. Together they are twice the connections' share.
    let stranger = |count: u64| {
        let mut connection = connect(node.address());
        connection.send_raw(&request).unwrap();
        let is_read = || total(&node, "received_bytes_total") >= count * request.len() as u64;
        wait_for("the request to be read", || is_read().then_some(()));
        connection
    };
    let strangers: Vec<_> = (1..=50).map(stranger).collect();
    wait_for("the oldest to be closed", || is_closed(strangers[0].stream()).then_some(()));
    assert!(!is_closed(strangers[49].stream()));
}

fn is_closed(socket: &TcpStream) -> bool {
    socket.set_nonblocking(true).unwrap();
    !socket.peek(&mut [0]).is_err_and(|error| error.kind() == ErrorKind::WouldBlock)
}
