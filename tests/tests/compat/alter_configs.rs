//! AlterConfigs, IncrementalAlterConfigs and ListConfigResources: what they store, and what they refuse.

use bobbin_protocol::messages::{
    AlterConfigsRequest, IncrementalAlterConfigsRequest, ListConfigResourcesRequest, alter_configs_request,
};
use bobbin_protocol::{ErrorCode, Request, Str};
use bobbin_tests::configs::*;
use bobbin_tests::{Target, unique_name};

use crate::configs::{node_id, synonyms};

const CLIENT_METRICS: i8 = 16;

pub fn replace(resource: Resource, pairs: &[(&'static str, &'static str)], version: i16) -> (ErrorCode, Option<Str>) {
    let config = |&(name, value): &(&'static str, &'static str)| alter_configs_request::AlterableConfig {
        name: name.into(),
        value: Some(value.into()),
    };
    let resources = vec![alter_configs_request::AlterConfigsResource {
        resource_type: resource.0,
        resource_name: Str::copy_from(resource.1),
        configs: pairs.iter().map(config).collect(),
    }];
    let request = AlterConfigsRequest { resources, validate_only: false };
    let answer = Target::get().connect().call(&request, version).unwrap().responses.remove(0);
    (answer.error_code, answer.error_message)
}

#[track_caller]
pub fn assert_refused(code: ErrorCode, cases: &[(Resource, &[Edit], &str)]) {
    let mut connection = Target::get().connect();
    let mut misjudged = Vec::new();
    for &(resource, edits, message) in cases {
        let answer = try_alter(&mut connection, resource, edits);
        if answer != Err((code, message.to_owned())) {
            misjudged.push((message, answer));
        }
    }
    assert!(misjudged.is_empty(), "{misjudged:#?}");
}

#[test]
fn an_incremental_change_leaves_the_other_settings_at_every_version() {
    let (topic, mut connection) = (Target::get().create_topic(1, &[("segment.ms", "5000")]), Target::get().connect());
    let resource = (TOPIC, &*topic.name);
    for version in IncrementalAlterConfigsRequest::VERSIONS {
        let value = format!("100{version}");
        let resources = vec![alteration(resource, &[(SET, "retention.ms", &value)])];
        let request = IncrementalAlterConfigsRequest { resources, validate_only: false };
        let answer = connection.call(&request, version).unwrap().responses.remove(0);
        assert_eq!((answer.error_code, answer.error_message), (ErrorCode::NONE, None));
        assert_eq!((answer.resource_type, &*answer.resource_name), resource);
        assert_eq!(shown(&mut connection, resource, "retention.ms", &value).config_source, 1);
    }
    alter(&mut connection, resource, &[(DELETE, "retention.ms", ""), (DELETE, "never.set", "")]);
    assert_eq!(shown(&mut connection, resource, "retention.ms", "604800000").config_source, 5);
    assert_eq!(shown(&mut connection, resource, "segment.ms", "5000").config_source, 1);
}

#[test]
fn alter_configs_replaces_all_settings_at_every_version() {
    for version in AlterConfigsRequest::VERSIONS {
        let topic = Target::get().create_topic(1, &[("delete.retention.ms", "5000")]);
        let (resource, mut connection) = ((TOPIC, &*topic.name), Target::get().connect());
        assert_eq!(replace(resource, &[("retention.ms", "7")], version), (ErrorCode::NONE, None));
        shown(&mut connection, resource, "retention.ms", "7");
        assert_eq!(describe(&mut connection, resource, "delete.retention.ms").unwrap().config_source, 5);
    }
}

#[test]
fn a_list_grows_and_shrinks_from_its_default() {
    let (topic, mut connection) = (Target::get().create_topic(1, &[]), Target::get().connect());
    let resource = (TOPIC, &*topic.name);
    for (operation, items, result) in [
        (APPEND, "compact,delete", "delete,compact"),
        (SUBTRACT, "delete,absent", "compact"),
        (SUBTRACT, "compact", ""),
        (APPEND, "delete", "delete"),
    ] {
        alter(&mut connection, resource, &[(operation, "cleanup.policy", items)]);
        assert_eq!(shown(&mut connection, resource, "cleanup.policy", result).config_source, 1);
    }
}

