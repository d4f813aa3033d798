use bobbin_protocol::{ErrorCode, Str};
use bobbin_tests::isolation::{TestReader, group_offset};
use bobbin_tests::transactions::{ABORT, COMMIT, PROTOCOLS, Protocol, TestProducer};
use bobbin_tests::{Cluster, Router, unique_name, wait_for};

use super::{PATIENT, brokers_apart, others};
use crate::partition::{MIN_IN_SYNC, Placed, states};

const SETTINGS: &[(&str, &str)] =
    &[("transaction.state.log.num.partitions", "1"), ("offsets.topic.num.partitions", "1"), (MIN_IN_SYNC, "2")];

fn await_in_sync(cluster: &Cluster, topics: &[&Str]) {
    for topic in topics {
        let all_in_sync = || states(&mut cluster.connect(1), topic).iter().all(|state| state.isr_nodes.len() == 3);
        wait_for("every replica to be in sync", || all_in_sync().then_some(()));
    }
}

/// With one partition in each internal topic, that kills both coordinators and each leader at least once.
#[test]
fn open_transactions_and_their_offsets_survive_the_death_of_each_node() {
    let mut cluster = Cluster::start(3, SETTINGS);
    let topic = cluster.create_topic(3, 3, &[]);
    let mut producers = PROTOCOLS
        .map(|protocol| (TestProducer::new(Router(cluster.address(1)), protocol).started(), unique_name("group")));
    let mut expected = Vec::new();
    for (dead, outcome, committed_offset) in [(1, COMMIT, 1), (2, ABORT, 1), (3, COMMIT, 3)] {
        let router = Router(cluster.address(others(dead)[0]));
        let readers = [0, 1, 2].map(|partition| TestReader { router, topic: &topic, partition });
        let mut write = |producers: &mut [(TestProducer, Str)], when: &str| {
            for (producer, _) in producers {
                let value = format!("{:?} {when} {dead} died", producer.protocol);
                (0..3).for_each(|partition| _ = producer.write(&topic, partition, &value));
                expected.extend(outcome.then_some(value));
            }
        };
        for (producer, group) in &mut producers {
            producer.router = router;
            producer.send_offset(group, &topic, 0, dead.into());
        }
        write(&mut producers, "before");
        await_in_sync(&cluster, &[&topic.name, &"__transaction_state".into(), &"__consumer_offsets".into()]);
        let stable = readers.map(|reader| reader.ends().0);
        cluster.kill(dead);
        write(&mut producers, "after");
        assert_eq!(readers.map(|reader| reader.ends().0), stable);
        for (producer, group) in &mut producers {
            assert_eq!(group_offset(group, readers[0], true), Err(ErrorCode::UNSTABLE_OFFSET_COMMIT));
            producer.end(outcome);
            assert_eq!(group_offset(group, readers[0], true), Ok(committed_offset));
        }
        readers.into_iter().for_each(|reader| assert_eq!(reader.committed(), expected));
        cluster.restart(dead);
    }
}

#[test]
fn a_new_coordinator_finishes_a_commit_whose_marker_its_predecessor_could_not_deliver() {
    let mut cluster = brokers_apart(&[PATIENT, SETTINGS].concat());
    let mut producer = TestProducer::new(Router(cluster.address(1)), Protocol::V2).started();
    let (first, _) = producer.router.find(producer.coordinator());
    let [witness, away] = others(first);
    producer.router = Router(cluster.address(witness));
    let placed = [witness, away].map(|only| Placed::create(&cluster, &[only], &[]));
    let readers = placed.each_ref().map(|it| TestReader { router: producer.router, topic: &it.topic, partition: 0 });
    placed.iter().for_each(|it| _ = producer.write(&it.topic, 0, "decided"));

    cluster.stop(away);
    let before = producer.clone();
    producer.decide(COMMIT);
    wait_for("the first marker", || (readers[0].committed() == ["decided"]).then_some(()));
    assert_eq!(producer.describe().transaction_state, "PrepareCommit");
    cluster.kill(first);
    cluster.restart(away);

    producer.await_state("CompleteCommit");
    assert_eq!(before.try_end(COMMIT, 5), Ok(producer.current));
    placed.iter().for_each(|it| _ = producer.write(&it.topic, 0, "aborted"));
    producer.end(ABORT);
    assert_eq!(readers.map(TestReader::committed), [["decided"]; 2]);
}
