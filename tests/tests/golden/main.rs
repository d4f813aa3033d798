//! Data folders that earlier releases wrote, and that every later one must open whole.
//!
//! Each `tests/golden/<version>.tar.zst` was left by `kill -9`. The `.txt` beside it is what that broker served just
//! before. `scripts/write-golden` makes both, and the release's list of [`layouts`].

mod access;
mod archive;
mod layouts;
mod members;
mod survey;
mod transactions;
mod writer;

use std::fs;
use std::path::{Path, PathBuf};

use bobbin_protocol::ErrorCode;
use bobbin_protocol::batch::{BatchBuilder, Compression};
use bobbin_tests::records::{produce, produce_batch};
use bobbin_tests::{Node, TestTopic};
use bytes::Bytes;

const DIRS: [&str; 2] = ["a", "b"];
const GROUP: &str = "readers";
const TIMESTAMP: i64 = 1_700_000_000_000;

/// ACLs are on, and nothing may expire, whatever the date. The stored `log.retention.ms` sees to records.
const TIMELESS: [(&str, &str); 7] = [
    ("authorizer.class.name", "org.apache.kafka.metadata.authorizer.StandardAuthorizer"),
    ("super.users", "User:ANONYMOUS"),
    ("offsets.retention.minutes", "2147483647"),
    ("offsets.topic.num.partitions", "1"),
    ("log.cleaner.enable", "false"),
    ("transaction.state.log.num.partitions", "1"),
    ("transaction.partition.verification.enable", "false"),
];

/// The idempotent producer's batches: a checkpoint has all but the last, which the journal has. Replaying that one
/// counts as a write, so the producer has not expired.
const PRODUCER_ID: i64 = 0;
const PRODUCER_BATCHES: i32 = 3;

fn golden_dir() -> PathBuf {
    Path::new(env!("CARGO_MANIFEST_DIR")).join("golden")
}

fn golden_files(extension: &str) -> Vec<PathBuf> {
    let paths = fs::read_dir(golden_dir()).unwrap().map(|entry| entry.unwrap().path());
    let found: Vec<_> = paths.filter(|path| path.extension().is_some_and(|it| it == extension)).collect();
    assert!(!found.is_empty());
    found
}

fn topic(name: &'static str) -> TestTopic {
    TestTopic { name: name.into(), id: Default::default() }
}

fn log_dirs(root: &Path) -> String {
    DIRS.map(|dir| root.join(dir).display().to_string()).join(",")
}

fn idempotent_batch(sequence: i32) -> Bytes {
    let mut builder = BatchBuilder::new(Compression::None);
    builder.producer(PRODUCER_ID, 0, sequence).push(TIMESTAMP, None, Some(b"once"), &[]).finish()
}

#[track_caller]
fn assert_verifies(node: &Node) {
    let (code, output) = node.run_log(&["verify"]);
    assert_eq!(code, 0, "{output}");
}

#[track_caller]
fn assert_serves(node: &Node, expected: &str) {
    let found = survey::survey(node);
    for (found, expected) in found.lines().zip(expected.lines()) {
        assert_eq!(found, expected);
    }
    assert_eq!(found.lines().count(), expected.lines().count());
}

fn open(archive: &Path, expected: &str) {
    let root = tempfile::tempdir_in(env!("CARGO_TARGET_TMPDIR")).unwrap();
    archive::unpack(archive, root.path());
    let dirs = log_dirs(root.path());
    let mut node = Node::builder().overrides(&TIMELESS).overrides(&[("log.dirs", &dirs)]).prepare();
    assert_verifies(&node);
    node.restart(&[("num.shards", "3")]);
    assert_serves(&node, expected);
    node.await_log("replayed the journal");
    transactions::check(&node);

    let mut connection = node.connect();
    for sequence in 0..PRODUCER_BATCHES {
        let repeat = produce_batch(&mut connection, &topic("idempotent"), 0, idempotent_batch(sequence));
        assert_eq!((repeat.error_code, repeat.base_offset), (ErrorCode::NONE, sequence.into()));
    }
    assert!(survey::new_producer_id(&mut connection) > PRODUCER_ID);
    assert_eq!(produce(&mut connection, &topic("idempotent"), 0, &["next"]), i64::from(PRODUCER_BATCHES));
    node.terminate();
    assert_verifies(&node);
}

#[test]
fn every_golden_folder_opens_whole() {
    for survey in golden_files("txt") {
        open(&survey.with_extension("tar.zst"), &fs::read_to_string(&survey).unwrap());
    }
}
