//! A group's own settings: the resource GROUP in the four requests about settings.

use bobbin_protocol::messages::describe_configs_request::DescribeConfigsResource;
use bobbin_protocol::messages::{DescribeConfigsRequest, IncrementalAlterConfigsRequest, ListConfigResourcesRequest};
use bobbin_tests::configs::{self, APPEND, DELETE, alteration, shown, try_alter};

use super::*;
use crate::alter_configs::{assert_refused, replace};
use crate::configs::synonyms;

const SESSION: &str = "consumer.session.timeout.ms";
const HEARTBEAT: &str = "consumer.heartbeat.interval.ms";
const INTERVAL: &str = "consumer.assignment.interval.ms";

const FROM_DEFAULT: i8 = 5;
const FROM_GROUP: i8 = 8;

#[test]
fn any_name_shows_the_brokers_defaults() {
    let (name, mut connection) = (unique_name("group"), Target::get().connect());
    for (key, value) in [(SESSION, "45000"), (HEARTBEAT, "5000"), (INTERVAL, "1000")] {
        let setting = configs::describe(&mut connection, (GROUP, &name), key).unwrap();
        assert_eq!((setting.value.as_deref(), setting.config_source), (Some(value), FROM_DEFAULT));
        assert_eq!((setting.read_only, setting.is_sensitive, setting.config_type), (false, false, 3));
        assert_eq!(synonyms(&setting), [(&*format!("group.{key}"), Some(value), FROM_DEFAULT)]);
    }
    let resources = vec![DescribeConfigsResource { resource_type: GROUP, ..Default::default() }];
    let unnamed = connection.call(&DescribeConfigsRequest { resources, ..Default::default() }, 4).unwrap();
    assert_eq!(unnamed.results[0].error_code, ErrorCode::INVALID_REQUEST);
    assert_eq!(unnamed.results[0].error_message.as_deref(), Some("Group name must not be empty"));
}

#[test]
fn settings_are_stored_listed_replaced_and_deleted() {
    let (name, mut connection) = (unique_name("any name / at all"), Target::get().connect());
    let resource = (GROUP, &*name);
    let is_listed = || {
        let request = ListConfigResourcesRequest { resource_types: vec![GROUP] };
        let listed = Target::get().connect().call(&request, 1).unwrap().config_resources;
        listed.iter().any(|it| (it.resource_type, &*it.resource_name) == resource)
    };
    let resources = vec![alteration(resource, &[(SET, INTERVAL, "1")])];
    let trial = connection.call(&IncrementalAlterConfigsRequest { resources, validate_only: true }, 1).unwrap();
    assert_eq!((trial.responses[0].error_code, is_listed()), (OK, false));

    alter(&mut connection, resource, &[(SET, SESSION, "50000")]);
    let setting = shown(&mut connection, resource, SESSION, "50000");
    let inherited = ("group.consumer.session.timeout.ms", Some("45000"), FROM_DEFAULT);
    assert_eq!(synonyms(&setting), [(SESSION, Some("50000"), FROM_GROUP), inherited]);
    assert_eq!((setting.config_source, is_listed()), (FROM_GROUP, true));
    shown(&mut connection, resource, INTERVAL, "1000");

    assert_eq!(replace(resource, &[(HEARTBEAT, "6000")], 2), (OK, None));
    shown(&mut connection, resource, HEARTBEAT, "6000");
    assert_eq!(shown(&mut connection, resource, SESSION, "45000").config_source, FROM_DEFAULT);

    alter(&mut connection, resource, &[(DELETE, HEARTBEAT, ""), (DELETE, "share.isolation.level", "")]);
    shown(&mut connection, resource, HEARTBEAT, "5000");
    assert!(!is_listed());
}

