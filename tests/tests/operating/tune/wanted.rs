//! What the tuner wants of each host.

use super::trees::Tree;

#[track_caller]
fn assert_has(lines: &[String], expected: &[&str]) {
    for line in expected {
        assert!(lines.iter().any(|it| it == line), "no line `{line}` in {lines:#?}");
    }
}

#[test]
fn a_two_socket_server_gets_every_queue_with_interrupts_near_the_nic_first() {
    let (code, lines) = Tree::server().lines("check");
    assert_eq!(code, 1);
    assert_has(
        &lines,
        &[
            "change net.ipv4.tcp_rmem [] 4096 131072 6291456 -> 4096 131072 16777216",
            "ok fs.file-max [] 9223372036854775807 -> 9223372036854775807",
            "change irq.balance [] running -> stopped",
            "change nic.queues [ens1f0] combined 8 -> combined 32",
            "change nic.rings [ens1f0] rx 512 tx 256 -> rx 4096 tx 4096",
            "ok nic.coalescing [ens1f0] adaptive-rx on rx-usecs 50 -> adaptive-rx on rx-usecs 50",
            "change nic.rss [ens1f0] equal 8 -> equal 32",
            // The NIC's socket by cores, then those cores' second threads, then the other socket.
            "change irq.nic [ice-ens1f0-TxRx-0] 0-47 -> 12",
            "change irq.nic [ice-ens1f0-TxRx-12] 0-47 -> 36",
            "change irq.nic [ice-ens1f0-TxRx-24] 0-47 -> 0",
            "change nic.rps [ens1f0 rx 0] none -> 8,12",
            "change nic.rfs [ens1f0 rx 0] 0 -> 1024",
            "change nic.xps [ens1f0 tx 31]  -> 7",
            "ok irq.nvme [nvme0n1 1] the queue's CPUs -> the queue's CPUs",
            "change irq.nvme [nvme1n1 0] 0-47 -> 0-11,24-35",
            "change disk.scheduler [nvme0n1] mq-deadline -> none",
            "change disk.scheduler [sda] bfq -> mq-deadline",
            "change cpu.governor [cpu 47] powersave -> performance",
            "ok cpu.idle [disable C6 on cpu 0] 0 -> 0",
            "change cpu.clocksource [] hpet -> tsc",
            "change hugepages.enabled [] madvise -> always",
            "ok limits.nofile [this process] 524288 -> 524288",
            "advice limits.memlock [this process] 8388608 -> 1610612736",
        ],
    );
    for left_alone in ["ens1f1", "[lo", "loop0", "misc", "C1 "] {
        assert!(!lines.iter().any(|line| line.contains(left_alone)), "{left_alone}");
    }
}

#[test]
fn the_brokers_settings_and_the_latency_profile_decide_what_is_wanted() {
    let tree = Tree::server();
    tree.put("server.properties", "node.id=1\nshard.cpus=2-3,14-17\nnum.shards=4");
    let file = tree.path("server.properties");
    let (_, lines) = tree.lines(&format!("check {} --override busy.poll.us=50 --profile latency", file.display()));
    assert_has(
        &lines,
        &[
            "change net.core.busy_read [] 0 -> 50",
            "change nic.queues [ens1f0] combined 8 -> combined 4",
            "change nic.rings [ens1f0] rx 512 tx 256 -> rx 1024 tx 1024",
            "change nic.coalescing [ens1f0] adaptive-rx on rx-usecs 50 -> adaptive-rx off rx-usecs 8",
            "change nic.napi_defer_hard_irqs [ens1f0] 0 -> 2",
            "ok nic.rps [ens1f0 rx 0] none -> none",
            "change nic.xps [ens1f0 tx 0] none -> 14",
            "change irq.nic [ice-ens1f0-TxRx-0] 0-47 -> 14",
            "change irq.nic [ice-ens1f0-TxRx-3] 0-47 -> 3",
            "change irq.nvme [nvme1n1 0] 0-47 -> 2-3",
            "change cpu.idle [disable C6 on cpu 15] 0 -> 1",
            "ok hugepages.enabled [] madvise -> madvise",
        ],
    );
    assert_eq!(lines.iter().filter(|line| line.contains("cpu.governor")).count(), 4);
}

