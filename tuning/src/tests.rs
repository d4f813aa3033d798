//! Apply and undo against a driver that behaves as real ones do when its queues change, which a plain tree does not.

use std::cell::{Cell, RefCell};
use std::collections::BTreeMap;
use std::{fs, io};

use nix::errno::Errno;
use tempfile::TempDir;

use crate::host::{Block, Files, Parameters};
use crate::{Goal, Host, Line, Profile, Scope, Status, Tree, apply, survey, undo};

const BUCKETS: usize = 16;
const NIC: &str = "sys/class/net/eth0";
const DISK: &str = "sys/block/sda/queue";

/// Four CPUs and one NIC, which makes its queues anew, under other interrupt numbers, at each change of its channels.
struct Driver {
    dir: TempDir,
    tree: Tree,
    next_interrupt: Cell<usize>,
    fixed_table: RefCell<Option<Vec<u32>>>,
    is_stuck: Cell<bool>,
}

impl Driver {
    fn with_queues(queues: u32) -> Driver {
        let dir = TempDir::new().unwrap();
        let tree = Tree::open(dir.path()).unwrap();
        let driver = Driver { dir, tree, next_interrupt: 50.into(), fixed_table: None.into(), is_stuck: false.into() };
        driver.put("sys/devices/system/cpu/online", "0-3");
        driver.put(&format!("{NIC}/flags"), "0x1003");
        driver.put("ethtool/eth0/channels", &format!("max-combined 8\ncombined {queues}"));
        driver.make_queues();
        driver
    }

    fn put(&self, path: &str, text: &str) {
        let path = self.dir.path().join(path);
        fs::create_dir_all(path.parent().unwrap()).unwrap();
        fs::write(path, text).unwrap();
    }

    fn get(&self, path: &str) -> String {
        self.files().read(path).unwrap()
    }

    fn start_scheduler(&self, name: &str) {
        fs::remove_dir_all(self.dir.path().join(DISK).join("iosched")).ok();
        self.put(&format!("{DISK}/nr_requests"), if name == "none" { "32" } else { "64" });
        if name != "none" {
            self.put(&format!("{DISK}/iosched/read_expire"), "500");
        }
    }

    /// As Intel's drivers do.
    fn coalesce(&self, changes: &Parameters) -> io::Result<()> {
        let now = self.tree.parameters("eth0", Block::Coalescing)?;
        let next = |name: &str| *changes.get(name).unwrap_or(&now[name]);
        if next("adaptive-rx") == 1 && next("rx-usecs") != now["rx-usecs"] {
            return Err(Errno::EINVAL.into());
        }
        self.tree.set_parameters("eth0", Block::Coalescing, changes)
    }

    fn queues(&self) -> u32 {
        self.tree.parameters("eth0", Block::Channels).unwrap()["combined"]
    }

    fn make_queues(&self) {
        for folder in [&format!("{NIC}/queues"), &format!("{NIC}/device"), "proc/irq"] {
            fs::remove_dir_all(self.dir.path().join(folder)).ok();
        }
        for queue in 0..self.queues() {
            let number = self.next_interrupt.replace(self.next_interrupt.get() + 1);
            self.put(&format!("{NIC}/device/msi_irqs/{number}"), "msix");
            self.put(&format!("proc/irq/{number}/eth0-TxRx-{queue}/.keep"), "");
            self.put(&format!("proc/irq/{number}/smp_affinity_list"), "0-3");
            self.put(&format!("{NIC}/queues/tx-{queue}/xps_cpus"), "0");
        }
    }

    /// What an operator had done before the tuner came.
    fn set_by_hand(&self, queue: usize) {
        let interrupt = crate::interrupts::of_device(self.files(), &format!("{NIC}/device")).remove(queue);
        self.put(&interrupt.affinity_path(), "2-3");
        self.put(&format!("{NIC}/queues/tx-{queue}/xps_cpus"), "a");
        self.set_rss_table("eth0", &[queue as u32; BUCKETS]).unwrap();
    }

    fn state(&self) -> BTreeMap<String, Option<String>> {
        let lines = survey(self, &Goal::default(), &only(&["nic.rss", "nic.xps", "irq.nic"])).unwrap().into_iter();
        lines
            .map(|Line { setting, finding }| (format!("{} {}", setting.name, finding.subject), finding.present))
            .collect()
    }
}

