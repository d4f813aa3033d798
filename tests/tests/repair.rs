//! `bobbin log verify` and `bobbin log repair`, on the folders of a real process.

use std::fs;
use std::path::{Path, PathBuf};
use std::process::Command;

use bobbin_protocol::ErrorCode;
use bobbin_tests::records::{fetch, produce, records_in};
use bobbin_tests::{Node, TestTopic, bobbin_binary};

const VALUES: [&str; 3] = ["the first", "the second", "the third"];

fn node_with_records() -> (Node, TestTopic) {
    let node = Node::start(&[("num.shards", "1")]);
    let topic = node.create_topic(1, &[]);
    for value in VALUES {
        produce(&mut node.connect(), &topic, 0, &[value, value]);
    }
    (node, topic)
}

fn flip_at(path: &Path, text: &str) {
    let mut bytes = fs::read(path).unwrap();
    let at = bytes.windows(text.len()).position(|window| window == text.as_bytes()).unwrap();
    bytes[at] ^= 1;
    fs::write(path, bytes).unwrap();
}

#[track_caller]
fn expect(node: &Node, arguments: &[&str], code: i32, parts: &[&str]) -> String {
    let (found, output) = node.run_log(arguments);
    assert!(found == code && parts.iter().all(|part| output.contains(part)), "exit code {found}:\n{output}");
    output
}

fn offsets(node: &Node, topic: &TestTopic) -> Vec<i64> {
    records_in(&fetch(&mut node.connect(), topic, 0, 0)).iter().map(|record| record.offset).collect()
}

#[test]
fn damaged_batch_is_named_then_given_up_and_its_file_is_kept() {
    let (mut node, topic) = node_with_records();
    // This fills the first block. Of the last one, the checkpoint has a copy.
    produce(&mut node.connect(), &topic, 0, &[[0; 5000]]);
    expect(&node, &["repair", "--apply"], 2, &["running broker"]);
    node.terminate();
    expect(&node, &["verify"], 0, &["1 partitions, 4 batches"]);
    let segment = node.data_dir().join(format!("{}-0/00000000000000000000.log", topic.name));
    flip_at(&segment, VALUES[1]);
    let damaged = fs::read(&segment).unwrap();
    node.restart(&[]);
    assert_eq!(fetch(&mut node.connect(), &topic, 0, 2).error_code, ErrorCode::KAFKA_STORAGE_ERROR);
    node.terminate();
    node.await_log("bobbin log repair");

    let partition = format!("partition \"{}-0\"", topic.name);
    expect(&node, &["verify"], 1, &[&format!("damaged: {partition}: {segment:?} at byte 93")]);
    expect(&node, &["repair"], 1, &[&format!("would give up: {partition}: offsets 2 to 3\n")]);
    assert_eq!(fs::read(&segment).unwrap(), damaged);
    let output = expect(&node, &["repair", "--apply"], 0, &[&format!("giving up: {partition}: offsets 2 to 3\n")]);
    expect(&node, &["repair", "--apply"], 0, &["no damage found"]);

    node.restart(&[]);
    assert_eq!(offsets(&node, &topic), [0, 1, 4, 5, 6]);
    assert_eq!(produce(&mut node.connect(), &topic, 0, &["more"]), 7);
    let kept = output.lines().find_map(|line| line.strip_prefix(&format!("kept: {segment:?} as "))).unwrap();
    assert_eq!(fs::read(PathBuf::from(kept.trim_matches('"'))).unwrap(), damaged);
}

#[test]
fn node_that_cannot_start_for_its_control_file_gets_its_records_back() {
    let (mut node, topic) = node_with_records();
    node.kill();
    expect(&node, &["verify"], 0, &["3 batches"]);
    flip_at(&node.data_dir().join("journal.0.control"), "BBJC");
    assert!(node.refused_start(&[]).contains("bobbin log verify"));
    expect(&node, &["repair", "--apply"], 0, &["journal.0.control", "not exactly known"]);
    node.restart(&[]);
    assert_eq!(offsets(&node, &topic), [0, 1, 2, 3, 4, 5]);
}

#[test]
fn missing_checkpoint_is_made_again_under_the_name_that_the_metadata_gives() {
    let (mut node, topic) = node_with_records();
    node.terminate();
    let files = fs::read_dir(node.data_dir().join(format!("{}-0", topic.name))).unwrap().map(|it| it.unwrap().path());
    files.filter(|path| path.extension().unwrap() == "checkpoint").for_each(|path| fs::remove_file(path).unwrap());
    expect(&node, &["repair", "--apply"], 0, &["the file is missing", "which hold offsets 0 to 5"]);
    node.restart(&[]);
    assert_eq!(offsets(&node, &topic), [0, 1, 2, 3, 4, 5]);
}

#[test]
fn damaged_metadata_log_is_named_and_left_alone() {
    let (mut node, topic) = node_with_records();
    node.terminate();
    flip_at(&node.data_dir().join("metadata.log"), &topic.name);
    for arguments in [&["verify"][..], &["repair", "--apply"]] {
        expect(&node, arguments, 1, &["metadata.log\" at byte", "from a backup", "3 batches"]);
    }
}

#[test]
fn folders_may_be_named_and_one_that_is_not_ours_is_refused() {
    let (mut node, _) = node_with_records();
    node.terminate();
    let verify = |path: &Path| Command::new(bobbin_binary()).args(["log", "verify"]).arg(path).output().unwrap();
    assert_eq!(verify(node.data_dir()).status.code(), Some(0));
    for path in [node.data_dir().join("journal"), node.data_dir().join("nothing")] {
        assert_eq!(verify(&path).status.code(), Some(2));
    }
}
