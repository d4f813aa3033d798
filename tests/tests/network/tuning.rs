//! `bobbin tune` on a real interface: a veth in a network namespace of the test's own.
//!
//! A namespace shields few of a host's settings. So each run names only this interface's own, and sees `/proc` and all
//! of `/sys` but the namespace's interfaces read-only.

use std::process::Command;
use std::{fs, thread};

use bobbin_tests::bobbin_binary;
use nix::sched::{CloneFlags, unshare};

const NIC: &str = "bobbintune0";

#[test]
#[ignore = "needs root, to make namespaces"]
fn a_multi_queue_veth_is_tuned_and_then_restored_exactly() {
    if thread::available_parallelism().is_ok_and(|cpus| cpus.get() < 2) {
        return eprintln!("skipped: steering needs two CPUs");
    }
    // Built first, with an ordinary view of the machine.
    bobbin_binary();
    // The harness may run the next test on this thread, which must not keep the namespaces.
    thread::spawn(tune_and_restore).join().unwrap();
}

fn tune_and_restore() {
    enter_namespaces();
    run(&format!("ip link add {NIC} numrxqueues 8 numtxqueues 8 type veth peer name bobbintune1"));
    run(&format!("ip link set {NIC} up"));
    // These belong to queues that apply removes, and to one that it keeps.
    for (file, value) in
        [("rx-5/rps_cpus", "2"), ("rx-5/rps_flow_cnt", "64"), ("tx-7/xps_cpus", "1"), ("rx-0/rps_cpus", "3")]
    {
        fs::write(format!("/sys/class/net/{NIC}/queues/{file}"), value).unwrap();
    }
    let before = settings();
    let broker = "--override shard.cpus=0-1 --override busy.poll.us=50";
    assert_eq!(tune(&format!("check {broker}")).0, 1);

    let (code, report) = tune(&format!("apply {broker}"));
    assert!(code == 0 && report.contains("rx 8 tx 8") && report.contains("rx 2 tx 2"), "{report}");
    let expected = [
        "gro_flush_timeout 50000",
        "napi_defer_hard_irqs 2",
        "queues/rx-0/rps_cpus 0",
        "queues/rx-0/rps_flow_cnt 0",
        "queues/rx-1/rps_cpus 0",
        "queues/rx-1/rps_flow_cnt 0",
        "queues/tx-0/xps_cpus 1",
        "queues/tx-1/xps_cpus 2",
    ];
    assert_eq!(settings(), expected);
    assert_eq!(tune(&format!("apply {broker}")), (0, "Nothing to change.\n".to_owned()));
    assert_eq!(tune(&format!("check {broker}")).0, 0);

    assert_eq!(tune("undo").0, 0);
    assert_eq!(settings(), before);
    assert_eq!(fs::read_dir("/run/bobbin-tune").unwrap().count(), 0);
}

/// For this thread and its children. The kernel removes them, with their links and mounts, when those have ended.
fn enter_namespaces() {
    unshare(CloneFlags::CLONE_NEWNET | CloneFlags::CLONE_NEWNS).expect("this test needs root, to make namespaces");
    run("mount -n --make-rprivate /");
    run("mount -n -t tmpfs tmpfs /run");
    run("mount -n -t sysfs sysfs /sys");
    run("mount -n --bind /sys/devices/virtual/net /sys/devices/virtual/net");
    // With `bind`, this changes the one mount and not the file system.
    run("mount -n -o remount,bind,ro /sys");
    run("mount -n -o remount,bind,ro /proc");
}

fn run(line: &str) {
    let (program, arguments) = line.split_once(' ').unwrap();
    let output = Command::new(program).args(arguments.split(' ')).output();
    let output = output.unwrap_or_else(|error| panic!("this test needs `{line}`: {error}"));
    assert!(output.status.success(), "this test needs `{line}`: {}", String::from_utf8_lossy(&output.stderr));
}

fn tune(arguments: &str) -> (i32, String) {
    let mut command = Command::new(bobbin_binary());
    command.env_clear().arg("tune").args(arguments.split(' ')).args(["--only", "nic", "--interface", NIC]);
    let output = command.output().unwrap();
    (output.status.code().unwrap(), String::from_utf8([output.stdout, output.stderr].concat()).unwrap())
}

/// As `<file> <value>`, without the zeros that pad a mask to the machine's number of CPUs.
fn settings() -> Vec<String> {
    let mut files = vec!["gro_flush_timeout".to_owned(), "napi_defer_hard_irqs".to_owned()];
    for queue in fs::read_dir(format!("/sys/class/net/{NIC}/queues")).unwrap() {
        let queue = queue.unwrap().file_name().into_string().unwrap();
        let names: &[&str] = if queue.starts_with("rx") { &["rps_cpus", "rps_flow_cnt"] } else { &["xps_cpus"] };
        files.extend(names.iter().map(|name| format!("queues/{queue}/{name}")));
    }
    files.sort();
    let spell = |file: String| {
        let text = fs::read_to_string(format!("/sys/class/net/{NIC}/{file}")).unwrap();
        format!("{file} {:0>1}", text.trim().trim_start_matches(['0', ',']))
    };
    files.into_iter().map(spell).collect()
}
