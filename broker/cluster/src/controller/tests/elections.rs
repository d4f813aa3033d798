//! Who may lead when the in-sync set runs out, and elections on request.

use super::*;

/// Replicas 1, 2 and 3 with a minimum of 2, after 3, 2 and 1 have failed in that order.
fn all_fenced() -> Cluster {
    let mut cluster = Cluster::with(&[1, 2, 3], 2);
    [3, 2, 1].into_iter().for_each(|id| cluster.fence(id));
    cluster
}

/// As [`all_fenced`], with 1 and 2 back after losing records.
fn all_lossy() -> Cluster {
    let mut cluster = all_fenced();
    [1, 2].into_iter().for_each(|id| cluster.start(node(id, 2), true));
    assert_eq!(cluster.state(), "no leader, last eligible [1, 2]");
    cluster
}

/// KIP-966.
#[test]
fn only_those_that_leave_a_set_under_its_minimum_are_eligible() {
    let mut cluster = all_fenced();
    assert_eq!(cluster.state(), "no leader, eligible [1, 2]");
    cluster.unfence(3);
    assert_eq!(cluster.state(), "no leader, eligible [1, 2]");
    cluster.start(node(2, 2), false);
    assert_eq!(cluster.state(), "leader 2, in sync [2], eligible [1]");
    assert!(cluster.controller.take_notices().is_empty());
}

/// KIP-966.
#[test]
fn eligibility_ends_when_the_set_is_back_at_its_minimum() {
    let mut cluster = all_fenced();
    [1, 3].into_iter().for_each(|id| cluster.unfence(id));
    cluster.propose(&[1, 3]);
    assert_eq!(cluster.state(), "leader 1, in sync [1, 3]");
}

/// KIP-966: the high watermark moves again, and leaves the eligible replicas behind.
#[test]
fn eligibility_ends_when_the_minimum_comes_down_to_the_set() {
    for owner in [ConfigOwner::Topic("t".into()), ConfigOwner::Node(None)] {
        let mut cluster = Cluster::with(&[1, 2, 3], 2);
        cluster.propose(&[1]);
        assert_eq!(cluster.state(), "leader 1, in sync [1], eligible [2, 3]");
        cluster.set(owner, MIN_INSYNC_REPLICAS, "1");
        assert_eq!(cluster.state(), "leader 1, in sync [1]");
    }
}

#[test]
fn eligibility_outlasts_a_lower_minimum_while_nobody_leads() {
    let mut cluster = all_fenced();
    cluster.set(ConfigOwner::Node(None), MIN_INSYNC_REPLICAS, "1");
    assert_eq!(cluster.state(), "no leader, eligible [1, 2]");
}

/// KIP-966.
#[test]
fn a_node_that_may_have_lost_records_is_no_longer_eligible() {
    for (returning, is_lossy) in [(node(1, 2), true), (Node { folder_id: Uuid([7; 16]), ..node(1, 2) }, false)] {
        let mut cluster = all_fenced();
        cluster.start(returning, is_lossy);
        assert_eq!(cluster.state(), "no leader, eligible [2], last eligible [1]");
    }
}

/// KIP-966's unclean recovery.
#[test]
fn the_longest_log_leads_once_all_that_matter_have_reported() {
    let mut cluster = all_lossy();
    cluster.unfence(3);
    cluster.report_end(1, 3, 900);
    cluster.report_end(2, 4, 50);
    assert!(cluster.partition().awaits_log_ends());
    cluster.report_end(3, 4, 40);
    assert_eq!(cluster.state(), "leader 2, in sync [2], last eligible [1]");
    let notice = "node 2 was made leader of t-0 as it has the longest log, and may lack acknowledged records";
    assert_eq!(cluster.controller.take_notices(), [notice]);
}

#[test]
fn log_ends_are_awaited_from_a_fenced_node_only_if_it_was_last_eligible() {
    let mut cluster = all_lossy();
    cluster.fence(2);
    cluster.report_end(1, 0, 5);
    assert!(cluster.partition().awaits_log_ends());
    cluster.unfence(2);
    cluster.report_end(2, 0, 5);
    assert_eq!(cluster.state(), "leader 1, in sync [1], last eligible [2]");
}

#[test]
fn the_runner_up_is_awaited_if_the_longest_log_is_lost_before_it_is_copied() {
    let mut cluster = all_lossy();
    [1, 2].into_iter().for_each(|id| cluster.report_end(id, 0, 50));
    cluster.fence(2);
    cluster.start(node(1, 2), true);
    cluster.unfence(3);
    cluster.report_end(1, 0, 0);
    cluster.report_end(3, 0, 10);
    assert!(cluster.partition().awaits_log_ends());
    cluster.unfence(2);
    cluster.report_end(2, 0, 50);
    assert_eq!(cluster.state(), "leader 2, in sync [2], last eligible [1]");
    cluster.propose(&[2, 3]);
    assert_eq!(cluster.state(), "leader 2, in sync [2, 3]");
}

