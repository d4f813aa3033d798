//! The groups in a golden folder that have members, one of each protocol. A load gives each member a new session.

use bobbin_tests::Node;
use bobbin_tests::configs::{self, SET};
use bobbin_tests::consumers::{self, TestConsumer};
use bobbin_tests::groups::TestGroup;

use crate::survey::settings;
use crate::topic;

const CLASSIC: &str = "classic";
const CONSUMERS: &str = "consumers";

pub fn write(node: &Node) {
    let group = TestGroup::named(node.address(), CLASSIC.into());
    group.member("subscription").with_instance_id("one").settle("assignment");

    let mut group = TestGroup::named(node.address(), CONSUMERS.into());
    configs::alter(
        &mut group.connection,
        (configs::GROUP, CONSUMERS),
        &[(SET, "consumer.session.timeout.ms", "60000")],
    );
    let mut member = TestConsumer::new(&group, "two", &[&topic("codecs")]).with_assignor("range").joined();
    consumers::settle(&mut group, &mut [&mut member], 2);
}

pub fn survey(node: &Node) -> Vec<String> {
    [classic(node), consumers(node)].concat()
}

fn classic(node: &Node) -> Vec<String> {
    let group = TestGroup::named(node.address(), CLASSIC.into()).describe();
    let mut lines = vec![format!("group {CLASSIC}: {}, {}", group.group_state, group.protocol_data)];
    for it in &group.members {
        let (subscription, assignment) = (it.member_metadata.escape_ascii(), it.member_assignment.escape_ascii());
        let instance = it.group_instance_id.as_deref().unwrap();
        lines.push(format!("  member {}, instance {instance}: {subscription}, {assignment}", it.member_id));
    }
    lines
}

fn consumers(node: &Node) -> Vec<String> {
    let mut group = TestGroup::named(node.address(), CONSUMERS.into());
    let settings = settings(&mut group.connection, configs::GROUP, &group.id);
    let group = consumers::describe(&mut group);
    let (state, epoch, assignor) = (&group.group_state, group.group_epoch, &group.assignor_name);
    let mut lines = vec![format!("group {CONSUMERS}: {state}, epoch {epoch}, {assignor}, {settings}")];
    for it in &group.members {
        let held = it.assignment.topic_partitions.iter().map(|it| format!("{} {:?}", it.topic_name, it.partitions));
        lines.push(format!("  member {}, epoch {}: {}", it.member_id, it.member_epoch, held.collect::<String>()));
    }
    lines
}
