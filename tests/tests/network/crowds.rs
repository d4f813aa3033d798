//! Many connections that do nothing useful, beside a client that must still be served.

use std::fs;
use std::io::Write;
use std::net::TcpStream;
use std::time::Instant;

use bobbin_client::{Connection, Security};
use bobbin_protocol::messages::{ApiVersionsRequest, FetchRequest};
use bobbin_security::Protocol;
use bobbin_tests::metrics::{ADMIN, total};
use bobbin_tests::records::{FETCH_VERSION, consume_all, fetch_request, produce};
use bobbin_tests::{Node, TestTopic, secure, wait_for};
use nix::sys::resource::{Resource, getrlimit, setrlimit};

use crate::value;

/// Ways to hold a connection. The first two never get as far as a request.
#[derive(Clone, Copy, Debug)]
enum Stall {
    Silent,
    /// Part of a handshake or of a size.
    HalfOpen,
    Idle,
    /// Part of a small request, and another byte now and then.
    Slow,
    /// Part of a large one.
    HalfSent,
    /// With TLS, most of a full record.
    HalfRecord,
}

struct Scene {
    node: Node,
    protocol: Protocol,
    security: Security,
    memory_bytes: usize,
}

impl Scene {
    fn new(protocol: Protocol, memory_bytes: usize) -> Scene {
        let (_, most) = getrlimit(Resource::RLIMIT_NOFILE).unwrap();
        setrlimit(Resource::RLIMIT_NOFILE, most, most).unwrap();
        let memory = memory_bytes.to_string();
        let patient = [("connections.max.login.ms", "600000"), ("socket.listen.backlog.size", "4096")];
        let builder = Node::builder().secured(protocol).overrides(&patient);
        let node = builder.overrides(&[ADMIN, ("memory.bytes", &memory)]).start();
        Scene { node, protocol, security: secure::load(&secure::client(protocol, "bob")), memory_bytes }
    }

    /// `None` if the broker has no room for it.
    fn enter(&self) -> Option<Connection> {
        let mut connection = Connection::connect_secure(self.node.address(), &self.security).ok()?;
        connection.call(&ApiVersionsRequest::default(), 0).ok().and(Some(connection))
    }

    /// Writes may fail, since the broker is free to close it.
    fn stall(&self, how: Stall) -> Connection {
        let mut connection = match how {
            Stall::Silent | Stall::HalfOpen => Connection::connect(self.node.address()).unwrap(),
            _ => wait_for("room for one more", || self.enter()),
        };
        let begun = |size: i32, sent_bytes| [&size.to_be_bytes()[..], &vec![0; sent_bytes]].concat();
        let record = |kind| [&[kind, 3, 3, 64, 0][..], &[1; 16_000]].concat();
        let write = |mut socket: &TcpStream, bytes: &[u8]| drop(socket.write_all(bytes));
        match (how, self.protocol.has_tls()) {
            (Stall::Silent | Stall::Idle, _) => {}
            (Stall::HalfOpen, true) => write(connection.stream(), &record(22)),
            (Stall::HalfOpen, false) => write(connection.stream(), &[0, 0]),
            (Stall::Slow, _) => drop(connection.send_raw(&begun(1000, 10))),
            (Stall::HalfRecord, true) => write(connection.stream(), &record(23)),
            (Stall::HalfSent | Stall::HalfRecord, _) => drop(connection.send_raw(&begun(1 << 20, 40_000))),
        }
        connection
    }

    /// Asks for far more than the sockets hold.
    fn consumer_that_never_reads(&self) -> Connection {
        let (topic, mut connection) = (self.node.create_topic(1, &[]), self.node.connect());
        for offset in 0..4 {
            produce(&mut connection, &topic, 0, &[value(offset, 500_000)]);
        }
        for _ in 0..500 {
            connection.send::<FetchRequest>(&fetch_request(&topic, 0, 0), FETCH_VERSION).unwrap();
        }
        connection
    }

