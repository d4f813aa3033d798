//! Many live groups on one topic, half of them classic and half KIP-848.

use std::collections::BTreeMap;
use std::time::{Duration, SystemTime, UNIX_EPOCH};

use anyhow::{Context, Result, ensure};
use bobbin_protocol::Str;
use bobbin_protocol::batch::{BatchBuilder, Compression};
use bobbin_protocol::messages::offset_fetch_request::OffsetFetchRequestGroup;
use bobbin_protocol::messages::{
    ConsumerGroupDescribeRequest, DescribeGroupsRequest, FindCoordinatorRequest, ListGroupsRequest, OffsetFetchRequest,
};

use super::calls;
use super::figures::{Figures, Growth, Quantity};
use super::members::{MEMBERS, Member, PARTITIONS_PER_MEMBER, SESSION_TIMEOUT_MS, form_group};
use super::trial::{Cost, Trial};
use crate::admin::{Node, Topic};
use crate::compare::{Broker, PATIENCE, Wire, wait_until};

const PARTITIONS: usize = MEMBERS * PARTITIONS_PER_MEMBER;
/// In each partition. More than any member commits, so that all have a lag.
const RECORDS: i64 = 10_000;
const HEARTBEATS: u32 = 5000;
const COMMITS: u32 = 1000;
const IDLE: Duration = Duration::from_secs(1);
/// A node shows the lag of no more groups.
const SHOWN_GROUPS: u32 = 2000;

pub fn run(trial: &Trial, figures: &mut Figures) -> Result<()> {
    calls::allow_connections((trial.size + 1) * MEMBERS as u32)?;
    let (broker, topic) = &mut start(trial)?;
    let mut members = Vec::new();
    let form = Cost::of(broker, |broker| {
        let form = |number| form_group(broker, topic, &format!("group-{number}"), number % 2 == 0);
        (0..trial.size).map(form).try_for_each(|group| group.map(|group| members.extend(group)))
    })?;
    figures.cost("Form them, one by one", Growth::Linear, form);
    let commit = Cost::of(broker, |_| members.iter_mut().try_for_each(|member| member.commit(topic)))?;
    figures.cost("Every member commits", Growth::Linear, commit);
    figures.bytes("Memory, with their connections", Growth::Linear, broker.memory_bytes()?);
    // One of the spans may hold the checkpoints that follow the commits.
    let mut idle = [trial.idle_share(broker, IDLE)?, trial.idle_share(broker, IDLE)?, trial.idle_share(broker, IDLE)?];
    idle.sort_by(f64::total_cmp);
    figures.add("Idle", Growth::Linear, Quantity::ShareOfCore, idle[1]);

    let (heartbeats, commits) = (trial.repeats(HEARTBEATS), trial.repeats(COMMITS));
    let cost = in_turns(broker, &mut members, heartbeats, |member| member.heartbeat(topic))?;
    figures.cost(&format!("{heartbeats} heartbeats"), Growth::Flat, cost);
    let cost = in_turns(broker, &mut members, commits, |member| member.commit(topic))?;
    figures.cost(&format!("{commits} commits"), Growth::Flat, cost);

    let mut node = calls::connect(broker)?;
    figures.cost("List them", Growth::Linear, Cost::median_of(broker, |_| list(&mut node, trial.size))?);
    figures.cost("Describe them", Growth::Linear, Cost::median_of(broker, |_| describe(&mut node, &members))?);
    if trial.size <= SHOWN_GROUPS {
        figures.cost("Scrape their lag", Growth::Linear, Cost::of(broker, |broker| scrape_lag(broker, &members))?);
    }
    let restart = Cost::median(|| {
        broker.kill();
        Cost::of(broker, |broker| broker.start().and_then(|_| check_offsets(broker, &members)))
    })?;
    figures.cost("Start after kill -9, and fetch every offset", Growth::Linear, restart);
    members.iter_mut().try_for_each(|member| {
        member.node = calls::connect(broker)?;
        member.heartbeat(topic).context("a member has lost its place in the restart")
    })
}

