//! The settings that give a node its place in a cluster.

use std::collections::BTreeMap;
use std::path::Path;

use bobbin_settings::*;

const VOTERS: &str = "controller.quorum.voters";
const SERVERS: &str = "controller.quorum.bootstrap.servers";
const COMBINED: &[(&str, &str)] =
    &[("listeners", "PLAINTEXT://:9092,CONTROLLER://:9093"), (VOTERS, "1@a:9093,2@b:9093,3@c:9093")];
const BROKER: &[(&str, &str)] = &[("process.roles", "broker"), ("node.id", "4"), ("listeners", "PLAINTEXT://:9092")];
const CONTROLLER: &[(&str, &str)] = &[("process.roles", "controller"), ("listeners", "CONTROLLER://:9093")];

fn combined_with(role: &[(&str, &str)], changes: &[(&str, &str)]) -> Result<BrokerSettings, SettingsError> {
    BrokerSettings::from_pairs(&[COMBINED, role, changes].concat())
}

#[test]
fn each_role_knows_its_place() {
    let [combined, broker, controller] = [&[][..], BROKER, CONTROLLER].map(|role| combined_with(role, &[]).unwrap());
    let place = |it: &BrokerSettings| (it.is_broker(), it.is_controller(), it.is_alone(), it.controller_address());
    let own = Address::parse("a:9093").ok();
    assert_eq!(place(&combined), (true, true, false, own.clone()));
    assert_eq!(place(&broker), (true, false, false, None));
    assert_eq!(place(&controller), (false, true, false, own));
    assert_eq!(broker.controllers()[2], (Some(3), Address::parse("c:9093").unwrap()));
    assert_eq!(broker.inter_broker_listener(), "PLAINTEXT");
}

#[test]
fn an_advertised_controller_listener_beats_the_voters() {
    let settings = combined_with(&[], &[("advertised.listeners", "CONTROLLER://outside:1")]).unwrap();
    assert_eq!(settings.controller_address().unwrap().to_string(), "outside:1");
}

#[test]
fn a_node_is_alone_if_it_lists_only_itself_and_can_be_joined_if_it_does() {
    for (voters, servers, is_alone, can_be_joined) in [
        ("", "", true, false),
        ("1@a:9093", "", true, true),
        ("", "localhost:9093", true, true),
        ("", "localhost:9193", false, true),
        ("", "other:9093", false, true),
        ("", "localhost:9093,other:9093", false, true),
    ] {
        let settings = combined_with(&[], &[(VOTERS, voters), (SERVERS, servers)]).unwrap();
        let found = (settings.is_alone(), settings.controller_address().is_some());
        assert_eq!(found, (is_alone, can_be_joined), "{voters} {servers}");
    }
}

#[test]
fn several_controllers_on_this_host_are_not_taken_for_this_node() {
    let servers = (SERVERS, "localhost:9093,localhost:9193");
    let refusal = combined_with(&[], &[(VOTERS, ""), servers, ("listeners", "PLAINTEXT://:9392")]).unwrap_err();
    assert!(refusal.to_string().contains("CONTROLLER://"), "{refusal}");
}

#[test]
fn roles_listeners_and_voters_must_fit_together() {
    for (role, change, why) in [
        (&[][..], (VOTERS, "2@b:1,3@c:1"), "lacks this controller"),
        (&[], (VOTERS, "1@a:1,1@b:1"), "repeats"),
        (&[], (VOTERS, "1@a:1,2@a:1"), "repeats"),
        (&[], (VOTERS, "1@a:1,b:1"), "item 2 is not id@host:port"),
        (&[], (VOTERS, "1@a:1,2@0.0.0.0:1"), "cannot connect"),
        (&[], (SERVERS, "a"), "not host:port"),
        (&[], ("listeners", "PLAINTEXT://:9092"), "CONTROLLER://"),
        (&[], ("inter.broker.listener.name", "CONTROLLER"), "not a controller's: PLAINTEXT"),
        (&[], ("replica.selector.class", "my.Selector"), "RackAwareReplicaSelector"),
        (BROKER, ("node.id", "3"), "only a broker"),
        (BROKER, ("listeners", "PLAINTEXT://:1,CONTROLLER://:2"), "only a broker"),
        (BROKER, ("controller.listener.names", ""), "needs it"),
        (BROKER, (VOTERS, ""), "needs the controllers"),
        (CONTROLLER, ("listeners", "PLAINTEXT://:1,CONTROLLER://:2"), "only a controller"),
    ] {
        let refusal = combined_with(role, &[change]).unwrap_err().to_string();
        assert!(refusal.contains(why), "{change:?}: {refusal}");
    }
}

#[test]
fn a_controller_has_only_its_metadata_folder() {
    let dirs = |changes: &[(&str, &str)]| combined_with(CONTROLLER, changes).unwrap().log_dirs();
    assert_eq!(dirs(&[("log.dirs", "/a,/b")]), [Path::new("/a")]);
    assert_eq!(dirs(&[("log.dirs", "/a,/b"), ("metadata.log.dir", "/m")]), [Path::new("/m")]);
}

#[test]
fn throttled_replicas_are_named_by_node_or_by_shard() {
    let own = [("leader", "2:1000003,0:1"), ("follower", "*")];
    let own = own.map(|(side, list)| (format!("{side}.replication.throttled.replicas"), list.to_owned()));
    let topic = TopicSettings::resolve(&BrokerSettings::from_pairs(&[]).unwrap(), &BTreeMap::from(own));
    let found = [(0, 1), (2, 3), (0, 3), (1, 1)].map(|(at, node)| topic.leader_throttled_replicas.contains(at, node));
    assert_eq!(found, [true, true, false, false]);
    assert!(topic.follower_throttled_replicas.contains(7, 7));
}

#[test]
fn the_examples_load_without_a_warning() {
    let examples = std::fs::read_dir(concat!(env!("CARGO_MANIFEST_DIR"), "/../../config")).unwrap();
    // Stands in for the folder of secrets.
    let dir = tempfile::tempdir().unwrap();
    for name in ["keystore-password", "admin-password"] {
        std::fs::write(dir.path().join(name), "secret").unwrap();
    }
    for example in examples.map(|entry| entry.unwrap().path()) {
        let (text, file) = (std::fs::read_to_string(&example).unwrap(), dir.path().join("server.properties"));
        std::fs::write(&file, text.replace("/etc/bobbin", dir.path().to_str().unwrap())).unwrap();
        let loaded = load(Sources { file: Some(file), ..Sources::default() }).unwrap();
        assert_eq!(loaded.warnings, [""; 0], "{example:?}");
    }
}
