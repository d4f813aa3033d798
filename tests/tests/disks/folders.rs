//! Two data folders, of which the second fails.

use std::fs;
use std::path::{Path, PathBuf};

use bobbin_protocol::ErrorCode;
use bobbin_protocol::messages::describe_topic_partitions_request::TopicRequest;
use bobbin_protocol::messages::metadata_request::MetadataRequestTopic;
use bobbin_protocol::messages::{DescribeTopicPartitionsRequest, MetadataRequest};
use bobbin_tests::records::{batch_of, consume_all, fetch, produce, produce_batch};
use bobbin_tests::{Node, TestTopic, wait_for};

use crate::small_disk::SmallDisk;
use crate::{ADMIN, by_shard};

const PARTITIONS: i32 = 8;

/// A topic with one record in each partition.
struct Setup {
    node: Node,
    topic: TestTopic,
    a: PathBuf,
    b: PathBuf,
    in_b: Vec<i32>,
}

impl Setup {
    fn new() -> Setup {
        Setup::with(|a| a.with_file_name("b"))
    }

    fn with(second: impl FnOnce(&Path) -> PathBuf) -> Setup {
        let mut node = Node::builder().overrides(&[ADMIN]).prepare();
        let (a, b) = (node.data_dir().to_owned(), second(node.data_dir()));
        node.restart(&[("log.dirs", &format!("{},{}", a.display(), b.display()))]);
        let topic = node.create_topic(PARTITIONS, &[]);
        (0..PARTITIONS).for_each(|index| assert_eq!(produce(&mut node.connect(), &topic, index, &["first"]), 0));
        let in_b = (0..PARTITIONS).filter(|index| b.join(format!("{}-{index}", topic.name)).exists()).collect();
        Setup { node, topic, a, b, in_b }
    }

    /// Those partitions that both requests show without a leader.
    fn offline(&self) -> Vec<i32> {
        let name = self.topic.name.clone();
        let asked = MetadataRequestTopic { name: Some(name.clone()), ..Default::default() };
        let metadata = MetadataRequest { topics: Some(vec![asked]), ..Default::default() };
        let describe = DescribeTopicPartitionsRequest { topics: vec![TopicRequest { name }], ..Default::default() };
        let mut connection = self.node.connect();
        let shown = connection.call(&metadata, 12).unwrap().topics.remove(0).partitions;
        let described = connection.call(&describe, 0).unwrap().topics.remove(0).partitions;
        let offline = shown.iter().zip(&described).filter(|(shown, described)| {
            shown.error_code == ErrorCode::LEADER_NOT_AVAILABLE
                && (shown.leader_id, described.leader_id) == (-1, -1)
                && (&shown.offline_replicas, &described.offline_replicas)
                    == (&shown.replica_nodes, &shown.replica_nodes)
        });
        offline.map(|(shown, _)| shown.partition_index).collect()
    }

    #[track_caller]
    fn assert_offline(&self, offline: &[i32]) {
        assert_eq!(self.offline(), offline);
        let mut connection = self.node.connect();
        for index in 0..PARTITIONS {
            if offline.contains(&index) {
                let answer = produce_batch(&mut connection, &self.topic, index, batch_of(&["refused"]));
                assert_eq!(answer.error_code, ErrorCode::KAFKA_STORAGE_ERROR);
            } else {
                assert_eq!(consume_all(&mut connection, &self.topic, index)[0].value.as_deref(), Some(&b"first"[..]));
            }
        }
    }

    fn assert_takes(&self, topic: &TestTopic) {
        (0..4).for_each(|index| assert_eq!(produce(&mut self.node.connect(), topic, index, &["new"]), 0));
    }

    fn unmount_b(&self) {
        fs::rename(&self.b, self.b.with_extension("away")).unwrap();
        fs::create_dir(&self.b).unwrap();
    }

    fn mount_b(&self) {
        fs::remove_dir_all(&self.b).unwrap();
        fs::rename(self.b.with_extension("away"), &self.b).unwrap();
    }
}

