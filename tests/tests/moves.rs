//! Partitions move between the data folders of a real process, under load and across `kill -9`.

use std::path::Path;
use std::sync::atomic::{AtomicUsize, Ordering};
use std::thread;

use bobbin_client::Connection;
use bobbin_protocol::ErrorCode;
use bobbin_tests::log_dirs::{ask_move, settled_dir};
use bobbin_tests::records::{PRODUCE_VERSION, batch_of, consume_all, produce_request};
use bobbin_tests::{Node, TestTopic, wait_for};

const KILLS: usize = 4;
const MOVES_BETWEEN_KILLS: usize = 3;
/// For each move, so that the amount of data does not depend on the machine.
const RECORDS_PER_MOVE: usize = 60;

fn node_with_two_dirs() -> (Node, [String; 2]) {
    let mut node = Node::builder().prepare();
    let dirs = ["one", "two"].map(|name| node.data_dir().join(name).to_str().unwrap().to_owned());
    node.restart(&[("log.dirs", &dirs.join(","))]);
    (node, dirs)
}

fn value(offset: usize) -> Vec<u8> {
    format!("{offset:07};").repeat(1000).into_bytes()
}

/// Until the broker dies, which is the only excuse for a failure. It keeps below `allowed`.
fn keep_producing(mut connection: Connection, topic: &TestTopic, acknowledged: &AtomicUsize, allowed: &AtomicUsize) {
    loop {
        let offset = acknowledged.load(Ordering::Relaxed);
        wait_for("the next move", || (offset < allowed.load(Ordering::Relaxed)).then_some(()));
        let request = produce_request(topic, 0, batch_of(&[value(offset)]));
        let Ok(response) = connection.call(&request, PRODUCE_VERSION) else { return };
        let answer = &response.responses[0].partition_responses[0];
        assert_eq!((answer.error_code, answer.base_offset), (ErrorCode::NONE, offset as i64));
        acknowledged.store(offset + 1, Ordering::Relaxed);
    }
}

#[test]
fn a_busy_partition_moves_without_an_error_and_loses_nothing_to_a_kill() {
    let (mut node, dirs) = node_with_two_dirs();
    let topic = node.create_topic(1, &[("segment.bytes", "1048576")]);
    let (acknowledged, allowed) = (AtomicUsize::new(0), AtomicUsize::new(0));
    let mut targets = dirs.iter().cycle();
    for round in 0..KILLS {
        let (mut admin, producer) = (node.connect(), node.connect());
        let mut begin_move = |admin: &mut Connection| {
            let (target, before) = (targets.next().unwrap(), acknowledged.load(Ordering::Relaxed));
            allowed.store(before + RECORDS_PER_MOVE, Ordering::Relaxed);
            wait_for("the producer", || (acknowledged.load(Ordering::Relaxed) > before).then_some(()));
            assert_eq!(ask_move(admin, &topic.name, 0, target), ErrorCode::NONE);
            target
        };
        let target = thread::scope(|scope| {
            scope.spawn(|| keep_producing(producer, &topic, &acknowledged, &allowed));
            for _ in 0..MOVES_BETWEEN_KILLS {
                let target = begin_move(&mut admin);
                assert_eq!(&*settled_dir(&mut admin, &topic.name, 0), target);
            }
            let target = begin_move(&mut admin);
            node.kill();
            allowed.store(usize::MAX, Ordering::Relaxed);
            target
        });
        node.restart(&[("num.shards", &(1 + round % 3).to_string())]);
        assert_eq!(&*settled_dir(&mut node.connect(), &topic.name, 0), target);
        let holding = dirs.iter().filter(|dir| Path::new(dir).join(format!("{}-0", topic.name)).exists());
        assert_eq!(holding.collect::<Vec<_>>(), [target]);

        let records = consume_all(&mut node.connect(), &topic, 0);
        let unanswered = records.len().checked_sub(acknowledged.swap(records.len(), Ordering::Relaxed));
        assert!(matches!(unanswered, Some(0 | 1)), "{unanswered:?}");
        assert!(records.into_iter().enumerate().all(|(offset, record)| record.value == Some(value(offset))));
        allowed.store(0, Ordering::Relaxed);
    }
}

#[test]
fn empty_partitions_stay_where_they_were_put() {
    let (mut node, [_, dir]) = node_with_two_dirs();
    let topic = node.create_topic(4, &[]);
    (0..4).for_each(|index| assert_eq!(ask_move(&mut node.connect(), &topic.name, index, &dir), ErrorCode::NONE));
    node.terminate();
    node.restart(&[]);
    (0..4).for_each(|index| assert_eq!(*settled_dir(&mut node.connect(), &topic.name, index), dir));
}