/// With a topic that has records, and with the coordinators' own topic.
fn start(trial: &Trial) -> Result<(Broker, Topic)> {
    let session = SESSION_TIMEOUT_MS.to_string();
    let broker = trial.start(&[
        ("group.initial.rebalance.delay.ms", "0"),
        ("group.consumer.assignment.interval.ms", "0"),
        ("group.consumer.session.timeout.ms", &session),
        ("group.consumer.max.session.timeout.ms", &session),
    ])?;
    let topic = calls::create_topic(&broker, "consumed", PARTITIONS as u32, &[])?;
    let (mut builder, now_ms) = (BatchBuilder::new(Compression::None), SystemTime::now().duration_since(UNIX_EPOCH)?);
    (0..RECORDS).for_each(|_| _ = builder.push(now_ms.as_millis() as i64, None, None, &[]));
    Wire::connect(broker.bootstrap())?.produce(&topic.name, std::iter::repeat_n(builder.finish(), PARTITIONS))?;
    let mut node = calls::connect(&broker)?;
    let request = FindCoordinatorRequest { coordinator_keys: vec!["group".into()], ..Default::default() };
    wait_until("a coordinator", PATIENCE, || {
        Ok(node.call(&request)?.coordinators.iter().any(|found| !found.error_code.is_error()))
    })?;
    broker.admin()?.wait_until_served("__consumer_offsets")?;
    Ok((broker, topic))
}

/// The cost of `count` requests, one at a time and each by the next member.
fn in_turns(
    broker: &mut Broker,
    members: &mut [Member],
    count: u32,
    request: impl Fn(&mut Member) -> Result<()>,
) -> Result<Cost> {
    let mut turns = (0..members.len()).cycle();
    Cost::median_of(broker, |_| turns.by_ref().take(count as usize).try_for_each(|at| request(&mut members[at])))
}

fn list(node: &mut Node, count: u32) -> Result<()> {
    let groups = node.call(&ListGroupsRequest::default())?.groups;
    let stable = groups.iter().filter(|group| group.group_state == "Stable").count();
    ensure!(stable == count as usize, "{stable} of {count} groups are listed as stable");
    Ok(())
}

fn describe(node: &mut Node, members: &[Member]) -> Result<()> {
    let ids = |is_classic| {
        let firsts = members.iter().step_by(MEMBERS).filter(|member| member.is_classic == is_classic);
        firsts.map(|member| member.group.clone()).collect()
    };
    let classic = node.call(&DescribeGroupsRequest { groups: ids(true), ..Default::default() })?.groups;
    let others = node.call(&ConsumerGroupDescribeRequest { group_ids: ids(false), ..Default::default() })?.groups;
    let counts = classic.iter().map(|group| group.members.len()).chain(others.iter().map(|group| group.members.len()));
    let described: usize = counts.sum();
    ensure!(described == members.len(), "{described} of {} members are described", members.len());
    Ok(())
}

/// A scrape waits only briefly for the survey that it starts, so this may take several.
fn scrape_lag(broker: &Broker, members: &[Member]) -> Result<()> {
    let lag: i64 = members.iter().map(|member| (RECORDS - member.committed) * member.partitions.len() as i64).sum();
    wait_until("the lag to be shown", PATIENCE, || {
        Ok(broker.counters()?.sum("bobbin_group_lag_records") == Some(lag as f64))
    })
}

/// Fails unless every group has the offsets that its members committed last.
fn check_offsets(broker: &Broker, members: &[Member]) -> Result<()> {
    let all_of = |member: &Member| OffsetFetchRequestGroup {
        group_id: member.group.clone(),
        topics: None,
        ..Default::default()
    };
    let request =
        OffsetFetchRequest { groups: members.iter().step_by(MEMBERS).map(all_of).collect(), ..Default::default() };
    let (mut node, mut groups) = (calls::connect(broker)?, Vec::new());
    wait_until("the groups to be loaded", PATIENCE, || {
        groups = node.call(&request)?.groups;
        Ok(groups.iter().all(|group| !group.error_code.is_error()))
    })?;
    let mut found = BTreeMap::<(&Str, i32), i64>::new();
    for group in &groups {
        let partitions = group.topics.iter().flat_map(|topic| &topic.partitions);
        found.extend(partitions.map(|it| ((&group.group_id, it.partition_index), it.committed_offset)));
    }
    for Member { group, partitions, committed, .. } in members {
        let is_kept = |&partition: &i32| found.get(&(group, partition)) == Some(committed);
        ensure!(partitions.iter().all(is_kept), "{group} has lost offset {committed} of partitions {partitions:?}");
    }
    Ok(())
}
