//! The alert rules, the dashboard and the table of MBeans, held against what a node really serves.

mod queries;
pub mod scrape;

use std::thread;
use std::time::{Duration, Instant};

use bobbin_protocol::ErrorCode;
use bobbin_protocol::messages::FetchRequest;
use bobbin_security::Protocol;
use bobbin_tests::groups::TestGroup;
use bobbin_tests::metrics::ADMIN;
use bobbin_tests::records::{batch_of, fetch, fetch_request, produce, produce_batch};
use bobbin_tests::{Cluster, Node, PATIENCE, Router, TestTopic, To, secure};
use scrape::Scrape;

fn node_that_refused_a_login() -> Node {
    let node = Node::builder().secured(Protocol::SaslPlaintext).overrides(&[ADMIN]).start();
    assert!(secure::try_connect(node.address(), &secure::client(Protocol::SaslPlaintext, "nobody")).is_err());
    node
}

/// Makes the series that appear only with their first event.
fn exercise(cluster: &Cluster, topic: &TestTopic) {
    let router = Router(cluster.address(1));
    let mut leader = router.find(To::Leader(&topic.name, 0)).1;
    let offset = produce(&mut leader, topic, 0, &["value"]);
    assert_eq!(fetch(&mut leader, topic, 0, offset).error_code, ErrorCode::NONE);
    let parked = FetchRequest { max_wait_ms: 1, min_bytes: 1, ..fetch_request(topic, 0, offset + 1) };
    leader.call(&parked, 12).unwrap();
    assert!(produce_batch(&mut leader, topic, 99, batch_of(&["value"])).error_code.is_error());
    assert!(fetch(&mut leader, topic, 99, 0).error_code.is_error());
    let id = "readers".into();
    let mut group = TestGroup::named(cluster.address(router.find(To::Group(&id)).0), id);
    let commit = group.commit_request(topic, &[(0, offset), (99, 0)]);
    assert_eq!(group.commit(&commit, 8), [ErrorCode::NONE, ErrorCode::UNKNOWN_TOPIC_OR_PARTITION]);
}

#[test]
fn every_metric_and_label_that_we_ship_a_query_for_is_in_a_real_scrape() {
    let alerts = queries::alerts().into_iter().map(|(_, query)| query).collect();
    let sources: [Vec<String>; 3] = [alerts, queries::of_dashboard(), queries::of_guide()];
    assert!(sources.iter().all(|queries| queries.len() > 20), "a file's queries were not found");
    let (cluster, guarded) = (Cluster::start(2, &[ADMIN]), node_that_refused_a_login());
    let (topic, deadline) = (cluster.create_topic(1, 2, &[]), Instant::now() + PATIENCE);
    let scrape = loop {
        exercise(&cluster, &topic);
        let nodes = [cluster.node(1), cluster.node(2), &guarded];
        let scrape = Scrape(nodes.into_iter().flat_map(|node| Scrape::of(node).0).collect());
        let faults = sources.iter().flatten().map(|query| (queries::missing(query, &scrape), query));
        let faults: Vec<_> = faults.filter(|(missing, _)| !missing.is_empty()).collect();
        if faults.is_empty() {
            break scrape;
        }
        // Rates and lag take more than one scrape.
        assert!(Instant::now() < deadline, "not in a scrape: {faults:#?}");
        thread::sleep(Duration::from_millis(200));
    };
    let wrong = r#"sum by (a) (bobbin_b + bobbin_requests_total{c="x", api="Produce|D"}) {{e}} {{ $labels.f }}"#;
    assert_eq!(queries::missing(wrong, &scrape), ["bobbin_b", r#"c="x""#, r#"api="Produce|D""#, "a", "e", "f"]);
}

#[test]
fn the_guide_lists_every_alert() {
    let guide = queries::shipped("docs/monitoring.md");
    for (name, _) in queries::alerts() {
        assert!(guide.contains(&format!("`{}`", name.strip_prefix("Bobbin").unwrap())), "{name}");
    }
}
