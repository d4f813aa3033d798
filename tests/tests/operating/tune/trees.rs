//! Two made-up hosts, laid out as the kernel lays out real ones, and the only way in which these tests run the tuner.

use std::collections::BTreeMap;
use std::fs;
use std::os::unix::fs::symlink;
use std::path::{Path, PathBuf};
use std::process::Command;

use bobbin_tests::bobbin_binary;
use serde_json::Value;
use tempfile::TempDir;

const CPUS: &str = "sys/devices/system/cpu";

/// As a distribution leaves them.
const COMMON_FILES: &[(&str, &str)] = &[
    ("proc/sys/net/core/rmem_max", "212992"),
    ("proc/sys/net/core/wmem_max", "212992"),
    ("proc/sys/net/core/somaxconn", "4096"),
    ("proc/sys/net/core/netdev_max_backlog", "1000"),
    ("proc/sys/net/core/rps_sock_flow_entries", "0"),
    ("proc/sys/net/core/busy_read", "0"),
    ("proc/sys/net/core/busy_poll", "0"),
    ("proc/sys/net/ipv4/tcp_rmem", "4096\t131072\t6291456"),
    ("proc/sys/net/ipv4/tcp_wmem", "4096\t16384\t4194304"),
    ("proc/sys/net/ipv4/tcp_max_syn_backlog", "512"),
    ("proc/sys/net/ipv4/tcp_slow_start_after_idle", "1"),
    ("proc/sys/vm/swappiness", "60"),
    ("proc/sys/fs/file-max", "9223372036854775807"),
    ("proc/sys/fs/nr_open", "1048576"),
    ("proc/sys/kernel/osrelease", "6.8.0-45-generic"),
    ("proc/sys/kernel/io_uring_disabled", "0"),
    ("proc/self/limits", "Max open files  1024  524288  files\nMax locked memory  8388608  8388608  bytes"),
    ("sys/kernel/mm/transparent_hugepage/enabled", "always [madvise] never"),
    ("sys/kernel/mm/transparent_hugepage/defrag", "always defer defer+madvise [madvise] never"),
    ("sys/class/net/lo/flags", "0x9"),
    ("sys/block/loop0/queue/scheduler", "none [mq-deadline]"),
];

pub struct Tree(TempDir);

pub struct Ran {
    pub code: i32,
    pub output: String,
    pub errors: String,
}

impl Tree {
    /// Two sockets of 12 cores with two threads each: CPUs 0-11,24-35 and 12-23,36-47. On the second socket, a NIC
    /// with 8 of its 32 queues in use. An NVMe drive whose interrupts the kernel has placed, one with a single
    /// interrupt, and a spinning disk.
    pub fn server() -> Tree {
        let tree = Tree::new("0-47", "hpet", "tsc hpet acpi_pm");
        for cpu in 0..48 {
            let core = format!("{},{}", cpu % 24, cpu % 24 + 24);
            tree.put(&format!("{CPUS}/cpu{cpu}/topology/thread_siblings_list"), &core);
            tree.put(&format!("{CPUS}/cpufreq/policy{cpu}/scaling_governor"), "powersave");
            tree.link(&format!("{CPUS}/cpu{cpu}/cpufreq"), &format!("../cpufreq/policy{cpu}"));
            for (state, (name, exit_us)) in [("C1", "2"), ("C6", "133")].into_iter().enumerate() {
                let files = [("name", name), ("latency", exit_us), ("disable", "0")];
                tree.put_all(&format!("{CPUS}/cpu{cpu}/cpuidle/state{state}"), &files);
            }
        }
        let queues = (0..32).map(|queue| (101 + queue, format!("ice-ens1f0-TxRx-{queue}"), "0-47"));
        let interrupts = queues.chain([(100, "ice-0000:b1:00.0:misc".to_owned(), "0-47")]);
        tree.nic("ens1f0", &tree.pci("0000:b1:00.0", "12-23,36-47", interrupts), 32, "0000,00000000");
        tree.put_all(
            "ethtool/ens1f0",
            &[
                ("channels", "max-rx 0\nmax-tx 0\nmax-combined 32\nrx 0\ntx 0\ncombined 8"),
                ("rings", "max-rx 8160\nmax-tx 8160\nrx 512\ntx 256"),
                ("coalescing", "adaptive-rx 1\nrx-usecs 50"),
                ("rss", &["0 1 2 3 4 5 6 7"; 16].join(" ")),
            ],
        );
        tree.nic("ens1f1", &tree.pci("0000:b1:00.1", "12-23,36-47", []), 1, "0000,00000000");
        tree.put("sys/class/net/ens1f1/flags", "0x1002");
        tree.nvme(0, 200, &["0-11,24-35", "12-23,36-47"]);
        tree.nvme(1, 210, &["0-47"]);
        tree.disk("sda", "1", "[bfq] mq-deadline none");
        tree.put("services/irqbalance", "running");
        tree
    }

