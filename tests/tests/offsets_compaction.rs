//! The topic of committed offsets is compacted like any other. This takes a node with small segments.

use std::fs;

use bobbin_protocol::ErrorCode;
use bobbin_tests::groups::TestGroup;
use bobbin_tests::{Node, wait_for};

const SEGMENT_BYTES: u64 = 1 << 20;

fn stored_bytes(node: &Node) -> u64 {
    let files = fs::read_dir(node.data_dir().join("__consumer_offsets-0")).into_iter().flatten().flatten();
    files.filter_map(|file| file.metadata().ok()).map(|metadata| metadata.len()).sum()
}

#[test]
fn the_offsets_topic_stays_small_and_loads_after_a_kill() {
    let segment_bytes = SEGMENT_BYTES.to_string();
    let mut node =
        Node::start(&[("offsets.topic.num.partitions", "1"), ("offsets.topic.segment.bytes", &segment_bytes)]);
    let topic = node.create_topic(20, &[]);
    let (mut quiet, mut busy) = (TestGroup::new(node.address()), TestGroup::new(node.address()));
    assert_eq!(quiet.commit(&quiet.commit_request(&topic, &[(0, 7)]), 9), [ErrorCode::NONE]);
    // About 10 MiB in all.
    for offset in 1..=125 {
        let mut request = busy.commit_request(&topic, &(0..20).map(|index| (index, offset)).collect::<Vec<_>>());
        request.topics[0].partitions.iter_mut().for_each(|it| it.committed_metadata = Some("m".repeat(4000).into()));
        assert_eq!(busy.commit(&request, 9), [ErrorCode::NONE; 20]);
    }
    wait_for("the topic to shrink", || (1..2 * SEGMENT_BYTES).contains(&stored_bytes(&node)).then_some(()));

    node.kill();
    node.restart(&[]);
    assert_eq!(TestGroup::named(node.address(), quiet.id).offsets(), [(topic.name.clone(), 0, 7)]);
    let offsets = TestGroup::named(node.address(), busy.id).offsets();
    assert_eq!(offsets.iter().map(|(_, _, offset)| *offset).collect::<Vec<_>>(), [125; 20]);
}