impl Host for Driver {
    fn files(&self) -> &Files {
        self.tree.files()
    }

    fn write(&self, path: &str, value: &str) -> io::Result<()> {
        if path == format!("{DISK}/nr_requests") && self.get(&format!("{DISK}/scheduler")).contains("[none]") {
            return Err(Errno::EINVAL.into());
        }
        self.tree.write(path, value)?;
        if path == format!("{DISK}/scheduler") {
            self.start_scheduler(value);
        }
        Ok(())
    }

    fn parameters(&self, nic: &str, block: Block) -> io::Result<Parameters> {
        self.tree.parameters(nic, block)
    }

    fn set_parameters(&self, nic: &str, block: Block, changes: &Parameters) -> io::Result<()> {
        if block == Block::Coalescing {
            return self.coalesce(changes);
        }
        let names_a_lost_queue = self.fixed_table.borrow().iter().flatten().any(|queue| *queue >= changes["combined"]);
        if self.is_stuck.get() || names_a_lost_queue {
            return Err(Errno::EINVAL.into());
        }
        self.tree.set_parameters(nic, block, changes).map(|()| self.make_queues())
    }

    fn rss_table(&self, _: &str) -> io::Result<Vec<u32>> {
        Ok(self.fixed_table.borrow().clone().unwrap_or_else(|| (0..self.queues()).cycle().take(BUCKETS).collect()))
    }

    fn set_rss_table(&self, _: &str, table: &[u32]) -> io::Result<()> {
        if table.iter().any(|queue| *queue >= self.queues()) {
            return Err(Errno::EINVAL.into());
        }
        self.fixed_table.replace(Some(table.to_vec()).filter(|table| !table.is_empty()));
        Ok(())
    }

    fn irqbalance_runs(&self) -> bool {
        self.tree.irqbalance_runs()
    }

    fn set_irqbalance(&self, runs: bool) -> io::Result<()> {
        self.tree.set_irqbalance(runs)
    }

    fn try_io_uring(&self) -> io::Result<()> {
        self.tree.try_io_uring()
    }

    fn identity(&self) -> io::Result<String> {
        self.tree.identity()
    }

    fn is_live(&self) -> bool {
        false
    }
}

fn only(names: &[&str]) -> Scope {
    Scope { only: names.iter().map(|name| (*name).to_owned()).collect(), interfaces: Vec::new() }
}

fn count(lines: Result<Vec<Line>, crate::Error>, status: Status) -> usize {
    lines.unwrap().iter().filter(|line| line.finding.status == status).count()
}

#[test]
fn one_apply_is_enough_and_undo_is_exact_whether_queues_are_added_or_removed() {
    for (queues, by_hand) in [(2, 1), (8, 1), (8, 7)] {
        let (driver, goal, all) = (Driver::with_queues(queues), Goal::default(), Scope::default());
        driver.set_by_hand(by_hand);
        let before = driver.state();
        assert_eq!(count(apply(&driver, &goal, &all), Status::Refused), 0);
        assert_eq!((driver.queues(), count(survey(&driver, &goal, &all), Status::Change)), (4, 0));
        assert_eq!(driver.state()["irq.nic eth0-TxRx-3"].as_deref(), Some("3"));
        assert_eq!(count(undo(&driver, &all), Status::Refused), 0);
        assert_eq!((driver.queues(), driver.state()), (queues, before));
    }
}

#[test]
fn undoing_the_queues_alone_brings_back_what_their_change_reset() {
    let driver = Driver::with_queues(2);
    driver.set_by_hand(1);
    let before = driver.state();
    apply(&driver, &Goal::default(), &only(&["nic.queues"])).unwrap();
    undo(&driver, &only(&["nic.queues"])).unwrap();
    assert_eq!(driver.state(), before);
}

#[test]
fn the_values_of_removed_queues_outlast_a_partial_undo_and_a_refused_one() {
    let (driver, all) = (Driver::with_queues(8), Scope::default());
    driver.set_by_hand(7);
    let before = driver.state();
    apply(&driver, &Goal::default(), &all).unwrap();
    undo(&driver, &only(&["nic.xps", "irq"])).unwrap();
    driver.is_stuck.set(true);
    assert!(count(undo(&driver, &all), Status::Refused) > 0);
    driver.is_stuck.set(false);
    assert_eq!(count(undo(&driver, &all), Status::Refused), 0);
    assert_eq!(driver.state(), before);
}

