//! `busy.poll.us`, on loopback and on a veth pair between two network namespaces of the test's own.

use std::os::fd::AsRawFd;
use std::process::Command;
use std::{fs, io, mem, net, thread};

use bobbin_protocol::messages::MetadataRequest;
use bobbin_tests::records::{consume_all, produce};
use bobbin_tests::{Node, wait_for};
use nix::libc;
use nix::sched::{CloneFlags, unshare};
use nix::unistd::gettid;

const ETHTOOL_STSO: u32 = 0x1f;
const ETHTOOL_SGRO: u32 = 0x2c;

#[test]
fn a_busy_polling_broker_serves_and_says_once_whether_it_polls_the_nic() {
    let node = Node::start(&[("busy.poll.us", "200")]);
    let (topic, mut connection) = (node.create_topic(2, &[]), node.connect());
    for partition in 0..2 {
        produce(&mut connection, &topic, partition, &["value"]);
        assert_eq!(consume_all(&mut connection, &topic, partition).len(), 1);
    }
    assert_eq!(node.log().matches("NAPI busy polling is").count(), 1);
    assert!(!Node::start(&[]).log().contains("NAPI"));
}

#[test]
#[ignore = "needs root, to make network namespaces"]
fn a_spinning_shard_takes_packets_from_the_receive_queue_itself() {
    if thread::available_parallelism().is_ok_and(|cpus| cpus.get() < 2) {
        return eprintln!("skipped: packets must arrive while the shard spins, which needs two CPUs");
    }
    enter_new_namespace();
    ip("link add server type veth peer name client");
    ip("address add 192.0.2.1/24 dev server");
    // A veth has a NAPI queue when GRO is on, and uses it for senders without TSO.
    set_offload("server", ETHTOOL_SGRO, true);
    set_offload("client", ETHTOOL_STSO, false);
    ip("link set server up");
    // The shard never stops spinning between requests, so packets are counted only if the spin itself polls.
    let node =
        Node::start(&[("listeners", "PLAINTEXT://192.0.2.1:0"), ("num.shards", "1"), ("busy.poll.us", "1000000")]);
    let server_thread = gettid();
    let client = || {
        enter_new_namespace();
        run(Command::new("nsenter")
            .arg(format!("--net=/proc/{server_thread}/ns/net"))
            .args(format!("ip link set client netns {}", gettid()).split(' ')));
        ip("address add 192.0.2.2/24 dev client");
        ip("link set client up");
        let mut connection = node.connect();
        wait_for("the kernel to count busy-polled packets", || {
            (0..20).for_each(|_| drop(connection.call(&MetadataRequest::default(), 12).unwrap()));
            (busy_polled_packets(node.pid()) >= 100).then_some(())
        });
    };
    thread::scope(|scope| scope.spawn(client).join().unwrap());
}

/// For this thread and its children. The kernel removes it, and its links, when they have ended.
fn enter_new_namespace() {
    unshare(CloneFlags::CLONE_NEWNET).expect("this test needs root, to make a network namespace");
}

fn ip(arguments: &str) {
    run(Command::new("ip").args(arguments.split(' ')));
}

fn run(command: &mut Command) {
    let output = command.output().unwrap_or_else(|error| panic!("this test needs {command:?}: {error}"));
    assert!(output.status.success(), "this test needs {command:?}: {}", String::from_utf8_lossy(&output.stderr));
}

/// As `ethtool -K` does.
#[allow(unsafe_code)]
fn set_offload(link: &str, command: u32, on: bool) {
    let (socket, mut setting) = (net::UdpSocket::bind("0.0.0.0:0").unwrap(), [command, on.into()]);
    // SAFETY: an `ifreq` is integers and a pointer, and all zeros is an empty one.
    let mut request: libc::ifreq = unsafe { mem::zeroed() };
    request.ifr_name.iter_mut().zip(link.bytes()).for_each(|(to, byte)| *to = byte as _);
    request.ifr_ifru.ifru_data = setting.as_mut_ptr().cast();
    // SAFETY: `setting` has the layout of the `ethtool_value` that these commands take, and outlives the call.
    let code = unsafe { libc::ioctl(socket.as_raw_fd(), libc::SIOCETHTOOL as _, &raw mut request) };
    assert_eq!(code, 0, "setting an offload of {link}: {}", io::Error::last_os_error());
}

/// In the namespace of this process.
fn busy_polled_packets(pid: u32) -> u64 {
    let table = fs::read_to_string(format!("/proc/{pid}/net/netstat")).unwrap();
    let mut rows = table.lines().filter(|line| line.starts_with("TcpExt:")).map(|line| line.split(' '));
    let mut counters = rows.next().unwrap().zip(rows.next().unwrap());
    counters.find(|(name, _)| *name == "BusyPollRxPackets").unwrap().1.parse().unwrap()
}
