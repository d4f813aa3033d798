use bobbin_protocol::messages::ListGroupsRequest;
use bobbin_protocol::{ErrorCode, Str};
use bobbin_tests::groups::TestGroup;
use bobbin_tests::{unique_name, wait_for};

use super::cluster;
use crate::partition::{await_state, hand_over, states};
use crate::requests::coordinator;

/// The partition of a coordinator's topic that holds a group or a transactional id with an ASCII name.
pub fn home(group: &str, partition_count: usize) -> i32 {
    let hash = group.bytes().fold(0i32, |hash, byte| hash.wrapping_mul(31).wrapping_add(byte.into()));
    hash.checked_abs().unwrap_or(0) % partition_count as i32
}

fn lists(id: i32, group: &Str) -> bool {
    let listed = cluster().connect(id).call(&ListGroupsRequest::default(), 5).unwrap().groups;
    listed.iter().any(|listed| listed.group_id == *group)
}

/// One test, as a coordinator that moves would disturb any other group.
#[test]
fn a_group_follows_the_leader_of_its_partition_with_its_member_and_its_offsets() {
    let (id, offsets_topic) = (unique_name("group"), Str::from("__consumer_offsets"));
    let topic = cluster().create_topic(1, 3, &[]);
    let first = coordinator(&mut cluster().connect(1), &id);
    assert_eq!([2, 3].map(|broker| coordinator(&mut cluster().connect(broker), &id)), [first; 2]);
    let partition = (&offsets_topic, home(&id, states(&mut cluster().connect(1), &offsets_topic).len()));
    let mut group = TestGroup::named(cluster().address(first), id.clone());
    let mut member = group.member("s").settle("assigned");

    // The third move brings it back to a broker that has known an older state.
    for (round, old) in (0..4).map(|round| (round, (first + round - 1) % 3 + 1)) {
        let commit = member.sign(group.commit_request(&topic, &[(0, round.into())]));
        assert_eq!(group.commit(&commit, 9), [ErrorCode::NONE]);
        let new = old % 3 + 1;
        await_state(&mut cluster().connect(1), partition, "all to be in sync", |state| state.isr_nodes.len() == 3);
        hand_over(cluster(), partition, &[new, old, new % 3 + 1]);
        wait_for("the old coordinator to go", || (member.heartbeat() == ErrorCode::NOT_COORDINATOR).then_some(()));
        assert_eq!(group.commit(&commit, 9), [ErrorCode::NOT_COORDINATOR]);
        assert_eq!(coordinator(&mut group.connection, &id), new);

        group = TestGroup::named(cluster().address(new), id.clone());
        member.connection = cluster().connect(new);
        let committed = [(topic.name.clone(), 0, round.into())];
        if cluster().is_kafka() {
            wait_for("Kafka's high watermark to catch up", || (group.offsets() == committed).then_some(()));
        }
        assert_eq!(group.offsets(), committed);
        assert_eq!((member.heartbeat(), member.sync(&[]).assignment), (ErrorCode::NONE, "assigned".into()));
        assert_eq!((lists(old, &id), lists(new, &id)), (false, true));
    }
}