#[test]
fn when_the_queues_are_refused_the_rest_suits_those_that_there_are() {
    let driver = Driver::with_queues(2);
    driver.is_stuck.set(true);
    assert_eq!(count(apply(&driver, &Goal::default(), &Scope::default()), Status::Refused), 1);
    assert_eq!(driver.state()["nic.xps eth0 tx 1"].as_deref(), Some("1,3"));
}

#[test]
fn the_saved_values_take_one_run_at_a_time() {
    let driver = Driver::with_queues(2);
    let _other = crate::saved::Saved::open(&driver).unwrap();
    assert!(matches!(apply(&driver, &Goal::default(), &Scope::default()), Err(crate::Error::Busy)));
    assert_eq!(driver.queues(), 2);
}

#[test]
fn undo_brings_back_adaptive_coalescing_with_its_wait() {
    let (driver, scope) = (Driver::with_queues(4), only(&["nic.coalescing"]));
    driver.put("ethtool/eth0/coalescing", "adaptive-rx 1\nrx-usecs 50");
    apply(&driver, &Goal { profile: Profile::Latency, ..Goal::default() }, &scope).unwrap();
    assert_eq!(driver.get("ethtool/eth0/coalescing"), "adaptive-rx 0\nrx-usecs 8");
    assert_eq!(count(undo(&driver, &scope), Status::Refused), 0);
    assert_eq!(driver.get("ethtool/eth0/coalescing"), "adaptive-rx 1\nrx-usecs 50");
}

#[test]
fn undo_brings_back_what_a_change_of_scheduler_reset() {
    // The default, the same as without a scheduler, and neither.
    for requests in ["64", "32", "1024"] {
        let (driver, scope) = (Driver::with_queues(4), only(&["disk"]));
        driver.put("sys/block/sda/device/model", "disk");
        let files = [("scheduler", "[mq-deadline] none"), ("nr_requests", requests), ("iosched/read_expire", "100")];
        files.iter().for_each(|(file, text)| driver.put(&format!("{DISK}/{file}"), text));
        assert_eq!(count(apply(&driver, &Goal::default(), &scope), Status::Changed), 1);
        assert_eq!(count(undo(&driver, &scope), Status::Refused), 0);
        assert_eq!(files.map(|(file, _)| driver.get(&format!("{DISK}/{file}"))), files.map(|(_, text)| text));
    }
}

#[test]
fn a_zoned_disk_and_an_idle_state_that_is_off_by_default_are_left_alone() {
    for (zoned, default_status, changes) in [("none", "enabled", 2), ("host-managed", "disabled", 0)] {
        let driver = Driver::with_queues(4);
        driver.put("sys/block/sda/device/model", "disk");
        driver.put(&format!("{DISK}/scheduler"), "[mq-deadline] none");
        driver.put(&format!("{DISK}/zoned"), zoned);
        for (file, text) in [("latency", "133"), ("disable", "1"), ("default_status", default_status)] {
            driver.put(&format!("sys/devices/system/cpu/cpu0/cpuidle/state2/{file}"), text);
        }
        assert_eq!(count(survey(&driver, &Goal::default(), &only(&["disk", "cpu.idle"])), Status::Change), changes);
    }
}

#[test]
fn a_count_of_queues_that_is_nonsense_is_cut_short() {
    let queues = crate::nic::Queues::of(&Parameters::from([("rx".to_owned(), u32::MAX), ("combined".to_owned(), 4)]));
    assert_eq!((queues.receive, queues.send), (65_535, 4));
}

#[test]
fn isolated_cpus_get_no_interrupts_unless_shards_are_put_there() {
    let cases = [("1-2", None, "3"), ("1-2", Some(vec![1, 2]), "2"), ("", None, "1"), ("0-3", None, "1")];
    for (isolated, shard_cpus, expected) in cases {
        let driver = Driver::with_queues(2);
        driver.put("sys/devices/system/cpu/isolated", isolated);
        apply(&driver, &Goal { shard_cpus, ..Goal::default() }, &only(&["irq.nic"])).unwrap();
        assert_eq!(driver.state()["irq.nic eth0-TxRx-1"].as_deref(), Some(expected));
    }
}
