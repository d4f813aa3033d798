//! Settings as an operator gives them and as a client reads them.

use std::collections::BTreeMap;
use std::path::Path;
use std::{env, fs};

use bobbin_settings::*;

mod security;

const SINGLE_NODE: &str = include_str!("../single-node.properties");
const MINIMAL: &str = "node.id=1\noffsets.topic.replication.factor=1\ntransaction.state.log.replication.factor=1\n";

fn load_with(text: &str, environment: &[(&str, &str)], overrides: &[&str]) -> Result<Loaded, SettingsError> {
    let dir = tempfile::tempdir().unwrap();
    let file = dir.path().join("server.properties");
    fs::write(&file, text).unwrap();
    let environment = map(environment).into_iter().collect();
    load(Sources { file: Some(file), environment, overrides: overrides.iter().map(|text| text.to_string()).collect() })
}

/// The lines start at line 4 of the file.
fn refusal(lines: &str) -> String {
    load_with(&format!("{MINIMAL}{lines}"), &[], &[]).unwrap_err().to_string()
}

fn warnings(lines: &str) -> Vec<String> {
    load_with(&format!("{MINIMAL}{lines}"), &[], &[]).unwrap().warnings
}

fn map(pairs: &[(&str, &str)]) -> BTreeMap<String, String> {
    pairs.iter().map(|(key, value)| (key.to_string(), value.to_string())).collect()
}

#[track_caller]
fn assert_says(message: &str, parts: &[&str]) {
    assert!(parts.iter().all(|part| message.contains(part)), "{parts:?} are not all in: {message}");
}

#[test]
fn the_built_in_file_is_one_quiet_node_on_loopback() {
    let Loaded { settings, warnings } = load(Sources::default()).unwrap();
    assert_eq!(warnings, [""; 0]);
    let [listener] = &settings.listeners()[..] else { panic!("one listener") };
    assert_eq!((listener.host.as_str(), listener.port), ("127.0.0.1", 9092));
    assert_eq!(settings.metadata_log_dir(), Path::new("./data"));
    assert_eq!(settings.durability(), Durability::Fsync);
    assert_eq!(settings.admin_listener().unwrap().to_string(), "127.0.0.1:9180");
}

#[test]
fn kafkas_single_node_file_loads_with_one_list_of_keys_without_effect() {
    let Loaded { settings, warnings } = load_with(SINGLE_NODE, &[], &[]).unwrap();
    let [idle] = &warnings[..] else { panic!("{warnings:?}") };
    assert_says(idle, &["no effect", "num.io.threads"]);
    assert!(!idle.contains("log.segment.bytes"));
    let listener = |name: &str, port, is_controller| Listener {
        name: name.to_owned(),
        protocol: Default::default(),
        host: String::new(),
        port,
        advertised_host: Some("localhost".to_owned()),
        advertised_port: port,
        is_controller,
        is_shard_aware: false,
    };
    assert_eq!(settings.listeners(), [listener("PLAINTEXT", 9092, false), listener("CONTROLLER", 9093, true)]);
}

#[test]
fn overrides_beat_variables_which_beat_the_file() {
    let file = format!("{MINIMAL}num.partitions=2\ngroup.max.size=2\nbroker.rack=file");
    let variables = [("KAFKA_NUM_PARTITIONS", "3"), ("KAFKA_GROUP_MAX_SIZE", "3"), ("CLUSTER_ID", "c1")];
    let Loaded { settings, warnings } = load_with(&file, &variables, &["num.partitions=4"]).unwrap();
    assert_eq!(settings.get(&keys::NUM_PARTITIONS), 4);
    assert_eq!(settings.get(&keys::GROUP_MAX_SIZE), 3);
    assert_eq!(settings.get(&keys::BROKER_RACK).as_deref(), Some("file"));
    assert_eq!(settings.cluster_id().as_deref(), Some("c1"));
    assert_eq!(warnings, [""; 0]);
}

#[test]
fn a_settings_other_name_beats_the_built_in_file() {
    let settings = BrokerSettings::from_pairs(&[("broker.id", "7"), ("log.dir", "/a, /b")]).unwrap();
    assert_eq!(settings.node_id(), 7);
    assert_eq!(settings.log_dirs(), [Path::new("/a"), Path::new("/b")]);
}

