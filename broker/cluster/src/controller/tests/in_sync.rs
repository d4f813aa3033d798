//! A leader's changes to its in-sync set, and replicas that fail.

use super::*;

/// KIP-966.
#[test]
fn a_follower_that_lacks_committed_records_does_not_become_or_stay_eligible() {
    let mut cluster = Cluster::with(&[1, 2, 3], 3);
    let without = |cluster: &mut Cluster, node| {
        let change = InSyncChange { lacking: vec![NodeId(node)], ..cluster.proposal(&[1]) };
        cluster.ask(ONE, Command::ChangeInSync(vec![change]));
        cluster.state()
    };
    assert_eq!(without(&mut cluster, 2), "leader 1, in sync [1], eligible [3], last eligible [2]");
    assert_eq!(without(&mut cluster, 3), "leader 1, in sync [1], last eligible [2, 3]");
}

#[test]
fn a_loss_that_is_reported_after_the_node_was_unfenced_does_nothing() {
    let mut cluster = Cluster::with(&[1, 2, 3], 2);
    cluster.ask(ONE, Command::ReportLosses(vec![cluster.id()]));
    assert_eq!(cluster.state(), "leader 1, in sync [1, 2, 3]");
}

/// KIP-497.
#[test]
fn a_leader_changes_its_set_without_a_new_leader_epoch() {
    let mut cluster = Cluster::with(&[1, 2, 3], 2);
    cluster.propose(&[1, 3]);
    assert_eq!(cluster.state(), "leader 1, in sync [1, 3]");
    cluster.propose(&[1, 2, 3]);
    assert_eq!(cluster.state(), "leader 1, in sync [1, 2, 3]");
    assert_eq!((cluster.partition().epoch, cluster.partition().leader_epoch.0), (2, 0));
}

/// KIP-497.
#[test]
fn a_change_from_an_older_partition_epoch_does_nothing() {
    let mut cluster = Cluster::with(&[1, 2, 3], 2);
    let late = cluster.proposal(&[1, 2]);
    cluster.propose(&[1, 3]);
    let before = cluster.partition();
    cluster.ask(ONE, Command::ChangeInSync(vec![late]));
    assert_eq!(cluster.partition(), before);
}

/// KIP-497, and KIP-841 for the fenced node.
#[test]
fn an_unsound_change_raises_the_partition_epoch_and_nothing_else() {
    let mut cluster = Cluster::with(&[1, 2, 3], 2);
    cluster.fence(3);
    for (from, members, leader_epoch) in
        [(1, &[1, 2, 3][..], 0), (1, &[1, 4], 0), (1, &[2], 0), (1, &[], 0), (1, &[1], 1), (2, &[2], 0)]
    {
        let before = cluster.partition();
        let change = InSyncChange { leader_epoch: LeaderEpoch(leader_epoch), ..cluster.proposal(members) };
        cluster.ask(NodeId(from), Command::ChangeInSync(vec![change]));
        assert_eq!(cluster.partition(), Partition { epoch: before.epoch + 1, ..before });
    }
}

/// KIP-903.
#[test]
fn a_follower_that_restarted_after_it_caught_up_does_not_join() {
    let mut cluster = Cluster::with(&[1, 2, 3], 2);
    cluster.propose(&[1, 2]);
    let in_flight = cluster.proposal(&[1, 2, 3]);
    cluster.start(node(3, 2), true);
    assert_eq!(in_flight.partition_epoch, cluster.partition().epoch);
    cluster.ask(ONE, Command::ChangeInSync(vec![in_flight]));
    assert_eq!(cluster.state(), "leader 1, in sync [1, 2]");
}

#[test]
fn a_damaged_replica_starts_afresh_under_another_leader() {
    let mut cluster = Cluster::with(&[1, 2, 3], 2);
    let before = cluster.replica(1);
    cluster.fail(1, true);
    assert_eq!(cluster.state(), "leader 2, in sync [2, 3]");
    assert!(cluster.replica(1).incarnation > before.incarnation && !cluster.replica(1).has_failed);

    let (renewed, late) =
        (cluster.partition(), Failure { partition: cluster.id(), incarnation: before.incarnation, is_damage: true });
    cluster.ask(ONE, Command::ReportFailures(vec![late]));
    assert_eq!(cluster.partition(), renewed);
}

