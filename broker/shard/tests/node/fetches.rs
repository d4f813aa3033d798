//! Ordering and waiting across shards.

use std::time::Duration;

use bobbin_cluster::TopicRef;
use bobbin_protocol::batch::{BatchBuilder, Compression};
use bobbin_protocol::{ErrorCode, Offset};
use bobbin_shard::controller;
use bobbin_shard::fetch::{self, Answer, Limits};
use bobbin_shard::sim::SimNode;
use bobbin_storage::sim::Sim;
use futures_util::future::{join, join_all};

use crate::client::{TOPIC, create_topic, limits, numbered, read_all, route, send, settings, want};

const LONG: Duration = Duration::from_secs(60);

/// Runs `test` on a node of three shards with one partition each, under several seeds.
fn on_three_shards(configs: &[(&'static str, &'static str)], test: impl AsyncFn(&Sim, &SimNode)) {
    for seed in 0..8 {
        let sim = Sim::new(seed);
        let node = SimNode::start(&sim, &sim.disk(), settings("fsync"), 3).unwrap();
        sim.block_on(create_topic(&node.shards[1], 3, configs));
        sim.block_on(test(&sim, &node));
    }
}

fn sizes(answers: Vec<Answer>) -> Vec<usize> {
    answers.into_iter().map(|answer| answer.unwrap().size_bytes()).collect()
}

#[test]
fn a_parked_fetch_wakes_for_a_record_on_any_shard() {
    on_three_shards(&[], async |sim, node| {
        let shard = &node.shards[0];
        for target in 0..3 {
            let wants: Vec<_> = (0..3).map(|index| want(shard, index, i64::from(index < target))).collect();
            let started = sim.now();
            let produce = async {
                shard.env.runtime.sleep(Duration::from_secs(1)).await;
                send(shard, target, numbered(1, 0, 10)).await.unwrap()
            };
            let (answers, _) = join(fetch::read(shard, &wants, limits(1, LONG)), produce).await;
            assert_eq!(sizes(answers).iter().position(|bytes| *bytes > 0), Some(target as usize));
            assert!(sim.now() - started < Duration::from_secs(2));
        }
    });
}

#[test]
fn min_bytes_counts_every_shard_and_the_wait_ends_on_time() {
    on_three_shards(&[], async |sim, node| {
        let shard = &node.shards[2];
        let wants: Vec<_> = (0..3).map(|index| want(shard, index, 0)).collect();
        let produce = async {
            for index in 0..3 {
                shard.env.runtime.sleep(Duration::from_secs(1)).await;
                send(shard, index, numbered(1, 0, 1000)).await.unwrap();
            }
        };
        let (answers, ()) = join(fetch::read(shard, &wants, limits(3000, LONG)), produce).await;
        assert!(sizes(answers).iter().all(|bytes| *bytes > 1000) && sim.now() < LONG);

        let started = sim.now();
        assert!(sizes(fetch::read(shard, &wants, limits(4000, LONG)).await).iter().all(|bytes| *bytes > 1000));
        assert!((LONG..LONG + Duration::from_secs(1)).contains(&(sim.now() - started)));
    });
}

#[test]
fn only_the_first_partition_with_records_exceeds_the_byte_limit() {
    on_three_shards(&[], async |_, node| {
        let shard = &node.shards[0];
        let batch = numbered(1, 0, 1000);
        for index in 1..3 {
            send(shard, index, batch.clone()).await.unwrap();
        }
        let wants: Vec<_> = (0..3).map(|index| want(shard, index, 0)).collect();
        for (max_bytes, last) in [(1, 0), (2 * batch.len() - 1, 0), (2 * batch.len(), batch.len())] {
            let answers = fetch::read(shard, &wants, Limits { max_bytes, ..limits(1, LONG) }).await;
            assert_eq!(sizes(answers), [0, batch.len(), last]);
        }
    });
}

#[test]
fn deleting_a_topic_ends_its_parked_fetches() {
    on_three_shards(&[], async |sim, node| {
        let shard = &node.shards[0];
        let wants = [want(shard, 1, 0)];
        let delete = controller::delete_topics(shard, vec![TopicRef::Name(TOPIC.into())]);
        let (mut answers, _) = join(fetch::read(shard, &wants, limits(1, LONG)), delete).await;
        assert_eq!(answers.remove(0).unwrap_err().code(), ErrorCode::NOT_LEADER_OR_FOLLOWER);
        assert!(sim.now() < LONG);
    });
}

#[test]
fn a_batch_does_not_overtake_one_that_is_being_recompressed() {
    on_three_shards(&[("compression.type", "gzip")], async |_, node| {
        let shard = &node.shards[0];
        let batch = |number: i32| {
            let mut builder = BatchBuilder::new(if number % 3 == 0 { Compression::Lz4 } else { Compression::Gzip });
            builder.push(0, Some(&number.to_be_bytes()), None, &[]);
            builder.finish()
        };
        for index in 0..3 {
            let sent: Vec<_> = (0..20).map(|number| send(shard, index, batch(number))).collect();
            let offsets: Vec<_> = join_all(sent).await.into_iter().map(Result::unwrap).collect();
            assert_eq!(offsets, (0..20).map(Offset).collect::<Vec<_>>());
            assert_eq!(read_all(shard, index).await, (0..20).collect::<Vec<_>>());
        }
    });
}

#[test]
fn a_batch_that_inflates_hugely_is_checked_later_and_keeps_its_place() {
    on_three_shards(&[], async |_, node| {
        let shard = &node.shards[0];
        let index = (0..3).find(|index| route(shard, *index).shard == shard.id).unwrap();
        let mut builder = BatchBuilder::new(Compression::Zstd);
        builder.push(0, Some(&0i32.to_be_bytes()), Some(&vec![0; 1 << 20]), &[]);
        let sent = [send(shard, index, builder.finish()), send(shard, index, numbered(1, 1, 10))];
        let partition = shard.partitions.at(route(shard, index)).unwrap();
        assert_eq!(partition.log().end_offset(), Offset(0));
        assert!(join_all(sent).await.iter().all(Result::is_ok));
        assert_eq!(read_all(shard, index).await, [0, 1]);
    });
}