#[test]
fn a_list_is_edited_by_the_exact_text_of_its_items() {
    for (before, operation, items, after) in [
        ("delete", APPEND, "", None),
        ("delete", APPEND, ",compact", None),
        ("delete", APPEND, "compact,", Some("delete,compact")),
        ("", APPEND, "", Some("")),
        ("delete,compact", SUBTRACT, " delete", Some("delete,compact")),
        (" delete , compact", SUBTRACT, "delete", Some("delete,compact")),
        ("delete,delete", SUBTRACT, "delete", Some("delete")),
    ] {
        let topic = Target::get().create_topic(1, &[("cleanup.policy", before)]);
        let (mut connection, resource) = (Target::get().connect(), (TOPIC, &*topic.name));
        let refusal = try_alter(&mut connection, resource, &[(operation, "cleanup.policy", items)]).err();
        assert_eq!(
            refusal.map(|it| it.0),
            after.is_none().then_some(ErrorCode::INVALID_CONFIG),
            "{before:?}, {items:?}"
        );
        shown(&mut connection, resource, "cleanup.policy", after.unwrap_or(before));
    }
}

#[test]
fn neither_a_validation_nor_a_refused_change_leaves_a_trace() {
    let (topic, mut connection) = (Target::get().create_topic(1, &[]), Target::get().connect());
    let resource = (TOPIC, &*topic.name);
    for (value, code) in [("5", ErrorCode::NONE), ("soon", ErrorCode::INVALID_CONFIG)] {
        let resources = vec![alteration(resource, &[(SET, "retention.ms", value)])];
        let request = IncrementalAlterConfigsRequest { resources, validate_only: true };
        assert_eq!(connection.call(&request, 1).unwrap().responses[0].error_code, code);
    }
    assert!(try_alter(&mut connection, resource, &[(SET, "retention.ms", "5"), (SET, "segment.ms", "0")]).is_err());
    alter(&mut connection, resource, &[(SET, "segment.ms", "9")]);
    shown(&mut connection, resource, "segment.ms", "9");
    assert_eq!(describe(&mut connection, resource, "retention.ms").unwrap().config_source, 5);
}

#[test]
fn each_resource_succeeds_or_fails_alone() {
    let [good, twice, null] = [(); 3].map(|()| Target::get().create_topic(1, &[]).name);
    let missing = unique_name("missing");
    let mut resources: Vec<_> = [&twice, &good, &missing, &twice, &null]
        .map(|name| alteration((TOPIC, name), &[(SET, "retention.ms", "5")]))
        .into();
    resources[4].configs[0].value = None;
    let request = IncrementalAlterConfigsRequest { resources, validate_only: false };
    let responses = Target::get().connect().call(&request, 1).unwrap().responses;
    let repeated = (ErrorCode::INVALID_REQUEST, Some("Each resource must appear at most once."));
    assert_eq!(
        responses.iter().map(|it| (it.error_code, it.error_message.as_deref())).collect::<Vec<_>>(),
        [
            repeated,
            (ErrorCode::NONE, None),
            (ErrorCode::UNKNOWN_TOPIC_OR_PARTITION, Some(&*format!("The topic '{missing}' does not exist."))),
            repeated,
            (ErrorCode::INVALID_REQUEST, Some("Null value not supported for : retention.ms")),
        ]
    );
}

#[test]
fn a_bad_setting_is_refused_in_kafkas_words() {
    let (name, id) = (Target::get().create_topic(1, &[]).name, node_id());
    let (topic, broker, logger) = ((TOPIC, &*name), (BROKER, &*id), (BROKER_LOGGER, &*id));
    #[rustfmt::skip]
    assert_refused(ErrorCode::INVALID_CONFIG, &[
        (topic, &[(SET, "colour", "red")], "Unknown topic config name: colour"),
        (topic, &[(SET, "segment.ms", "0")], "Invalid value 0 for configuration segment.ms: Value must be at least 1"),
        (topic, &[(APPEND, "segment.ms", "1")], "Can't APPEND to key segment.ms because its type is not LIST."),
        (topic, &[(SUBTRACT, "colour", "1")], "Can't SUBTRACT to key colour because its type is not LIST."),
        (broker, &[(APPEND, "log.roll.ms", "1")], "Config value append is not allowed for config key: log.roll.ms"),
        (broker, &[(SET, "min.insync.replicas", "1")],
            "Broker-level min.insync.replicas cannot be altered while ELR is enabled."),
        ((BROKER, ""), &[(DELETE, "min.insync.replicas", "")],
            "Cluster-level min.insync.replicas cannot be removed while ELR is enabled."),
        (logger, &[(SET, "nobody", "INFO")], "Logger nobody does not exist!"),
        (logger, &[(SET, "root", "loud")], "Cannot set the log level of root to loud as it is not a supported log \
            level. Valid log levels are DEBUG, ERROR, FATAL, INFO, TRACE, WARN"),
    ]);
}

