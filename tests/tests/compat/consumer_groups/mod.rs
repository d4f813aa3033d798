//! The consumer group protocol (KIP-848).

mod describing;
mod fencing;
mod joining;
mod migration;
mod offsets;
mod reconciling;
mod settings;
mod static_members;
mod subscriptions;

use bobbin_protocol::ErrorCode;
use bobbin_protocol::messages::{ConsumerGroupHeartbeatRequest, ConsumerGroupHeartbeatResponse};
use bobbin_tests::configs::{GROUP, SET, alter};
use bobbin_tests::consumers::{Partitions, TestConsumer, describe, partitions, settle};
use bobbin_tests::groups::TestGroup;
use bobbin_tests::{Target, TestTopic, unique_name, wait_for};

const OK: ErrorCode = ErrorCode::NONE;

/// A group that assigns at once, and a topic for it.
fn group_and_topic(partition_count: i32) -> (TestGroup, TestTopic) {
    let mut group = TestGroup::new(Target::get().address());
    configure(&mut group, &[("consumer.assignment.interval.ms", "0")]);
    (group, Target::get().create_topic(partition_count, &[]))
}

/// The same, with a member `a` that owns all partitions.
fn group_of_one(partition_count: i32) -> (TestGroup, TestTopic, TestConsumer) {
    let (mut group, topic) = group_and_topic(partition_count);
    let mut a = TestConsumer::new(&group, "a", &[&topic]).joined();
    settle(&mut group, &mut [&mut a], partition_count as usize);
    (group, topic, a)
}

/// The same, with members `a` and `b` that own two partitions each.
fn group_of_two() -> (TestGroup, TestTopic, TestConsumer, TestConsumer) {
    let (mut group, topic, mut a) = group_of_one(4);
    let mut b = TestConsumer::new(&group, "b", &[&topic]).joined();
    settle(&mut group, &mut [&mut a, &mut b], 4);
    (group, topic, a, b)
}

/// Returns once the coordinator runs by the settings.
fn configure(group: &mut TestGroup, pairs: &[(&str, &str)]) {
    let edits: Vec<_> = pairs.iter().map(|&(key, value)| (SET, key, value)).collect();
    alter(&mut group.connection, (GROUP, &group.id), &edits);
    // Kafka answers first and takes in metadata later, but in order.
    if Target::get().is_kafka() {
        Target::get().create_topic(1, &[]);
    }
}

/// The state, the group's epoch and that of its target assignment.
fn standing(group: &mut TestGroup) -> (String, i32, i32) {
    let described = describe(group);
    (described.group_state.to_string(), described.group_epoch, described.assignment_epoch)
}

fn member_ids(group: &mut TestGroup) -> Vec<String> {
    let mut ids: Vec<_> = describe(group).members.iter().map(|member| member.member_id.to_string()).collect();
    ids.sort();
    ids
}

/// The message is for people, so each broker has its own words. It must name `culprit`.
#[track_caller]
fn assert_refused(response: ConsumerGroupHeartbeatResponse, error_code: ErrorCode, culprit: &str) {
    let error_message = response.error_message.clone();
    assert_eq!(response, ConsumerGroupHeartbeatResponse { error_code, error_message, ..Default::default() });
    assert!(response.error_message.as_ref().is_some_and(|message| message.contains(culprit)), "{response:?}");
}

/// Starts a session that soon runs out, with `last_word`. Other members keep their long ones.
fn start_short_session(group: &mut TestGroup, last_word: impl FnOnce()) {
    let (session, heartbeat) = ("consumer.session.timeout.ms", "consumer.heartbeat.interval.ms");
    configure(group, &[(session, "200"), (heartbeat, "100")]);
    last_word();
    configure(group, &[(session, "45000"), (heartbeat, "5000")]);
}