#[test]
fn a_damaged_replica_is_kept_until_there_is_a_leader_to_copy_from() {
    let mut cluster = Cluster::with(&[1, 2], 2);
    let before = cluster.replica(1);
    cluster.fence(2);
    cluster.fail(1, true);
    assert_eq!(cluster.state(), "no leader, eligible [2]");
    assert_eq!(cluster.replica(1), Replica { has_failed: true, is_damaged: true, ..before });
    cluster.unfence(2);
    assert!(cluster.replica(1).incarnation > before.incarnation);
}

#[test]
fn a_damaged_replica_is_not_waited_for() {
    let mut cluster = Cluster::with(&[1, 2], 1);
    cluster.propose(&[1]);
    cluster.fail(1, true);
    cluster.report_end(2, 0, 5);
    assert_eq!((cluster.state().as_str(), cluster.controller.take_notices().len()), ("leader 2, in sync [2]", 1));
}

/// KIP-858.
#[test]
fn a_replica_on_an_offline_disk_stays_out_until_its_node_restarts() {
    let mut cluster = Cluster::with(&[1, 2, 3], 2);
    let before = cluster.replica(1);
    cluster.fail(1, false);
    cluster.propose(&[1, 2, 3]);
    assert_eq!(cluster.state(), "leader 2, in sync [2, 3]");
    cluster.start(node(1, 2), false);
    cluster.propose(&[1, 2, 3]);
    assert_eq!((cluster.state().as_str(), cluster.replica(1)), ("leader 2, in sync [1, 2, 3]", before));
}

#[test]
fn the_last_complete_replica_is_waited_for_while_its_disk_is_offline() {
    let mut cluster = Cluster::with(&[1, 2], 1);
    cluster.propose(&[1]);
    cluster.fail(1, false);
    cluster.report_end(2, 0, 5);
    assert_eq!(cluster.state(), "no leader, last eligible [1]");
    cluster.start(node(1, 2), false);
    cluster.report_end(2, 0, 5);
    cluster.report_end(1, 0, 9);
    assert_eq!(cluster.state(), "leader 1, in sync [1]");
}

#[test]
fn the_only_copy_is_never_given_up() {
    let mut cluster = Cluster::with(&[1], 1);
    for target in [1, 2] {
        cluster.reassign(&[target]);
        let before = cluster.partition();
        cluster.fail(1, true);
        assert_eq!(cluster.partition(), before);
    }
}

fn start_after_repair(cluster: &mut Cluster, id: i32) {
    cluster.register(node(id, 2), true);
    cluster.ask(NodeId(id), Command::ReportRepairs(vec![(cluster.id(), cluster.replica(id).incarnation)]));
    cluster.unfence(id);
}

#[test]
fn a_repaired_replica_starts_afresh_once_another_leads_even_after_a_restart() {
    let mut cluster = Cluster::with(&[1, 2], 2);
    let before = cluster.replica(1);
    cluster.fence(2);
    start_after_repair(&mut cluster, 1);
    cluster.restart(ONE, 2);
    assert_eq!(cluster.state(), "no leader, eligible [2], last eligible [1]");
    assert_eq!(cluster.replica(1), Replica { is_repaired: true, ..before });
    cluster.unfence(2);
    assert_eq!(cluster.state(), "leader 2, in sync [2]");
    assert!(cluster.replica(1).incarnation > before.incarnation && !cluster.replica(1).is_repaired);
}

#[test]
fn a_repaired_replica_leads_and_is_kept_only_if_its_log_is_the_longest() {
    for (other_end, state, is_kept) in [(8, "leader 1, in sync [1]", true), (9, "leader 2, in sync [2]", false)] {
        let mut cluster = Cluster::with(&[1, 2], 1);
        let before = cluster.replica(1);
        cluster.propose(&[1]);
        start_after_repair(&mut cluster, 1);
        cluster.report_end(1, 0, 9);
        cluster.report_end(2, 0, other_end);
        assert_eq!((cluster.state().as_str(), cluster.replica(1) == before), (state, is_kept));
    }
}

#[test]
fn a_repair_that_is_reported_late_or_of_another_incarnation_does_nothing() {
    let mut cluster = Cluster::with(&[1, 2], 1);
    let before = cluster.replica(2);
    cluster.ask(NodeId(2), Command::ReportRepairs(vec![(cluster.id(), before.incarnation)]));
    cluster.fence(2);
    cluster.ask(NodeId(2), Command::ReportRepairs(vec![(cluster.id(), before.incarnation + 1)]));
    assert_eq!(cluster.replica(2), before);
}
