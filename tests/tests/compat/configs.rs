//! DescribeConfigs, and the checks on a topic's settings.

use bobbin_protocol::messages::MetadataRequest;
use bobbin_protocol::messages::create_topics_request::{CreatableTopic, CreatableTopicConfig, CreateTopicsRequest};
use bobbin_protocol::messages::describe_configs_request::{DescribeConfigsRequest, DescribeConfigsResource};
use bobbin_protocol::messages::describe_configs_response::{DescribeConfigsResourceResult, DescribeConfigsResult};
use bobbin_protocol::{ErrorCode, Request, Str};
use bobbin_tests::{Target, unique_name};

const TOPIC: i8 = 2;
const BROKER: i8 = 4;

const FROM_TOPIC: i8 = 1;
const FROM_FILE: i8 = 4;
const FROM_DEFAULT: i8 = 5;

fn resource(resource_type: i8, name: &str, keys: &[&'static str]) -> DescribeConfigsResource {
    let configuration_keys = (!keys.is_empty()).then(|| keys.iter().copied().map(Str::from).collect());
    DescribeConfigsResource { resource_type, resource_name: Str::copy_from(name), configuration_keys }
}

fn describe(resources: Vec<DescribeConfigsResource>, in_full: bool, version: i16) -> Vec<DescribeConfigsResult> {
    let request = DescribeConfigsRequest { resources, include_synonyms: in_full, include_documentation: in_full };
    Target::get().connect().call(&request, version).unwrap().results
}

fn setting<'a>(result: &'a DescribeConfigsResult, name: &str) -> &'a DescribeConfigsResourceResult {
    result.configs.iter().find(|setting| &*setting.name == name).unwrap_or_else(|| panic!("no {name} in {result:?}"))
}

fn value(setting: &DescribeConfigsResourceResult) -> (Option<&str>, i8) {
    (setting.value.as_deref(), setting.config_source)
}

pub fn synonyms(setting: &DescribeConfigsResourceResult) -> Vec<(&str, Option<&str>, i8)> {
    setting.synonyms.iter().map(|synonym| (&*synonym.name, synonym.value.as_deref(), synonym.source)).collect()
}

pub fn node_id() -> String {
    Target::get().connect().call(&MetadataRequest::default(), 12).unwrap().brokers[0].node_id.to_string()
}

#[test]
fn a_topic_shows_its_own_settings_over_the_defaults_at_every_version() {
    let topic =
        Target::get().create_topic(1, &[("max.message.bytes", "1048588"), ("cleanup.policy", "compact, delete")]);
    for version in DescribeConfigsRequest::VERSIONS {
        let result = &describe(vec![resource(TOPIC, &topic.name, &[])], true, version)[0];
        assert_eq!(
            (result.error_code, &result.resource_name, result.configs.len()),
            (ErrorCode::NONE, &topic.name, 37)
        );
        assert!(result.configs.iter().all(|setting| !setting.read_only && !setting.is_sensitive));
        assert_eq!(value(setting(result, "cleanup.policy")), (Some("compact,delete"), FROM_TOPIC));
        assert_eq!(value(setting(result, "min.cleanable.dirty.ratio")), (Some("0.5"), FROM_DEFAULT));
        assert_eq!(value(setting(result, "flush.ms")), (Some("9223372036854775807"), FROM_DEFAULT));

        let set_to_its_default = setting(result, "max.message.bytes");
        assert_eq!(value(set_to_its_default), (Some("1048588"), FROM_TOPIC));
        assert_eq!(
            synonyms(set_to_its_default),
            [("max.message.bytes", Some("1048588"), FROM_TOPIC), ("message.max.bytes", Some("1048588"), FROM_DEFAULT)]
        );
        if version >= 3 {
            assert_eq!(set_to_its_default.config_type, 3);
            assert!(set_to_its_default.documentation.as_ref().is_some_and(|text| !text.is_empty()));
        }
    }
}

#[test]
fn only_what_is_asked_for_is_sent() {
    let topic = Target::get().create_topic(1, &[("segment.ms", "5000")]);
    let result = &describe(vec![resource(TOPIC, &topic.name, &["segment.ms", "no.such.key"])], false, 4)[0];
    let [only] = &result.configs[..] else { panic!("{result:?}") };
    assert_eq!((value(only), synonyms(only), &only.documentation), ((Some("5000"), FROM_TOPIC), vec![], &None));
}