    /// Four CPUs with no say in their speed or sleep, a virtio NIC of one queue, and a virtio disk.
    pub fn cloud_vm() -> Tree {
        let tree = Tree::new("0-3", "kvm-clock", "kvm-clock tsc acpi_pm");
        let names = ["virtio1-config", "virtio1-input.0", "virtio1-output.0"];
        let pci = tree.pci("0000:00:03.0", "0-3", (30..).zip(names).map(|(number, it)| (number, it.to_owned(), "0-3")));
        tree.nic("ens3", &format!("{pci}/virtio1"), 1, "0");
        fs::remove_file(tree.path("sys/class/net/ens3/queues/tx-0/xps_cpus")).unwrap();
        tree.put_all(
            "ethtool/ens3",
            &[
                ("channels", "max-rx 0\nmax-tx 0\nmax-combined 1\nrx 0\ntx 0\ncombined 1"),
                ("rings", "max-rx 256\nmax-tx 256\nrx 256\ntx 256"),
                ("coalescing", "adaptive-rx 0\nrx-usecs 0"),
            ],
        );
        tree.disk("vda", "1", "none [mq-deadline]");
        tree
    }

    fn new(online: &str, clock: &str, clocks: &str) -> Tree {
        let tree = Tree(TempDir::new().unwrap());
        tree.put_all(".", COMMON_FILES);
        tree.put(&format!("{CPUS}/online"), online);
        let files = [("current_clocksource", clock), ("available_clocksource", clocks)];
        tree.put_all("sys/devices/system/clocksource/clocksource0", &files);
        tree
    }