#[test]
fn a_bad_request_is_refused_in_kafkas_words() {
    let id = node_id();
    let (broker, logger) = ((BROKER, &*id), (BROKER_LOGGER, &*id));
    #[rustfmt::skip]
    assert_refused(ErrorCode::INVALID_REQUEST, &[
        ((TOPIC, ""), &[], "Default topic resources are not allowed."),
        ((TOPIC, "t"), &[(SET, "a", "1"), (DELETE, "a", "")], "Error due to duplicate config keys"),
        ((3, "t"), &[], "Unknown resource type 3"),
        ((BROKER, "one"), &[], "Node id must be an integer, but it is: one"),
        ((BROKER, "987"), &[], &format!("Unexpected broker id, expected {id}, but received 987")),
        (broker, &[(9, "log.roll.ms", "1")], "Unknown operations type 9"),
        (broker, &[(SET, "log.retention.hours", "1")], "Cannot update these configs dynamically: [log.retention.hours]"),
        (broker, &[(SET, "log.roll.ms", "x")], "Invalid value x for configuration log.roll.ms: Not a number of type LONG"),
        ((BROKER_LOGGER, "987"), &[], &format!("Unexpected node id. Expected {id}, but received 987")),
        (logger, &[(DELETE, "root", "")], "Removing the log level of the root logger is not allowed"),
        (logger, &[(APPEND, "root", "INFO")], "APPEND operation is not allowed for the BROKER_LOGGER resource"),
    ]);
    assert_eq!(replace(logger, &[], 2), (ErrorCode::INVALID_REQUEST, Some("Unknown resource type 8".into())));
    assert_eq!(
        try_alter(&mut Target::get().connect(), broker, &[(SET, "log.retention.ms", "0")]).unwrap_err().0,
        ErrorCode::INVALID_REQUEST
    );
}

#[test]
fn tiered_storage_cannot_be_turned_on() {
    let topic = Target::get().create_topic(1, &[]);
    let edits = [(SET, "remote.storage.enable", "true")];
    let (code, message) = try_alter(&mut Target::get().connect(), (TOPIC, &topic.name), &edits).unwrap_err();
    assert_eq!(code, ErrorCode::INVALID_CONFIG);
    assert!(message.to_lowercase().contains("tiered storage"), "{message}");
}

/// No other test looks at this setting, and any value of it is harmless.
#[test]
fn a_topic_inherits_from_its_broker_then_from_the_cluster() {
    const KEY: &str = "log.index.interval.bytes";
    let (name, id, mut connection) = (Target::get().create_topic(1, &[]).name, node_id(), Target::get().connect());
    let (topic, broker, cluster) = ((TOPIC, &*name), (BROKER, &*id), (BROKER, ""));
    alter(&mut connection, cluster, &[(SET, KEY, "5000")]);
    alter(&mut connection, broker, &[(SET, KEY, "6000")]);
    let levels = [(KEY, Some("6000"), 2), (KEY, Some("5000"), 3), (KEY, Some("4096"), 5)];
    assert_eq!(synonyms(&shown(&mut connection, broker, KEY, "6000")), levels);
    assert_eq!(synonyms(&shown(&mut connection, topic, "index.interval.bytes", "6000")), levels);
    assert_eq!(synonyms(&shown(&mut connection, cluster, KEY, "5000")), levels[1..2]);
    alter(&mut connection, broker, &[(DELETE, KEY, "")]);
    assert_eq!(shown(&mut connection, topic, "index.interval.bytes", "5000").config_source, 3);
    alter(&mut connection, cluster, &[(DELETE, KEY, "")]);
    assert_eq!(shown(&mut connection, topic, "index.interval.bytes", "4096").config_source, 5);
}