#[test]
fn unmounted_folder_is_offline_and_untouched_until_it_returns() {
    let mut setup = Setup::new();
    assert_eq!(setup.in_b.len(), 4, "partitions are spread evenly");
    setup.node.kill();
    setup.unmount_b();
    setup.node.restart(&[]);
    setup.assert_offline(&setup.in_b);
    assert_eq!(by_shard(&setup.node, "offline_log_dirs"), [1, 1]);
    setup.node.await_log("bobbin.folders");
    let [used, empty] = [0, 1].map(|_| setup.node.create_topic(4, &[]));
    setup.assert_takes(&used);

    setup.node.kill();
    setup.node.restart(&[]);
    setup.assert_takes(&empty);
    assert_eq!(fs::read_dir(&setup.b).unwrap().count(), 0);

    setup.node.terminate();
    setup.mount_b();
    setup.node.restart(&[]);
    setup.assert_offline(&[]);
}

#[test]
fn unlisted_folder_is_offline_until_given_up_and_then_its_copies_are_damage() {
    let mut setup = Setup::new();
    let both = setup.node.data_dir().display().to_string();
    setup.node.terminate();
    setup.node.restart(&[("log.dirs", setup.a.to_str().unwrap())]);
    setup.assert_offline(&setup.in_b);

    setup.node.terminate();
    let roster = fs::read_to_string(setup.a.join("bobbin.folders")).unwrap();
    let kept: Vec<_> = roster.lines().filter(|line| !line.ends_with("/b\"")).collect();
    fs::write(setup.a.join("bobbin.folders"), kept.join("\n")).unwrap();
    setup.node.restart(&[]);
    assert_eq!(produce(&mut setup.node.connect(), &setup.topic, setup.in_b[0], &["second life"]), 0);

    setup.node.terminate();
    setup.node.restart(&[("log.dirs", &both)]);
    setup.assert_offline(&setup.in_b[..1]);
    setup.node.await_log("another copy");
}

#[test]
fn unreadable_folder_does_not_stop_the_start() {
    let mut setup = Setup::new();
    setup.node.kill();
    fs::remove_dir_all(&setup.b).unwrap();
    fs::write(&setup.b, "not a folder").unwrap();
    setup.node.restart(&[]);
    setup.assert_offline(&setup.in_b);
}

#[test]
#[ignore = "needs root, to mount a file system"]
fn read_only_folder_does_not_stop_the_start() {
    let disk = SmallDisk::mount();
    let mut setup = Setup::with(|_| disk.data_dir().into());
    setup.node.terminate();
    disk.make_read_only();
    setup.node.restart(&[]);
    setup.assert_offline(&setup.in_b);
    setup.assert_takes(&setup.node.create_topic(4, &[]));
}

#[test]
fn folder_that_fails_while_running_takes_only_its_partitions() {
    let setup = Setup::new();
    fs::rename(&setup.b, setup.b.with_extension("away")).unwrap();
    setup.assert_takes(&setup.node.create_topic(4, &[]));
    wait_for("the folder's partitions to show as offline", || (setup.offline() == setup.in_b).then_some(()));
    setup.assert_offline(&setup.in_b);
}

#[test]
fn damaged_partition_shows_as_offline() {
    let mut setup = Setup::new();
    let index = setup.in_b[0];
    setup.node.terminate();
    let segment = setup.b.join(format!("{}-{index}/{:020}.log", setup.topic.name, 0));
    setup.node.restart(&[]);
    let mut bytes = fs::read(&segment).unwrap();
    bytes[65] ^= 1;
    fs::write(&segment, bytes).unwrap();
    assert_eq!(fetch(&mut setup.node.connect(), &setup.topic, index, 0).error_code, ErrorCode::KAFKA_STORAGE_ERROR);
    wait_for("the partition to show as offline", || (setup.offline() == [index]).then_some(()));
    setup.assert_offline(&[index]);
}
