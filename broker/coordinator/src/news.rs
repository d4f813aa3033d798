//! What the log is told of groups' members. It is told at once, so a line may precede a write that then fails.

use tracing::info;

use crate::step::Step;

/// Why a member is no longer in its group.
#[derive(Clone, Copy, PartialEq)]
pub(crate) enum Departure {
    Left,
    SessionTimeout,
    RebalanceTimeout,
    Replaced,
    GroupFull,
    /// Its records did not fit, or were cut short.
    NotStored,
}

impl Departure {
    pub fn timeout(has_session_lapsed: bool) -> Departure {
        if has_session_lapsed { Departure::SessionTimeout } else { Departure::RebalanceTimeout }
    }

    fn reason(self) -> &'static str {
        match self {
            Departure::Left => "it asked to, or an operator did",
            Departure::SessionTimeout => "no heartbeat within its session timeout",
            Departure::RebalanceTimeout => "too slow to rebalance",
            Departure::Replaced => "its instance id has a new holder",
            Departure::GroupFull => "the group is full",
            Departure::NotStored => "its state could not be stored",
        }
    }
}

pub(crate) fn joined(step: &Step, member: &str, instance: Option<&str>, client_id: &str, host: &str) {
    let (group, host) = (&**step.group_id, host.trim_start_matches('/'));
    info!(group, member, instance, client_id, host, "member joined");
}

pub(crate) fn departed(step: &Step, member: &str, why: Departure) {
    info!(group = &**step.group_id, member, reason = why.reason(), "member left");
}

/// `generation` is a consumer group's epoch.
pub(crate) fn assigned(step: &Step, generation: i32, members: usize) {
    info!(group = &**step.group_id, generation, members, "group rebalanced");
}

/// Its subscription has changed, or it leads and has seen the topics change.
pub(crate) fn rejoined(step: &Step, member: &str) {
    info!(group = &**step.group_id, member, "member asked for a rebalance");
}