/// The value is the default's, and no other test looks at where an inherited `segment.ms` comes from.
#[test]
fn a_setting_lists_the_same_in_other_units_once_it_is_set() {
    let (id, mut connection) = (node_id(), Target::get().connect());
    let broker = (BROKER, &*id);
    alter(&mut connection, broker, &[(SET, "log.roll.ms", "604800000")]);
    let setting = shown(&mut connection, broker, "log.roll.ms", "604800000");
    let hours = describe(&mut connection, broker, "log.roll.hours").unwrap();
    alter(&mut connection, broker, &[(DELETE, "log.roll.ms", "")]);
    let levels = [("log.roll.ms", Some("604800000"), 2), ("log.roll.hours", Some("168"), 5)];
    assert_eq!((&synonyms(&setting)[..], &synonyms(&hours)[..]), (&levels[..], &levels[1..]));
}

#[test]
fn the_cluster_always_holds_min_insync_replicas() {
    const KEY: &str = "min.insync.replicas";
    let topic = Target::get().create_topic(1, &[]);
    let setting = describe(&mut Target::get().connect(), (TOPIC, &topic.name), KEY).unwrap();
    assert_eq!(synonyms(&setting), [(KEY, Some("1"), 3), (KEY, Some("1"), 5)]);
    assert_eq!(replace((BROKER, ""), &[], 2).0, ErrorCode::INVALID_CONFIG);
}

#[test]
fn the_root_logger_is_described() {
    let root = describe(&mut Target::get().connect(), (BROKER_LOGGER, &node_id()), "root").unwrap();
    assert_eq!((root.config_source, root.read_only, root.config_type, root.synonyms.len()), (6, false, 0, 0));
    assert!(root.value.is_some());
}

#[test]
fn resources_are_listed_by_type() {
    let (topic, id) = (Target::get().create_topic(1, &[]).name, Str::from(node_id()));
    let list = |kinds: &[i8], version| {
        let request = ListConfigResourcesRequest { resource_types: kinds.to_vec() };
        let response = Target::get().connect().call(&request, version).unwrap();
        let found: Vec<_> =
            response.config_resources.into_iter().map(|it| (it.resource_type, it.resource_name)).collect();
        (response.error_code, found)
    };
    let nodes = vec![(BROKER_LOGGER, id.clone()), (BROKER, id)];
    assert_eq!(list(&[BROKER, BROKER_LOGGER, BROKER], 1), (ErrorCode::NONE, nodes.clone()));
    let all = list(&[], 1).1;
    assert!(all.contains(&(TOPIC, topic)) && nodes.iter().all(|node| all.contains(node)));
    assert_eq!(list(&[CLIENT_METRICS], 1), (ErrorCode::NONE, vec![]));
    assert_eq!(list(&[], 0), (ErrorCode::NONE, vec![]));
    assert_eq!(list(&[TOPIC, 3], 1), (ErrorCode::UNSUPPORTED_VERSION, vec![]));
}

/// Kafka takes each of these.
#[test]
fn what_would_do_nothing_is_refused_with_the_reason() {
    if Target::get().is_kafka() {
        return;
    }
    let id = node_id();
    for (resource, key, value, reason) in [
        ((BROKER, &*id), "num.io.threads", "9", "threads and files are not Kafka's"),
        ((BROKER, &*id), "listeners", "PLAINTEXT://127.0.0.1:0", "only at start"),
        ((BROKER, ""), "retention.ms", "9", "Did you mean log.retention.ms?"),
        ((CLIENT_METRICS, "m"), "interval.ms", "5000", "no client metrics"),
    ] {
        let (code, message) = try_alter(&mut Target::get().connect(), resource, &[(SET, key, value)]).unwrap_err();
        assert!(code == ErrorCode::INVALID_REQUEST && message.contains(reason), "{key}: {code} {message}");
    }
}

#[test]
fn an_illegal_topic_name_is_refused_as_such() {
    let resource = (TOPIC, "with space");
    assert_eq!(replace(resource, &[], 2).0, ErrorCode::INVALID_TOPIC_EXCEPTION);
    let refusal = try_alter(&mut Target::get().connect(), resource, &[(SET, "retention.ms", "1")]).unwrap_err();
    assert_eq!(refusal.0, ErrorCode::INVALID_TOPIC_EXCEPTION);
    // An edit that cannot be made at all is refused first.
    let refusal = try_alter(&mut Target::get().connect(), resource, &[(APPEND, "retention.ms", "1")]).unwrap_err();
    assert_eq!(refusal.0, ErrorCode::INVALID_CONFIG);
}