#[test]
fn values_must_lie_within_the_brokers_bounds() {
    let name = unique_name("group");
    let group = (GROUP, &*name);
    let unordered = "consumer.session.timeout.ms must be greater than consumer.heartbeat.interval.ms";
    assert_refused(
        ErrorCode::INVALID_CONFIG,
        &[
            (group, &[(SET, SESSION, "60001")], &format!("{SESSION} must be in the range 100 to 60000 inclusive.")),
            (group, &[(SET, HEARTBEAT, "49")], &format!("{HEARTBEAT} must be in the range 50 to 15000 inclusive.")),
            (group, &[(SET, INTERVAL, "15001")], &format!("{INTERVAL} must be in the range 0 to 15000 inclusive.")),
            (group, &[(SET, SESSION, "5000")], unordered),
            (group, &[(SET, SESSION, "7000"), (SET, HEARTBEAT, "8000")], unordered),
            (
                group,
                &[(SET, SESSION, "0")],
                &format!("Invalid value 0 for configuration {SESSION}: Value must be at least 1"),
            ),
            (
                group,
                &[(SET, SESSION, "x")],
                &format!("Invalid value x for configuration {SESSION}: Not a number of type INT"),
            ),
            (group, &[(SET, "session.timeout.ms", "1")], "Unknown group config name: session.timeout.ms"),
            (group, &[(APPEND, SESSION, "1")], &format!("Can't APPEND to key {SESSION} because its type is not LIST.")),
        ],
    );
    let unnamed = ((GROUP, ""), &[(SET, SESSION, "50000")][..], "Default group resources are not allowed.");
    assert_refused(ErrorCode::INVALID_REQUEST, &[unnamed]);
}

#[test]
fn a_change_is_judged_together_with_the_settings_that_stay() {
    let mut group = TestGroup::new(Target::get().address());
    configure(&mut group, &[(SESSION, "1000"), (HEARTBEAT, "500")]);
    for edit in [(DELETE, HEARTBEAT, ""), (SET, SESSION, "500")] {
        let refusal = try_alter(&mut group.connection, (GROUP, &group.id), &[edit]).unwrap_err();
        assert_eq!(refusal.0, ErrorCode::INVALID_CONFIG);
    }
}

/// Kafka takes each of these.
#[test]
fn the_settings_of_other_kinds_of_group_are_refused_with_the_reason() {
    let (name, mut connection) = (unique_name("group"), Target::get().connect());
    for (key, value) in [("share.auto.offset.reset", "earliest"), ("streams.num.standby.replicas", "1")] {
        let message =
            format!("Cannot set {key}: it would have no effect, because Bobbin has no share or streams groups");
        let expected = if Target::get().is_kafka() { Ok(()) } else { Err((ErrorCode::INVALID_CONFIG, message)) };
        assert_eq!(try_alter(&mut connection, (GROUP, &name), &[(SET, key, value)]), expected);
    }
}

#[test]
fn a_running_group_takes_a_new_heartbeat_interval_without_a_rebalance() {
    let (mut group, _, mut a) = group_of_one(1);
    let epoch = a.epoch;
    configure(&mut group, &[(HEARTBEAT, "7000")]);
    let response = a.heartbeat();
    assert_eq!((response.heartbeat_interval_ms, response.member_epoch), (7000, epoch));
}

/// KIP-1263.
#[test]
fn changes_within_the_assignment_interval_share_one_assignment() {
    let (mut group, topic, mut a) = group_of_one(3);
    let epoch = a.epoch;
    configure(&mut group, &[(INTERVAL, "15000")]);
    let [mut b, mut c] = ["b", "c"].map(|id| TestConsumer::new(&group, id, &[&topic]).joined());
    assert_eq!((b.epoch, c.epoch, a.heartbeat().assignment), (epoch, epoch, None));
    assert_eq!(standing(&mut group), ("Assigning".into(), epoch + 2, epoch));
    configure(&mut group, &[(INTERVAL, "100")]);
    settle(&mut group, &mut [&mut a, &mut b, &mut c], 3);
    assert_eq!([a, b, c].map(|member| (member.epoch, member.owned.len())), [(epoch + 2, 1); 3]);
}