    /// Returns the device's folder below `sys`.
    fn pci<'a>(&self, id: &str, local: &str, interrupts: impl IntoIterator<Item = (usize, String, &'a str)>) -> String {
        let device = format!("devices/pci0000:00/{id}");
        self.put(&format!("sys/{device}/local_cpulist"), local);
        for (number, name, cpus) in interrupts {
            self.put(&format!("sys/{device}/msi_irqs/{number}"), "msix");
            self.put(&format!("proc/irq/{number}/smp_affinity_list"), cpus);
            fs::create_dir(self.path(&format!("proc/irq/{number}/{name}"))).unwrap();
        }
        device
    }

    fn nic(&self, name: &str, device: &str, queues: usize, no_cpus: &str) {
        let folder = format!("sys/{device}/net/{name}");
        self.put_all(&folder, &[("flags", "0x1003"), ("napi_defer_hard_irqs", "0"), ("gro_flush_timeout", "0")]);
        for queue in 0..queues {
            self.put_all(&format!("{folder}/queues/rx-{queue}"), &[("rps_cpus", no_cpus), ("rps_flow_cnt", "0")]);
            self.put(&format!("{folder}/queues/tx-{queue}/xps_cpus"), no_cpus);
        }
        self.link(&format!("{folder}/device"), "../..");
        self.link(&format!("sys/class/net/{name}"), &format!("../../{device}/net/{name}"));
    }

    fn nvme(&self, drive: usize, first_interrupt: usize, queues: &[&str]) {
        let all = (0..).zip(["0-47"].iter().chain(queues));
        let interrupts = all.map(|(queue, cpus)| (first_interrupt + queue, format!("nvme{drive}q{queue}"), *cpus));
        let (device, disk) =
            (self.pci(&format!("0000:0{drive}:00.0"), "0-11,24-35", interrupts), format!("nvme{drive}n1"));
        self.disk(&disk, "0", "none [mq-deadline] kyber");
        self.link(&format!("sys/block/{disk}/device/device"), &format!("../../../{device}"));
        for (queue, cpus) in queues.iter().enumerate() {
            self.put(&format!("sys/block/{disk}/mq/{queue}/cpu_list"), cpus);
        }
    }

    fn disk(&self, name: &str, spins: &str, scheduler: &str) {
        let files = [("queue/rotational", spins), ("queue/scheduler", scheduler), ("device/model", "disk")];
        self.put_all(&format!("sys/block/{name}"), &files);
    }

    pub fn path(&self, path: &str) -> PathBuf {
        self.0.path().join(path)
    }

    pub fn put(&self, path: &str, text: &str) {
        fs::create_dir_all(self.path(path).parent().unwrap()).unwrap();
        fs::write(self.path(path), format!("{text}\n")).unwrap();
    }

    fn put_all(&self, folder: &str, files: &[(&str, &str)]) {
        files.iter().for_each(|(name, text)| self.put(&format!("{folder}/{name}"), text));
    }

    fn link(&self, path: &str, target: &str) {
        symlink(target, self.path(path)).unwrap();
    }

    pub fn get(&self, path: &str) -> String {
        fs::read_to_string(self.path(path)).unwrap().trim().to_owned()
    }

    /// Each file's text.
    pub fn snapshot(&self) -> BTreeMap<PathBuf, String> {
        let (mut files, mut folders) = (BTreeMap::new(), vec![self.path("")]);
        while let Some(folder) = folders.pop() {
            for entry in fs::read_dir(folder).unwrap().map(Result::unwrap) {
                match entry.file_type().unwrap() {
                    kind if kind.is_dir() => folders.push(entry.path()),
                    kind if kind.is_file() => {
                        drop(files.insert(entry.path(), fs::read_to_string(entry.path()).unwrap()))
                    }
                    _ => {}
                }
            }
        }
        files
    }

    pub fn tune(&self, arguments: &str) -> Ran {
        tune_under(self.0.path(), arguments)
    }

    /// The exit code, and each line as `status setting [of] present -> wanted`.
    pub fn lines(&self, arguments: &str) -> (i32, Vec<String>) {
        let ran = self.tune(&format!("{arguments} --json"));
        let entries: Vec<Value> = serde_json::from_str(&ran.output).unwrap_or_else(|_| panic!("{}", ran.errors));
        let spell = |entry: &Value| {
            let [status, setting, of, present, wanted, why] =
                ["status", "setting", "of", "present", "wanted", "why"].map(|key| entry[key].as_str().unwrap_or(""));
            assert_ne!(why, "");
            format!("{status} {setting} [{of}] {present} -> {wanted}")
        };
        (ran.code, entries.iter().map(spell).collect())
    }
}

/// With no `PATH` to speak of, so that no program could be found either.
pub fn tune_under(root: &Path, arguments: &str) -> Ran {
    let mut command = Command::new(bobbin_binary());
    command.env_clear().env("PATH", "/nonexistent").arg("tune").args(arguments.split(' ')).arg("--root").arg(root);
    let output = command.output().unwrap();
    let text = |bytes| String::from_utf8(bytes).unwrap();
    Ran { code: output.status.code().unwrap(), output: text(output.stdout), errors: text(output.stderr) }
}
