//! How partitions pass from one member to another, and what the assignors give.

use super::*;

#[test]
fn a_partition_is_handed_over_only_once_its_owner_has_let_go() {
    let (mut group, topic, mut a) = group_of_one(4);
    let (old, all) = (a.epoch, a.owned.clone());
    let mut b = TestConsumer::new(&group, "b", &[&topic]).joined();
    assert_eq!((b.epoch, b.owned.len()), (old + 1, 0));
    assert_eq!(standing(&mut group), ("Reconciling".into(), old + 1, old + 1));

    a.heartbeat();
    assert_eq!((a.epoch, a.owned.len()), (old, 2), "it is asked to revoke, at its old epoch");
    let one_too_many = a.owned.iter().chain(all.difference(&a.owned).take(1)).copied().collect();
    for request in [a.bare(), a.owning(&all), a.owning(&one_too_many)] {
        let response = a.send(&request);
        assert_eq!((response.error_code, response.member_epoch, response.assignment), (OK, old, None));
        assert_eq!(b.heartbeat().assignment, None);
    }

    let response = a.heartbeat();
    assert_eq!((response.member_epoch, response.assignment), (old + 1, None));
    assert_eq!(standing(&mut group).0, "Reconciling");
    b.heartbeat();
    assert_eq!((b.epoch, b.owned), (old + 1, &all - &a.owned));
    assert_eq!(standing(&mut group).0, "Stable");
}

#[test]
fn free_partitions_do_not_wait_for_those_that_are_still_owned() {
    let (mut group, topic, mut a) = group_of_one(6);
    let mut b = TestConsumer::new(&group, "b", &[&topic]).joined();
    settle(&mut group, &mut [&mut a, &mut b], 6);
    let mut c = TestConsumer::new(&group, "c", &[&topic]).joined();
    for (owner, count) in [(&mut a, 1), (&mut b, 2)] {
        let before = owner.owned.clone();
        owner.heartbeat();
        owner.heartbeat();
        c.heartbeat();
        assert_eq!(c.owned.len(), count);
        assert!(owner.owned.is_subset(&before) && c.owned.is_superset(&(&before - &owner.owned)));
    }
    assert_eq!(standing(&mut group).0, "Stable");
}

#[test]
fn a_revocation_runs_to_its_end_even_if_its_reason_has_gone() {
    let (group, topic, mut a) = group_of_one(4);
    let (old, all) = (a.epoch, a.owned.clone());
    let mut b = TestConsumer::new(&group, "b", &[&topic]).joined();
    a.heartbeat();
    b.heartbeat_at(-1);
    a.send(&a.owning(&all));
    assert_eq!((a.epoch, a.owned.len()), (old, 2));
    a.heartbeat();
    assert_eq!((a.epoch, a.owned), (old + 2, all));
}

#[test]
fn uniform_is_even_and_sticky_as_members_come_and_go() {
    let (mut group, topic) = group_and_topic(7);
    let other = Target::get().create_topic(5, &[]);
    let mut members: Vec<TestConsumer> = Vec::new();
    let owned = |members: &[TestConsumer]| Vec::from_iter(members.iter().map(|member| member.owned.clone()));
    for id in ["a", "b", "c", "d"] {
        let before = owned(&members);
        members.push(TestConsumer::new(&group, id, &[&topic, &other]).joined());
        settle(&mut group, &mut Vec::from_iter(&mut members), 12);
        assert!(members.iter().all(|member| member.owned.len() == 12 / members.len()));
        assert!(members.iter().zip(&before).all(|(member, before)| member.owned.is_subset(before)));
    }
    members.remove(1).heartbeat_at(-1);
    let before = owned(&members);
    settle(&mut group, &mut Vec::from_iter(&mut members), 12);
    assert!(members.iter().zip(&before).all(|(it, before)| it.owned.len() == 4 && it.owned.is_superset(before)));
}

#[test]
fn uniform_makes_up_for_what_only_one_member_reads() {
    let (mut group, shared) = group_and_topic(4);
    let own = Target::get().create_topic(4, &[]);
    let mut a = TestConsumer::new(&group, "a", &[&shared, &own]).joined();
    let mut b = TestConsumer::new(&group, "b", &[&shared]).joined();
    settle(&mut group, &mut [&mut a, &mut b], 8);
    assert_eq!((a.owned, b.owned), (partitions(&own, 0..4), partitions(&shared, 0..4)));
}

#[test]
fn range_co_partitions_with_static_members_first() {
    let (mut group, left) = group_and_topic(5);
    let right = Target::get().create_topic(5, &[]);
    let member = |id| TestConsumer::new(&group, id, &[&left, &right]).with_assignor("range");
    let mut members = [member("z").with_instance_id("i"), member("b"), member("a")].map(TestConsumer::joined);
    settle(&mut group, &mut members.each_mut(), 10);
    let expected = [0..2, 4..5, 2..4].map(|run| &partitions(&left, run.clone()) | &partitions(&right, run));
    assert_eq!(members.map(|member| member.owned), expected);
}

#[test]
fn the_assignor_is_the_one_that_most_members_name() {
    let (mut group, topic, mut a) = group_of_one(2);
    assert_eq!(describe(&mut group).assignor_name, "uniform");
    let epoch = a.epoch;
    a.send(&ConsumerGroupHeartbeatRequest { server_assignor: Some("range".into()), ..a.bare() });
    assert_eq!((describe(&mut group).assignor_name, a.epoch), ("range".into(), epoch + 1));
    TestConsumer::new(&group, "b", &[&topic]).joined();
    assert_eq!(describe(&mut group).assignor_name, "range");
    for id in ["c", "d"] {
        TestConsumer::new(&group, id, &[&topic]).with_assignor("uniform").joined();
    }
    assert_eq!(describe(&mut group).assignor_name, "uniform");
}