    /// A new client writes small and large records, and reads them back.
    fn assert_serves(&self, topic: &TestTopic) {
        let (mut connection, values) =
            (wait_for("a place", || self.enter()), [100, 20_000, 900_000].map(|bytes| value(0, bytes)));
        for value in &values {
            let began_at = Instant::now();
            produce(&mut connection, topic, 0, &[value]);
            println!("{:?}: {} bytes took {:?}", self.protocol, value.len(), began_at.elapsed());
        }
        assert!(consume_all(&mut connection, topic, 0).iter().map(|record| record.value.as_ref().unwrap()).eq(&values));
    }

    /// Without the program's own file.
    fn heap_bytes(&self) -> usize {
        let status = fs::read_to_string(format!("/proc/{}/status", self.node.pid())).unwrap();
        let line = status.lines().find_map(|line| line.strip_prefix("RssAnon:")).unwrap();
        line.trim().trim_end_matches(" kB").parse::<usize>().unwrap() << 10
    }

    fn withstands(&self, count: usize, ways: &[Stall]) {
        let (topic, _consumer) = (self.node.create_topic(1, &[]), self.consumer_that_never_reads());
        let before_bytes = self.heap_bytes();
        let mut crowd: Vec<_> = ways.iter().cycle().take(count).map(|how| (*how, self.stall(*how))).collect();
        wait_for("all to be accepted", || (total(&self.node, "connections_opened_total") > count as u64).then_some(()));
        for (_, slow) in crowd.iter_mut().filter(|(how, _)| matches!(how, Stall::Slow)) {
            slow.send_raw(&[0]).ok();
        }
        let (crowded_bytes, open) = (self.heap_bytes(), total(&self.node, "connections"));
        self.assert_serves(&topic);
        let used_bytes = crowded_bytes.max(self.heap_bytes());
        println!(
            "{:?} {ways:?}: {open} open, {} KiB, {} KiB before",
            self.protocol,
            used_bytes >> 10,
            before_bytes >> 10
        );
        assert!(used_bytes <= self.memory_bytes, "{used_bytes} bytes with {ways:?}");
        let network_bytes = self.memory_bytes / 4;
        assert!(used_bytes.saturating_sub(before_bytes) <= network_bytes * 3 / 2, "{used_bytes} bytes with {ways:?}");
    }
}

#[test]
fn strangers_that_stall_make_way_for_a_client() {
    for protocol in [Protocol::Plaintext, Protocol::SaslSsl] {
        let scene = Scene::new(protocol, 16 << 20);
        let topic = scene.node.create_topic(1, &[]);
        let crowd: Vec<_> =
            [Stall::Silent, Stall::HalfOpen].repeat(250).into_iter().map(|how| scene.stall(how)).collect();
        scene.assert_serves(&topic);
        // Three quarters of the 4 MiB for the network hold about 220.
        wait_for("the oldest to be closed", || (total(&scene.node, "connections") < 240).then_some(()));
        drop(crowd);
    }
}

#[test]
fn a_new_client_displaces_an_idle_one_when_memory_is_short() {
    let scene = Scene::new(Protocol::Plaintext, 16 << 20);
    let (mut busy, mut idle) = (scene.enter().unwrap(), Vec::new());
    // There are places for about 180.
    wait_for("250 to have got in", || {
        while idle.len() < 250 {
            busy.call(&ApiVersionsRequest::default(), 0).unwrap();
            idle.push(scene.enter()?);
        }
        Some(())
    });
    wait_for("the idle to be closed", || (total(&scene.node, "connections") <= 183).then_some(()));
    assert!(idle[..180].iter_mut().any(|early| early.call(&ApiVersionsRequest::default(), 0).is_err()));
    busy.call(&ApiVersionsRequest::default(), 0).unwrap();
}

#[test]
#[ignore = "slow, and needs a limit of 12,000 open files"]
fn five_thousand_leave_memory_within_bounds_and_others_served() {
    use Stall::*;
    for protocol in [Protocol::Plaintext, Protocol::SaslSsl] {
        Scene::new(protocol, 256 << 20).withstands(5000, &[Silent, HalfOpen, Idle, Slow, HalfSent, HalfRecord]);
    }
}
