//! Asks the kernel, through `/proc`, whether a broker really runs pinned and with direct I/O.

use std::collections::{BTreeMap, BTreeSet};
use std::fs::{self, OpenOptions};
use std::os::unix::fs::OpenOptionsExt;
use std::path::{Path, PathBuf};
use std::thread::available_parallelism;

use bobbin_tests::records::{consume_all, produce};
use bobbin_tests::{Node, wait_for};
use nix::libc::O_DIRECT;

#[test]
fn two_shards_are_pinned_to_two_cpus() {
    if available_parallelism().is_ok_and(|cpus| cpus.get() < 2) {
        return eprintln!("skipped: this needs two CPUs");
    }
    let node = Node::start(&[("num.shards", "2")]);

    let allowed = allowed_cpus_by_thread(node.pid());
    let only_cpu = |thread: &str| -> usize {
        let list = allowed.get(thread).unwrap_or_else(|| panic!("no thread is named {thread}: {allowed:?}"));
        list.parse().unwrap_or_else(|_| panic!("{thread} may run on CPUs {list}"))
    };
    assert_ne!(only_cpu("shard-0"), only_cpu("shard-1"));
}

#[test]
fn segments_are_written_and_read_with_direct_io() {
    let mut node = Node::start(&[]);
    if !takes_direct_io(node.data_dir()) {
        return eprintln!("skipped: the file system of {:?} has no direct I/O", node.data_dir());
    }
    let topic = node.create_topic(1, &[]);
    let mut connection = node.connect();

    // Segments are written late, so go on producing until one is.
    let mut produced = 0;
    let written = wait_for("a segment to be written", || {
        produce(&mut connection, &topic, 0, &[vec![b'x'; 256 << 10]]);
        produced += 1;
        Some(open_segments(node.pid(), &topic.name)).filter(|segments| !segments.is_empty())
    });
    assert_all_direct(&written);

    node.terminate();
    node.restart(&[]);
    assert_eq!(consume_all(&mut node.connect(), &topic, 0).len(), produced);
    assert_all_direct(&open_segments(node.pid(), &topic.name));
}

#[track_caller]
fn assert_all_direct(segments: &BTreeSet<(PathBuf, i32)>) {
    assert!(!segments.is_empty(), "no segment is open");
    for (path, flags) in segments {
        assert_ne!(flags & O_DIRECT, 0, "{path:?} is open with flags {flags:o}");
    }
}

fn takes_direct_io(dir: &Path) -> bool {
    let probe = dir.with_file_name("probe");
    OpenOptions::new().write(true).create_new(true).custom_flags(O_DIRECT).open(probe).is_ok()
}

/// A thread inherits its creator's name, as glommio's idle pool thread does. The oldest, listed first, is the namesake.
fn allowed_cpus_by_thread(pid: u32) -> BTreeMap<String, String> {
    let statuses = entries(pid, "task").filter_map(|task| fs::read_to_string(task.join("status")).ok());
    let mut allowed = BTreeMap::new();
    for status in statuses {
        allowed.entry(field(&status, "Name")).or_insert_with(|| field(&status, "Cpus_allowed_list"));
    }
    allowed
}

/// The path and the flags of each descriptor that is open on one of the topic's segments.
fn open_segments(pid: u32, topic: &str) -> BTreeSet<(PathBuf, i32)> {
    let segment = |descriptor: PathBuf| {
        let path = fs::read_link(&descriptor).ok()?;
        if path.extension()? != "log" || !path.parent()?.ends_with(format!("{topic}-0")) {
            return None;
        }
        let info = fs::read_to_string(format!("/proc/{pid}/fdinfo/{}", descriptor.file_name()?.display())).ok()?;
        let flags = i32::from_str_radix(&field(&info, "flags"), 8).expect("flags in octal");
        // The descriptor may have been closed and given out again in between.
        (fs::read_link(&descriptor).ok()? == path).then_some((path, flags))
    };
    entries(pid, "fd").filter_map(segment).collect()
}

fn entries(pid: u32, folder: &str) -> impl Iterator<Item = PathBuf> {
    let listing = fs::read_dir(format!("/proc/{pid}/{folder}")).expect("the broker's folder in /proc");
    listing.flatten().map(|entry| entry.path())
}

fn field(text: &str, name: &str) -> String {
    let value = text.lines().find_map(|line| line.strip_prefix(name)?.strip_prefix(':'));
    value.unwrap_or_else(|| panic!("no {name} in {text:?}")).trim().to_owned()
}
