//! Carries a group's members, with what they hold, from one protocol to the other.

use std::collections::BTreeSet;

use bobbin_protocol::ErrorCode;
use bobbin_protocol::messages::consumer_group_heartbeat_request::TopicPartitions;
use bobbin_protocol::messages::{ConsumerProtocolAssignment, ConsumerProtocolSubscription};
use bytes::Bytes;

use super::embedded;
use super::group::{ConsumerGroup, FIRST_EPOCH};
use super::holding::{Claim, Grants, Holding, Progress, partitions_of};
use super::member::{Member, Profile};
use super::refusal::Refusal;
use crate::catalog::Catalog;
use crate::classic::{self, ClassicGroup, Protocol};
use crate::records::MemberRecord;
use crate::step::Step;

const UNREADABLE: &str = "a member's subscription or assignment cannot be read";

/// The consumer group that `classic` would become. Nothing is written yet.
pub(crate) fn upgrade(step: &Step, classic: &ClassicGroup, catalog: &impl Catalog) -> Result<ConsumerGroup, Refusal> {
    let config = &step.config.consumer;
    let outcome = if classic.is_empty() {
        Ok(ConsumerGroup::at_epoch(FIRST_EPOCH))
    } else if !config.may_upgrade {
        Err("group.consumer.migration.policy does not allow it")
    } else if !classic.is_of_consumers() {
        Err("its members are not consumers")
    } else if classic.members().count() > config.max_members {
        Err("it has more members than group.consumer.max.size allows")
    } else {
        convert(classic, catalog)
    };
    outcome.map_err(|reason| {
        let message = format!("Classic group {} cannot become a consumer group: {reason}.", step.group_id);
        Refusal::new(ErrorCode::GROUP_ID_NOT_FOUND, message)
    })
}

fn convert(classic: &ClassicGroup, catalog: &impl Catalog) -> Result<ConsumerGroup, &'static str> {
    let mut group = ConsumerGroup::at_epoch(classic.generation());
    let mut claims = Vec::new();
    for member in classic.members() {
        let (member, subscription) = convert_member(member, classic, catalog)?;
        claims.push((member.id.clone(), embedded::owned(&subscription, catalog)));
        group.roster.insert(member);
    }
    for (id, claim) in claims {
        await_revocation(&mut group, &id, &claim);
    }
    let topics = group.roster.topics(catalog);
    let assigned: usize = group.roster.iter().map(|member| partitions_of(&member.target).count()).sum();
    let is_whole = classic.is_stable() && assigned == topics.partition_counts.values().sum();
    group.fingerprint = if is_whole { topics.fingerprint() } else { 0 };
    Ok(group)
}

fn convert_member(
    member: &classic::Member,
    classic: &ClassicGroup,
    catalog: &impl Catalog,
) -> Result<(Member, ConsumerProtocolSubscription), &'static str> {
    // During the first rebalance, and for a member that has just come, there may be no chosen protocol to go by.
    let protocols = &member.terms.protocols;
    let chosen = protocols.iter().find(|offered| Some(&offered.name) == classic.protocol()).or(protocols.first());
    let subscription = chosen.and_then(|protocol| embedded::parse(&protocol.metadata)).ok_or(UNREADABLE)?;
    let identity = Profile {
        instance_id: member.instance_id.clone(),
        client_id: member.client_id.clone(),
        client_host: member.client_host.clone(),
        ..Default::default()
    };
    let profile = embedded::profile(identity, &subscription, &member.terms);
    let mut converted = Member { id: member.id.clone(), profile, ..Default::default() };
    let epoch = classic.generation();
    (converted.holding.epoch, converted.holding.previous_epoch) = (epoch, epoch);
    for (topic, index) in Claim(Some(&assigned(&member.assignment, catalog)?)).partitions() {
        converted.target.entry(topic).or_default().insert(index);
        converted.holding.assigned.insert((topic, index), epoch);
    }
    Ok((converted, subscription))
}

