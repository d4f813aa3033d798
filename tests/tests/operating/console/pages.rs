//! What the pages show, on nodes without logins.

use bobbin_protocol::ErrorCode;
use bobbin_protocol::batch::{BatchBuilder, Compression};
use bobbin_tests::groups::TestGroup;
use bobbin_tests::metrics::ADMIN;
use bobbin_tests::records::{produce, produce_batch};
use bobbin_tests::{Cluster, Node, wait_for};

use super::browser::{Browser, assert_hides, assert_shows, encoded};

const FEW_PARTITIONS: (&str, &str) = ("offsets.topic.num.partitions", "2");

#[test]
fn topics_partitions_and_groups_show_their_figures() {
    let node = Node::start(&[ADMIN, FEW_PARTITIONS]);
    let (browser, topic) = (Browser::new(&node), node.create_topic(2, &[("retention.ms", "86400000")]));
    produce(&mut node.connect(), &topic, 1, &["x"; 1200]);
    let mut group = TestGroup::named(node.address(), "../<b>a&b".into());
    assert_eq!(group.commit(&group.commit_request(&topic, &[(1, 150)]), 8), [ErrorCode::NONE]);

    let page = browser.await_text("/", "Healthy Every node is up");
    assert_shows(&page, "Brokers up 1 of 1 Active controller Node 1 Topics 2 Partitions 4");
    assert_shows(&browser.read("/nodes"), "PLAINTEXT – 2 4 4 0");
    assert_shows(&browser.read("/topics"), &format!("{} In sync 2 1 1,200", topic.name));
    assert_hides(&browser.read("/topics?filter=consumer"), &topic.name);
    let page = browser.read(&format!("/topic?name={}", topic.name));
    assert_shows(&page, " 0 1,200 1,200 ");
    assert_shows(&page, "retention.ms 86400000");
    assert_shows(&browser.read("/groups"), "../&lt;b&gt;a&amp;b Empty 0 1 1,050");
    assert_shows(&browser.get("/groups").body, r#"href="group?name=..%2F%3Cb%3Ea%26b""#);
    let page = browser.read(&format!("/group?name={}", encoded(&group.id)));
    assert_shows(&page, &format!("{} 1 150 1,200 1,050", topic.name));
    assert_eq!(browser.get("/group?name=none").status, 404);
}

#[test]
fn the_record_browser_pages_through_a_partition_and_shows_contents_as_text() {
    let node = Node::start(&[ADMIN]);
    let (browser, topic, mut connection) = (Browser::new(&node), node.create_topic(1, &[]), node.connect());
    let at = |page: &str, offset: &str| format!("/{page}?topic={}&offset={offset}", topic.name);
    assert_shows(&browser.read(&at("records", "")), "No records here");
    produce(&mut connection, &topic, 0, &(0..60).map(|number| format!("v{number}.")).collect::<Vec<_>>());
    let mut batch = BatchBuilder::new(Compression::Zstd);
    batch.push(0, Some(b"<i>"), Some(b"<script>\xff\0"), &[("<u>", Some(b"<s>"))]);
    batch.push(0, None, Some(&vec![b'z'; 2 << 20]), &[]);
    assert_eq!(produce_batch(&mut connection, &topic, 0, batch.finish()).base_offset, 60);

    let numbers = |page: String| (0..60).filter(|number| page.contains(&format!("v{number}."))).collect::<Vec<_>>();
    for (offset, shown) in [("", 37..60), ("7", 7..32), ("-9", 0..25), ("9223372036854775807", 0..0)] {
        assert_eq!(numbers(browser.read(&at("records", offset))), Vec::from_iter(shown), "from {offset:?}");
    }
    assert_shows(&browser.get(&at("records", "7")).body, "offset=32\">Newer");
    for page in [at("records", "60"), at("record", "60")].map(|path| browser.read(&path)) {
        ["1970-01-01 00:00:00.000", "&lt;i&gt;", r"&lt;script&gt;\xff\x00", "&lt;u&gt;: &lt;s&gt;"]
            .into_iter()
            .for_each(|text| assert_shows(&page, text));
    }
    assert_shows(&browser.read(&at("records", "61")), &format!("null {}…", "z".repeat(512)));
    assert_shows(&browser.read(&at("record", "61")), &format!("Value {}…", "z".repeat(256 << 10)));
    assert_eq!(browser.get(&at("record", "62")).status, 404);

    let mut too_large = BatchBuilder::new(Compression::Zstd);
    too_large.push(0, None, Some(&vec![0; 17 << 20]), &[]);
    assert_eq!(produce_batch(&mut connection, &topic, 0, too_large.finish()).base_offset, 62);
    produce(&mut connection, &topic, 0, &["after"]);
    browser.await_text(&at("records", "62"), "cannot be read at offset 62");
    assert_shows(&browser.get(&at("records", "62")).body, "offset=63\">Newer");
}

#[test]
fn bad_addresses_get_an_explanation_and_create_nothing() {
    let node = Node::start(&[ADMIN, ("auto.create.topics.enable", "true")]);
    let (browser, topic) = (Browser::new(&node), node.create_topic(1, &[]).name);
    for (path, status, text) in [
        ("/topic".to_owned(), 400, "lacks the field"),
        ("/topic?name=absent".to_owned(), 404, "no topic absent"),
        ("/topic?name=%3Cb%3E%FF".to_owned(), 404, "no topic &lt;b&gt;"),
        ("/records?topic=absent".to_owned(), 404, "no topic absent"),
        (format!("/records?topic={topic}&partition=-1"), 404, "no partition -1"),
        (format!("/records?topic={topic}&offset=1e3"), 400, "whole number"),
        (format!("/record?topic={topic}"), 400, "lacks the field"),
        ("/group?name=absent".to_owned(), 404, "no group absent"),
        (format!("/group?name={}", "g".repeat(40_000)), 400, "longer than any name"),
        ("/topics?page=-1".to_owned(), 400, "whole number"),
        ("/topics?page=18446744073709551615".to_owned(), 200, &*topic),
        ("/groups".to_owned(), 200, "No groups"),
    ] {
        let reply = browser.get(&path);
        assert_eq!(reply.status, status, "{}", reply.text());
        assert_shows(&reply.text(), text);
    }
    assert_shows(&browser.read("/"), "Topics 1 Partitions 1");
}

#[test]
fn charts_follow_the_traffic() {
    let node = Node::start(&[ADMIN]);
    let (browser, topic, mut connection) = (Browser::new(&node), node.create_topic(1, &[]), node.connect());
    assert_shows(&browser.read("/"), "Throughput Produced – Fetched –");
    let page = wait_for("a sample with produces", || {
        produce(&mut connection, &topic, 0, &[[0; 1000]]);
        Some(browser.read("/")).filter(|page| !page.contains("p99 –"))
    });
    assert_hides(&page, "Produced 0 B/s");
    assert_shows(&page, "Fetched 0 B/s");
    assert_shows(&browser.get("/").body, r#"http-equiv="refresh""#);
    assert_hides(&browser.get("/?paused").body, "refresh");
}

#[test]
fn a_node_that_waits_for_its_cluster_says_so_on_a_page_that_refreshes() {
    let mut cluster = Cluster::builder(3).overrides(&[ADMIN]).prepare();
    cluster.node_mut(1).begin_restart(&[]);
    cluster.node(1).await_log("admin listening on");
    let reply = Browser::new(cluster.node(1)).get("/");
    assert_eq!(reply.status, 503);
    assert_shows(&reply.body, "This node is starting");
    assert_shows(&reply.body, r#"http-equiv="refresh""#);
}

#[test]
fn health_tells_of_a_node_that_has_gone() {
    let mut cluster = Cluster::start(3, &[ADMIN]);
    let (browser, topic) = (Browser::new(cluster.node(1)), cluster.create_topic(3, 3, &[]));
    browser.await_text("/", "Healthy");
    cluster.stop(3);
    browser.await_text("/", "Degraded Node 3 is down 3 partitions with a replica out of sync");
    assert_shows(&browser.get("/nodes").text(), "3 Down");
    assert_shows(&browser.read(&format!("/topic?name={}", topic.name)), "out of sync");
    cluster.kill(2);
    browser.await_text("/", "Unhealthy No active controller");
}