#[test]
fn a_broker_shows_sources_and_hides_secrets() {
    let id = node_id();
    let result = &describe(vec![resource(BROKER, &id, &[])], true, 4)[0];
    assert_eq!(value(setting(result, "node.id")), (Some(id.as_str()), FROM_FILE));
    assert_eq!(value(setting(result, "broker.id")).0, Some(id.as_str()));
    assert_eq!(
        synonyms(setting(result, "offsets.topic.replication.factor")),
        [
            ("offsets.topic.replication.factor", Some("1"), FROM_FILE),
            ("offsets.topic.replication.factor", Some("3"), FROM_DEFAULT)
        ]
    );
    let unset = setting(result, "log.roll.jitter.ms");
    assert_eq!(value(unset), (None, FROM_DEFAULT));
    assert_eq!(synonyms(unset), []);
    assert!(setting(result, "delete.topic.enable").read_only && !setting(result, "message.max.bytes").read_only);
    let secret = setting(result, "ssl.key.password");
    assert_eq!((secret.is_sensitive, &secret.value, secret.config_type), (true, &None, 9));
}

#[test]
fn each_resource_fails_alone() {
    let resources = vec![
        resource(TOPIC, &unique_name("missing"), &[]),
        resource(TOPIC, "no spaces", &[]),
        resource(BROKER, "987654", &[]),
        resource(BROKER, "one", &[]),
        resource(BROKER, "", &["message.max.bytes"]),
    ];
    let results = describe(resources, true, 4);
    assert_eq!(
        results.iter().map(|result| result.error_code).collect::<Vec<_>>(),
        [
            ErrorCode::UNKNOWN_TOPIC_OR_PARTITION,
            ErrorCode::INVALID_TOPIC_EXCEPTION,
            ErrorCode::INVALID_REQUEST,
            ErrorCode::INVALID_REQUEST,
            ErrorCode::NONE
        ]
    );
    assert!(results.iter().all(|result| result.configs.is_empty()));
}

#[test]
fn a_resource_may_be_repeated_but_not_without_end() {
    let results = describe(vec![resource(BROKER, &node_id(), &["node.id"]); 100], false, 4);
    assert_eq!((results[0].configs.len(), &results[1]), (1, &results[0]));
    let expected = if Target::get().is_kafka() { ErrorCode::NONE } else { ErrorCode::INVALID_REQUEST };
    assert_eq!(results[99].error_code, expected);
}

fn refusal(configs: &[(&'static str, &'static str)]) -> Option<String> {
    let configs =
        configs.iter().map(|&(name, value)| CreatableTopicConfig { name: name.into(), value: Some(value.into()) });
    let topic = CreatableTopic {
        name: unique_name("topic"),
        num_partitions: 1,
        replication_factor: 1,
        configs: configs.collect(),
        ..Default::default()
    };
    let request = CreateTopicsRequest { topics: vec![topic], timeout_ms: 30_000, validate_only: true };
    let result = Target::get().connect().call(&request, 7).unwrap().topics.remove(0);
    assert!([ErrorCode::NONE, ErrorCode::INVALID_CONFIG].contains(&result.error_code), "{result:?}");
    result.error_code.is_error().then(|| result.error_message.unwrap().to_string())
}

#[test]
fn a_bad_topic_setting_is_refused_in_kafkas_words() {
    assert_eq!(refusal(&[("colour", "red")]).unwrap(), "Unknown topic config name: colour");
    for (name, value, reason) in [
        ("retention.ms", "soon", "Not a number of type LONG"),
        ("max.message.bytes", "3000000000", "Not a number of type INT"),
        ("segment.bytes", "1000", "Value must be at least 1048576"),
        ("compression.lz4.level", "18", "Value must be no more than 17"),
        ("compression.gzip.level", "0", "Value must be between 1 and 9 or equal to -1"),
        ("min.cleanable.dirty.ratio", "1.5", "Value must be no more than 1"),
        ("preallocate", "yes", "Expected value to be either true or false"),
        ("cleanup.policy", "shred", "String must be one of: compact, delete"),
        ("message.timestamp.type", "createtime", "String must be one of: CreateTime, LogAppendTime"),
    ] {
        assert_eq!(
            refusal(&[(name, value)]),
            Some(format!("Invalid value {value} for configuration {name}: {reason}"))
        );
    }
}

#[test]
fn edge_cases_are_judged_as_kafka_judges_them() {
    let cases: &[(&[_], bool)] = &[
        (&[("cleanup.policy", "")], true),
        (&[("cleanup.policy", "delete,delete")], true),
        (&[("cleanup.policy", "delete,")], false),
        (&[("retention.ms", " +5 "), ("preallocate", "TRUE")], true),
        (&[("retention.ms", "")], false),
        (&[("internal.segment.bytes", "100")], true),
        (
            &[("leader.replication.throttled.replicas", "0:1,1:1"), ("follower.replication.throttled.replicas", "*")],
            true,
        ),
        (&[("leader.replication.throttled.replicas", "all")], false),
        (&[("min.compaction.lag.ms", "2"), ("max.compaction.lag.ms", "1")], false),
        (&[("remote.storage.enable", "true")], false),
        (&[("remote.storage.enable", "false"), ("local.retention.ms", "1000")], true),
    ];
    let misjudged: Vec<_> =
        cases.iter().filter(|(configs, is_valid)| refusal(configs).is_none() != *is_valid).collect();
    assert!(misjudged.is_empty(), "{misjudged:?}");
}