#[test]
fn the_built_in_file_leaves_no_cluster_with_unreplicated_coordinators() {
    let replicas = |pairs: &[(&str, &str)]| {
        let settings = BrokerSettings::from_pairs(pairs).unwrap();
        let offsets = settings.get(&keys::OFFSETS_TOPIC_REPLICATION_FACTOR);
        (offsets, settings.get(&keys::TRANSACTION_STATE_LOG_REPLICATION_FACTOR))
    };
    let listeners = ("listeners", "PLAINTEXT://:1,CONTROLLER://:2");
    let voters = ("controller.quorum.voters", "1@a:2,2@b:2,3@c:2");
    assert_eq!(replicas(&[]), (1, 1));
    assert_eq!(replicas(&[listeners, ("controller.quorum.voters", "1@a:2")]), (1, 1));
    assert_eq!(replicas(&[listeners, voters]), (3, 3));
    assert_eq!(replicas(&[listeners, ("controller.quorum.bootstrap.servers", "a:2,b:2,c:2")]), (3, 3));
    assert_eq!(replicas(&[("process.roles", "broker"), ("controller.quorum.voters", "2@b:2")]), (3, 3));
    assert_eq!(replicas(&[listeners, voters, ("offsets.topic.replication.factor", "2")]), (2, 3));
}

#[test]
fn a_bad_value_names_where_it_was_set() {
    assert_says(
        &refusal("\nnum.partitions=0"),
        &["server.properties\", line 5", "num.partitions", "\"0\"", "at least 1"],
    );
    assert_says(&refusal("num.io.threads=8 # plenty"), &["line 4", "num.io.threads", "line of its own"]);
    assert_says(&refusal("log.durability=never"), &["fsync, page-cache"]);
    let from_variable = load_with(MINIMAL, &[("KAFKA_DELETE_TOPIC_ENABLE", "yes")], &[]).unwrap_err();
    assert_says(&from_variable.to_string(), &["KAFKA_DELETE_TOPIC_ENABLE", "true or false"]);
    assert_says(&load_with(MINIMAL, &[], &["num.shards"]).unwrap_err().to_string(), &["--override", "key=value"]);
    assert_says(&load_with("", &[], &[]).unwrap_err().to_string(), &["server.properties", "node.id", "missing"]);
}

#[test]
fn settings_that_do_not_fit_together_are_refused_at_their_line() {
    for (line, why) in [
        ("broker.id=2", "differs from node.id"),
        ("listeners=localhost:9092", "NAME://host:port"),
        ("listeners=PLAINTEXT://:99999", "port"),
        ("listeners=PLAINTEXT://:1,plaintext://:2", "twice"),
        ("listeners=A://:1,B://:1", "both use port 1"),
        ("listeners=C://:1\ncontroller.listener.names=C", "none is for clients"),
        ("advertised.listeners=PLAINTEXT://0.0.0.0:1", "cannot connect"),
        ("advertised.listeners=OTHER://host:1", "not in listeners"),
        ("listener.security.protocol.map=A:PLAINTEXT", "PLAINTEXT has no protocol"),
        ("queued.max.request.bytes=5", "socket.request.max.bytes"),
        ("log.roll.ms=0", "at least 1"),
        ("group.consumer.session.timeout.ms=10000", "below group.consumer.min.session.timeout.ms, which is 45000"),
        ("group.consumer.heartbeat.interval.ms=20000", "above group.consumer.max.heartbeat.interval.ms"),
        ("group.consumer.max.assignment.interval.ms=10", "below group.consumer.assignment.interval.ms"),
        ("group.consumer.assignors=", "Name uniform, range or both"),
        ("group.consumer.assignors=com.example.Sticky", "one of: uniform, range"),
        ("group.coordinator.rebalance.protocols=consumer", "must hold classic"),
    ] {
        assert_says(&refusal(line), &["line 4", why]);
    }
}

#[test]
fn listeners_take_ipv6_and_names_of_their_own() {
    let pairs = [
        ("listeners", "in://[::1]:1,OUT://0.0.0.0:1"),
        ("listener.security.protocol.map", "IN:plaintext, out:PLAINTEXT"),
    ];
    let listeners = BrokerSettings::from_pairs(&pairs).unwrap().listeners();
    assert_eq!((listeners[0].name.as_str(), listeners[0].advertised_host.as_deref()), ("IN", Some("::1")));
    assert_eq!((listeners[1].host.as_str(), listeners[1].advertised_host.as_deref()), ("0.0.0.0", None));
}

#[test]
fn what_would_be_unsafe_to_ignore_stops_the_start() {
    for line in [
        "sasl.enabled.mechanisms=GSSAPI\nlisteners=SASL_SSL://:9093",
        "authorizer.class.name=com.example.Authorizer",
        "listener.name.a.principal.builder.class=a.B",
        "listener.name.a.plain.sasl.server.callback.handler.class=a.B",
        "ssl.provider=BCFIPS",
        "create.topic.policy.class.name=a.B",
        "zookeeper.connect=a:2181",
    ] {
        assert_says(&refusal(line), &["line 4", line.split('=').next().unwrap(), "Bobbin"]);
    }
    assert_eq!(warnings("ssl.client.auth=none\nauthorizer.class.name=\ncontroller.quorum.voters=1@a:1").len(), 1);
}