fn assigned(assignment: &Bytes, catalog: &impl Catalog) -> Result<Vec<TopicPartitions>, &'static str> {
    if assignment.is_empty() {
        return Ok(Vec::new());
    }
    let assignment: ConsumerProtocolAssignment = embedded::parse(assignment).ok_or(UNREADABLE)?;
    if assignment.user_data.as_ref().is_some_and(|data| !data.is_empty()) {
        return Err("its assignor gives members data of its own, which the broker's assignors cannot");
    }
    Ok(embedded::assigned(&assignment, catalog))
}

/// Between the two rounds of a cooperative rebalance, a member still reads what is assigned to nobody.
fn await_revocation(group: &mut ConsumerGroup, id: &str, claim: &[TopicPartitions]) {
    let unassigned = Claim(Some(claim)).partitions().filter(|partition| !group.roster.is_held(partition));
    let revoking: Grants = unassigned.map(|partition| (partition, group.epoch)).collect();
    if let Some(member) = group.roster.get(id).filter(|_| !revoking.is_empty()) {
        let holding = Holding { progress: Progress::Revoking, revoking, ..member.holding.clone() };
        group.roster.set_holding(id, holding);
    }
}

/// If `group` has only classic members and may become a classic group, replaces it with that in the log.
pub(crate) fn downgrade(step: &mut Step, group: &mut ConsumerGroup, catalog: &impl Catalog) -> Option<ClassicGroup> {
    let roster = &group.roster;
    let is_allowed = step.config.consumer.may_downgrade && roster.len() <= step.config.max_members;
    if !roster.are_all_classic() || !is_allowed || group.too_large_at == Some(group.epoch) {
        return None;
    }
    // A classic group has one generation, and would fence a member at another. Heartbeats call those that lag to join.
    let generation = roster.iter().next()?.holding.epoch;
    if roster.iter().any(|member| member.holding.epoch != generation) {
        return None;
    }
    let is_settled = group.is_reconciled() && group.covers_topics(catalog);
    let members = roster.iter().map(|member| as_classic(member, catalog));
    let Ok(classic) = ClassicGroup::adopt(step, generation, members, is_settled) else {
        group.too_large_at = Some(group.epoch);
        return None;
    };
    // A tombstone is smaller than the record that has just been written.
    let _ = group.erase(step);
    Some(classic)
}

/// Does a leader's job of watching the topics, for a group that has had no rebalance since its downgrade.
pub(crate) fn watch_topics(step: &mut Step, classic: &mut ClassicGroup, catalog: &impl Catalog) {
    if classic.is_unled() && !is_fully_assigned(classic, catalog) {
        classic.rebalance(step);
    }
}

fn is_fully_assigned(classic: &ClassicGroup, catalog: &impl Catalog) -> bool {
    let assignments = classic.members().filter_map(|it| embedded::parse::<ConsumerProtocolAssignment>(&it.assignment));
    let topics: Vec<_> = assignments.flat_map(|assignment| assignment.assigned_partitions).collect();
    let assigned: BTreeSet<(&str, i32)> =
        topics.iter().flat_map(|it| it.partitions.iter().map(|&index| (it.topic.as_str(), index))).collect();
    let subscribed = classic.known_topics().filter_map(|name| catalog.by_name(name));
    let wanted = subscribed.flat_map(|topic| (0..).take(topic.partition_count).map(move |index| (topic.name, index)));
    assigned.into_iter().eq(wanted)
}

/// Its assignment is what it holds rather than its target, which others may still be reading.
fn as_classic(member: &Member, catalog: &impl Catalog) -> (MemberRecord, Vec<Protocol>) {
    let profile = &member.profile;
    let record = MemberRecord {
        id: member.id.clone(),
        instance_id: profile.instance_id.clone(),
        client_id: profile.client_id.clone(),
        client_host: profile.client_host.clone(),
        rebalance_timeout_ms: profile.rebalance_timeout_ms,
        session_timeout_ms: profile.classic.as_ref().map_or(0, |terms| terms.session_timeout_ms),
        subscription: Bytes::new(),
        assignment: embedded::assignment_of(member, catalog),
    };
    (record, profile.protocols().to_vec())
}
