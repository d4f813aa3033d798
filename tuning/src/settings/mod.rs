//! The one table of settings. `--only`, every report and the manual's table all go by it.

mod cpu;
mod disk;
mod irq;
mod limits;
mod nic;

use crate::finding::Finding;
use crate::knob::{Knob, STOPPED};
use crate::survey::Survey;

/// Lets one connection fill 10 Gbit/s over a round trip of 6 ms, with half of the buffer going to overhead.
const SOCKET_BUFFER_BYTES: u64 = 16 << 20;
/// The kernel's documentation suggests this for `busy_read`, and for `busy_poll` with a few sockets.
const BUSY_POLL_US: u32 = 50;
pub(crate) const QUEUES: &str = "nic.queues";

pub struct Setting {
    pub name: &'static str,
    pub area: &'static str,
    pub why: &'static str,
    pub(crate) survey: fn(&Survey) -> Vec<Finding>,
}

const fn setting(
    area: &'static str,
    name: &'static str,
    why: &'static str,
    survey: fn(&Survey) -> Vec<Finding>,
) -> Setting {
    Setting { name, area, why, survey }
}

/// In the order in which they are applied: irqbalance stops and the queues are made before anything is placed on them.
#[rustfmt::skip]
pub static SETTINGS: &[Setting] = &[
    setting("net", "net.core.rmem_max", "Caps socket.receive.buffer.bytes",
        |it| vec![it.at_least("proc/sys/net/core/rmem_max", SOCKET_BUFFER_BYTES)]),
    setting("net", "net.core.wmem_max", "Caps socket.send.buffer.bytes",
        |it| vec![it.at_least("proc/sys/net/core/wmem_max", SOCKET_BUFFER_BYTES)]),
    setting("net", "net.ipv4.tcp_rmem", "Caps the receive window between nodes",
        |it| vec![it.at_least("proc/sys/net/ipv4/tcp_rmem", SOCKET_BUFFER_BYTES)]),
    setting("net", "net.ipv4.tcp_wmem", "Caps the bytes in flight between nodes",
        |it| vec![it.at_least("proc/sys/net/ipv4/tcp_wmem", SOCKET_BUFFER_BYTES)]),
    setting("net", "net.ipv4.tcp_slow_start_after_idle", "A burst after a pause should not start slowly",
        |it| vec![it.exactly("proc/sys/net/ipv4/tcp_slow_start_after_idle", 0)]),
    setting("net", "net.core.somaxconn", "Caps socket.listen.backlog.size",
        |it| vec![it.at_least("proc/sys/net/core/somaxconn", 4096)]),
    setting("net", "net.ipv4.tcp_max_syn_backlog", "After a restart, all clients connect at once",
        |it| vec![it.at_least("proc/sys/net/ipv4/tcp_max_syn_backlog", 4096)]),
    setting("net", "net.core.netdev_max_backlog", "Packets steered to a CPU are dropped beyond this",
        |it| vec![it.at_least("proc/sys/net/core/netdev_max_backlog", 10_000)]),
    setting("net", "net.core.rps_sock_flow_entries", "RFS notes here which CPU reads each connection",
        |it| vec![it.at_least("proc/sys/net/core/rps_sock_flow_entries", nic::FLOWS as u64)]),
    setting("net", "net.core.busy_read", "A read that polls the NIC trades CPU for delay",
        |it| vec![it.exactly("proc/sys/net/core/busy_read", it.by_profile(BUSY_POLL_US, 0))]),
    setting("net", "net.core.busy_poll", "The same for clients here; shards go by busy.poll.us",
        |it| vec![it.exactly("proc/sys/net/core/busy_poll", it.by_profile(BUSY_POLL_US, 0))]),

    setting("irq", "irq.balance", "irqbalance would move the interrupts again",
        |it| vec![Finding::read(it.host, Knob::Irqbalance, |_| STOPPED.to_owned())]),

    setting("nic", QUEUES, "A queue for each shard, as far as the NIC goes", nic::queues),
    setting("nic", "nic.rings", "A full ring drops the rest of a burst", nic::rings),
    setting("nic", "nic.coalescing", "Holding interrupts back trades delay for CPU", nic::coalescing),
    setting("nic", "nic.rss", "Spreads connections evenly over the queues", nic::rss),
    setting("nic", "nic.rps", "Reaches shards that have no queue of their own", nic::rps),
    setting("nic", "nic.rfs", "With RPS, steers to the shard that reads", nic::rfs),
    setting("nic", "nic.xps", "Each shard sends on one queue, with few others", nic::xps),
    setting("nic", "nic.napi_defer_hard_irqs", "No interrupts while busy.poll.us polls the queue", nic::defer_irqs),
    setting("nic", "nic.gro_flush_timeout", "How long deferred packets wait for a poll, in ns", nic::flush_timeout),

    setting("irq", "irq.nic", "On the queue's shard, near the NIC first", irq::nic),
    setting("irq", "irq.nvme", "A write should complete where it was made", irq::nvme),

    setting("disk", "disk.scheduler", "Only a spinning disk gains from reordering", disk::scheduler),

    setting("cpu", "cpu.governor", "A slowed core is late for the next burst", cpu::governor),
    setting("cpu", "cpu.idle", "Deep sleep wakes slowly, but saves power for busy cores", cpu::idle),
    setting("cpu", "cpu.clocksource", "Shards read the clock for every request", cpu::clocksource),

    setting("memory", "vm.swappiness", "One swapped page stalls a whole shard",
        |it| vec![Finding::read(it.host, Knob::File("proc/sys/vm/swappiness".to_owned()),
            |present| if present == "0" { "0" } else { "1" }.to_owned())]),
    setting("memory", "hugepages.enabled", "Fewer TLB misses, but a longer first touch",
        |it| vec![it.exactly("sys/kernel/mm/transparent_hugepage/enabled", it.by_profile("madvise", "always"))]),
    setting("memory", "hugepages.defrag", "A page fault should not wait for compaction",
        |it| vec![it.exactly("sys/kernel/mm/transparent_hugepage/defrag", "defer")]),

    setting("limits", "fs.file-max", "Caps the host's open files and sockets",
        |it| vec![it.at_least("proc/sys/fs/file-max", 2 << 20)]),
    setting("limits", "fs.nr_open", "Caps any process's limit on open files",
        |it| vec![it.at_least("proc/sys/fs/nr_open", 1 << 20)]),
    setting("limits", "limits.nofile", "Segments and connections are files: LimitNOFILE", limits::open_files),
    setting("limits", "limits.memlock", "Rings and zero-copy sends lock memory: LimitMEMLOCK", limits::locked_memory),
    setting("limits", "kernel.io_uring", "All of a shard's I/O goes through io_uring", limits::io_uring),
];