#[test]
fn an_unclean_election_gives_up_on_the_last_eligible() {
    let mut cluster = all_lossy();
    cluster.fence(2);
    assert_eq!(cluster.elect(Election::Unclean), ErrorCode::NONE);
    assert_eq!(cluster.state(), "leader 1, in sync [1]");
}

#[test]
fn a_log_end_does_not_outlast_the_run_that_reported_it() {
    let mut cluster = all_lossy();
    cluster.report_end(1, 0, 100);
    cluster.start(node(1, 2), true);
    cluster.report_end(2, 0, 50);
    cluster.report_end(1, 0, 10);
    assert_eq!(cluster.state(), "leader 2, in sync [2], last eligible [1]");
}

#[test]
fn a_sole_replica_leads_again_at_once_whatever_it_lost() {
    let mut cluster = Cluster::with(&[1], 2);
    cluster.start(node(1, 2), false);
    assert!(cluster.controller.take_notices().is_empty());
    cluster.start(node(1, 2), true);
    assert_eq!((cluster.state().as_str(), cluster.controller.take_notices().len()), ("leader 1, in sync [1]", 1));
}

/// KIP-106.
#[test]
fn turning_unclean_elections_on_gives_an_offline_partition_a_leader() {
    for owner in [ConfigOwner::Topic("t".into()), ConfigOwner::Node(None)] {
        let mut cluster = all_fenced();
        cluster.unfence(3);
        cluster.set(owner, UNCLEAN, "true");
        assert_eq!((cluster.state().as_str(), cluster.controller.take_notices().len()), ("leader 3, in sync [3]", 1));
    }
}

#[test]
fn a_topic_may_forbid_the_unclean_elections_that_the_settings_file_allows() {
    for (of_topic, expected) in [(None, Some(NodeId(3))), (Some("false"), None)] {
        let mut cluster = all_fenced();
        of_topic.into_iter().for_each(|value| cluster.set(ConfigOwner::Topic("t".into()), UNCLEAN, value));
        cluster.settings = BrokerSettings::from_pairs(&[(UNCLEAN, "true")]).unwrap();
        cluster.fail_over();
        cluster.unfence(3);
        assert_eq!(cluster.partition().leader, expected);
    }
}

/// KIP-460.
#[test]
fn an_unclean_election_on_request_needs_an_offline_partition_and_a_live_replica() {
    let mut cluster = all_fenced();
    assert_eq!(cluster.elect(Election::Unclean), ErrorCode::ELIGIBLE_LEADERS_NOT_AVAILABLE);
    cluster.unfence(3);
    assert_eq!(cluster.elect(Election::Unclean), ErrorCode::NONE);
    assert_eq!(cluster.state(), "leader 3, in sync [3]");
    assert_eq!(cluster.elect(Election::Unclean), ErrorCode::ELECTION_NOT_NEEDED);
}

/// KIP-183.
#[test]
fn the_preferred_leader_takes_over_only_when_it_is_in_sync() {
    let mut cluster = Cluster::with(&[1, 2], 1);
    assert_eq!(cluster.elect(Election::Preferred), ErrorCode::ELECTION_NOT_NEEDED);
    cluster.start(node(1, 2), false);
    cluster.decide(Controller::balance_leaders);
    assert_eq!(cluster.elect(Election::Preferred), ErrorCode::PREFERRED_LEADER_NOT_AVAILABLE);
    cluster.propose(&[1, 2]);
    assert_eq!(cluster.elect(Election::Preferred), ErrorCode::NONE);
    assert_eq!((cluster.state().as_str(), cluster.partition().leader_epoch.0), ("leader 1, in sync [1, 2]", 2));
}

#[test]
fn balancing_gives_partitions_back_to_their_preferred_leaders() {
    let mut cluster = Cluster::with(&[1, 2], 1);
    cluster.reassign(&[2, 1]);
    cluster.decide(Controller::balance_leaders);
    assert_eq!(cluster.state(), "leader 2, in sync [1, 2]");
}

/// KIP-460.
#[test]
fn an_election_for_all_partitions_lists_those_that_needed_one() {
    let mut cluster = Cluster::with(&[1, 2], 1);
    cluster.create("u", 3);
    cluster.reassign(&[2, 1]);
    let reply = cluster.ask(ONE, Command::ElectLeaders { election: Election::Preferred, partitions: None });
    assert_eq!(outcomes(reply), [("t".into(), vec![(0, Ok(()))]), ("u".into(), vec![])]);
}

#[test]
fn an_election_for_a_partition_that_is_not_there_is_refused() {
    let partitions = Some(vec![("t".into(), vec![-1, 1]), ("é".repeat(9000).into(), vec![0])]);
    let reply = Cluster::with(&[1], 1).ask(ONE, Command::ElectLeaders { election: Election::Unclean, partitions });
    assert_eq!(codes(reply), [ErrorCode::UNKNOWN_TOPIC_OR_PARTITION; 3]);
}