#[test]
fn a_small_vm_steers_in_software_and_is_not_faulted_for_what_it_lacks() {
    let (_, lines) = Tree::cloud_vm().lines("check");
    assert_has(
        &lines,
        &[
            "ok irq.balance [] stopped -> stopped",
            "ok nic.queues [ens3] combined 1 -> combined 1",
            "ok nic.rings [ens3] rx 256 tx 256 -> rx 256 tx 256",
            "advice nic.coalescing [ens3] adaptive-rx off rx-usecs 0 -> adaptive-rx on",
            "absent nic.rss [ens3]  -> ",
            "change nic.rps [ens3 rx 0] none -> 0-3",
            "change nic.rfs [ens3 rx 0] 0 -> 32768",
            "absent nic.xps [ens3 tx 0]  -> ",
            "change irq.nic [virtio1-input.0] 0-3 -> 0",
            "absent irq.nvme []  -> ",
            "change disk.scheduler [vda] mq-deadline -> none",
            "absent cpu.governor [cpu 0]  -> ",
            "ok cpu.clocksource [] kvm-clock -> kvm-clock",
        ],
    );
}

#[test]
fn a_host_without_io_uring_fails_and_is_left_to_a_person() {
    for (file, text, present) in [("io_uring_disabled", "2", "disabled"), ("osrelease", "5.4.0-200", "too old")] {
        let tree = Tree::cloud_vm();
        tree.put(&format!("proc/sys/kernel/{file}"), text);
        let expected = (1, vec![format!("blocked kernel.io_uring [] {present} -> available")]);
        assert_eq!(tree.lines("apply --only kernel.io_uring"), expected);
    }
}

#[test]
fn the_table_gives_alike_cpus_one_row() {
    let expected = "\
        STATUS  SETTING       OF        PRESENT    WANTED       WHY\n\
        change  cpu.governor  cpu 0-47  powersave  performance  A slowed core is late for the next burst\n\n\
        48 to change\n";
    assert_eq!(Tree::server().tune("plan --only cpu.governor").output, expected);
}

#[test]
fn a_sysctl_file_holds_the_sysctls_even_once_they_are_applied() {
    let tree = Tree::cloud_vm();
    let file = tree.tune("plan --format sysctl").output;
    assert!(file.contains("\nnet.ipv4.tcp_wmem = 4096 16384 16777216\n") && file.contains("\nvm.swappiness = 1\n"));
    for (key, _) in file.lines().filter_map(|line| line.split_once(" = ")) {
        assert!(tree.path(&format!("proc/sys/{}", key.replace('.', "/"))).is_file(), "{key}");
    }
    tree.tune("apply");
    assert_eq!(tree.tune("plan --format sysctl").output, file);
}

#[test]
fn a_script_quotes_names_and_one_for_a_tree_ends_before_its_first_command() {
    let tree = Tree::server();
    tree.put("sys/block/it's $x/queue/scheduler", "[bfq] none");
    tree.put("sys/block/it's $x/device/model", "disk");
    let script = tree.tune("plan --format script").output;
    let commands = [
        "try ethtool -L ens1f0 combined 32",
        "try ethtool -X ens1f0 equal 32",
        "put 1100 /sys/class/net/ens1f0/queues/rx-0/rps_cpus",
        "put 12 /proc/irq/*/ice-ens1f0-TxRx-0/../smp_affinity_list",
        r"put none /'sys/block/it'\''s $x/queue/scheduler'",
    ];
    assert_has(&script.lines().map(str::to_owned).collect::<Vec<_>>(), &commands);
    assert!(script.split("\n\n").next().unwrap().ends_with("\nexit 2"));
}

#[test]
fn the_manual_lists_exactly_the_settings_that_there_are() {
    let (_, lines) = Tree::cloud_vm().lines("check");
    let mut settings: Vec<_> = lines.iter().map(|line| line.split(' ').nth(1).unwrap()).collect();
    settings.dedup();
    let section = include_str!("../../../../docs/tuning.md").split("\n## ").find(|it| it.starts_with("Settings"));
    let listed: Vec<_> =
        section.unwrap().lines().filter_map(|row| row.strip_prefix("| `")?.split('`').next()).collect();
    assert_eq!(listed, settings);
}
