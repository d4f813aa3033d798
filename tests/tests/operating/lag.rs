//! Consumer lag as a scrape shows it. The cases that need exact time are in the simulator.

use bobbin_protocol::ErrorCode;
use bobbin_protocol::batch::{BatchBuilder, Compression};
use bobbin_tests::groups::TestGroup;
use bobbin_tests::metrics::ADMIN;
use bobbin_tests::records::{now_ms, produce_batch};
use bobbin_tests::{Cluster, Router, To, wait_for};

use crate::monitoring::scrape::Scrape;

const HOUR_S: f64 = 3600.0;

#[test]
fn lag_covers_every_leader_and_follows_the_coordinator_when_its_node_stops() {
    let mut cluster = Cluster::start(3, &[ADMIN]);
    let (topic, router) = (cluster.create_topic(3, 3, &[]), Router(cluster.address(1)));
    for partition in 0..3 {
        let (mut batch, written_at_ms) = (BatchBuilder::new(Compression::None), now_ms() - 3_600_000);
        (0..10).for_each(|_| _ = batch.push(written_at_ms, None, Some(b"value"), &[]));
        let mut leader = router.find(To::Leader(&topic.name, partition)).1;
        assert_eq!(produce_batch(&mut leader, &topic, partition, batch.finish()).error_code, ErrorCode::NONE);
    }
    let id = "a \"group\"} 1\nwith\\odd text".into();
    let coordinator = router.find(To::Group(&id)).0;
    let mut group = TestGroup::named(cluster.address(coordinator), id.clone());
    let commit = group.commit_request(&topic, &[(0, 9), (1, 8), (2, 6)]);
    assert_eq!(group.commit(&commit, 8), [ErrorCode::NONE; 3]);

    let labels = [("group", &*id), ("topic", &*topic.name)];
    let await_lag = |cluster: &Cluster, node, records| {
        wait_for("the lag", || {
            let scrape = Scrape::of(cluster.node(node));
            let is_due = scrape.value("bobbin_group_lag_records", &labels) == Some(records);
            scrape.value("bobbin_group_lag_seconds", &labels).filter(|_| is_due)
        })
    };
    assert!((HOUR_S..2.0 * HOUR_S).contains(&await_lag(&cluster, coordinator, 7.0)));
    let other = coordinator % 3 + 1;
    assert_eq!(Scrape::of(cluster.node(other)).value("bobbin_group_lag_records", &labels), None);

    cluster.stop(coordinator);
    let router = Router(cluster.address(other));
    let successor = wait_for("a successor", || Some(router.find(To::Group(&id)).0).filter(|id| *id != coordinator));
    assert!(await_lag(&cluster, successor, 7.0) >= HOUR_S);
    let mut group = TestGroup::named(cluster.address(successor), id.clone());
    let commit = group.commit_request(&topic, &[(0, 10), (1, 10), (2, 10)]);
    assert_eq!(group.commit(&commit, 8), [ErrorCode::NONE; 3]);
    assert_eq!(await_lag(&cluster, successor, 0.0), 0.0);

    let _member = group.member("").settle("");
    wait_for("the member", || {
        let scrape = Scrape::of(cluster.node(successor));
        let stable = scrape.value("bobbin_groups", &[("state", "Stable")]);
        (stable == Some(1.0) && scrape.value("bobbin_group_members", &labels[..1]) == Some(1.0)).then_some(())
    });
}