#[test]
fn likely_mistakes_get_a_warning() {
    assert_says(&warnings("num.partitons=3")[0], &["line 4", "\"num.partitons\"", "Did you mean num.partitions?"]);
    assert_says(&warnings("num.partitions=3\nnum.partitions=4")[0], &["line 5", "replaces", "line 4"]);
    assert_says(&warnings("log.dirs=/data # big disk")[0], &["line 4", "part of the value of log.dirs"]);
    let alone = load_with("node.id=1", &[], &[]).unwrap().warnings.concat();
    assert_says(&alone, &["groups will not work", "transactions will not work"]);
}

#[test]
fn secrets_are_never_printed() {
    for lines in [
        "ssl.key.password=hunter2\nssl.key.password=hunter22",
        "ssl.key.pasword=hunter2",
        "ssl.key.passwordhunter2",
        "num.partitions=1\\\nssl.key.password=hunter2",
        "listeners=PLAINTEXT://:1,\\\nssl.key.password=hunter2",
        "hunter2",
    ] {
        let said = format!("{:?}", load_with(&format!("{MINIMAL}{lines}"), &[], &[]));
        assert!(said.contains("line 4") && !said.contains("hunter2"), "{said}");
    }
}

#[test]
fn a_topic_inherits_from_the_broker_in_any_unit() {
    let pairs = [("log.roll.hours", "2"), ("message.max.bytes", "5"), ("compression.type", "lz4")];
    let broker = BrokerSettings::from_pairs(&pairs).unwrap();
    let overrides = map(&[("compression.type", "zstd"), ("cleanup.policy", "compact, delete"), ("flush.ms", "bad")]);
    let topic = TopicSettings::resolve(&broker, &overrides);
    assert_eq!((topic.segment_ms, topic.max_message_bytes, topic.flush_ms), (7_200_000, 5, i64::MAX));
    assert_eq!(topic.compression_type, CompressionType::Zstd);
    assert_eq!(topic.cleanup_policy, CleanupPolicy { delete: true, compact: true });
}

#[test]
fn a_described_value_lists_the_levels_under_it_in_its_own_unit() {
    let broker = BrokerSettings::from_pairs(&[("log.retention.minutes", "3"), ("message.max.bytes", "7")]).unwrap();
    let described = describe_topic(&broker, &map(&[("max.message.bytes", "9")]));
    let find = |name| described.iter().find(|setting| setting.name == name).unwrap();
    assert_eq!((find("retention.ms").value.as_deref(), find("retention.ms").source), (Some("180000"), Source::Default));
    let synonyms = find("max.message.bytes").synonyms.iter();
    assert_eq!(
        synonyms.map(|it| (&*it.name, it.value.as_deref().unwrap(), it.source)).collect::<Vec<_>>(),
        [
            ("max.message.bytes", "9", Source::Topic),
            ("message.max.bytes", "7", Source::Static),
            ("message.max.bytes", "1048588", Source::Default)
        ]
    );
}

#[test]
fn a_topic_may_be_given_every_value_that_it_describes() {
    let described = describe_topic(&BrokerSettings::from_pairs(&[]).unwrap(), &BTreeMap::new());
    let copy = described.into_iter().map(|setting| (setting.name.into_owned(), setting.value.unwrap())).collect();
    assert_eq!(validate_topic(&copy), Ok(()));
}

#[test]
fn the_reference_page_is_current() {
    let path = concat!(env!("CARGO_MANIFEST_DIR"), "/../../docs/settings.md");
    let (page, tables) = (fs::read_to_string(path).unwrap(), reference_tables());
    let current = [page.split_once(tables.lines().next().unwrap()).unwrap().0, &tables].concat();
    if env::var_os("BOBBIN_REWRITE_DOCS").is_some() {
        return fs::write(path, current).unwrap();
    }
    assert!(page == current, "docs/settings.md is stale: run this test with BOBBIN_REWRITE_DOCS=1");
}

#[test]
fn a_setting_in_milliseconds_shows_the_one_in_hours_that_it_hides() {
    let broker = BrokerSettings::from_pairs(&[("log.retention.ms", "5")]).unwrap();
    let described = describe_topic(&broker, &BTreeMap::new());
    let setting = described.iter().find(|setting| setting.name == "retention.ms").unwrap();
    let names: Vec<_> = setting.synonyms.iter().map(|synonym| &*synonym.name).collect();
    assert_eq!(names, ["log.retention.ms", "log.retention.hours"]);
}

#[test]
fn values_that_would_stop_the_cleaner_are_refused() {
    for key in ["log.cleaner.dedupe.buffer.size", "log.cleaner.io.max.bytes.per.second"] {
        for value in ["0", "-1"] {
            assert_says(&refusal(&format!("{key}={value}")), &[key, "must be"]);
        }
    }
}
