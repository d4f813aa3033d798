//! One member of a consumer group.

use std::collections::BTreeSet;
use std::sync::Arc;
use std::time::Duration;

use bobbin_protocol::{ErrorCode, Str};

use super::holding::{Holding, PAUSED_EPOCH};
use crate::assignors::Assignment;
use crate::catalog::Viewer;
use crate::classic::Protocol;
use crate::pattern::Pattern;
use crate::step::{Step, millis};

/// What a member has said about itself.
#[derive(Clone, Default, PartialEq)]
pub(super) struct Profile {
    pub instance_id: Option<Str>,
    pub rack_id: Option<Str>,
    pub client_id: Str,
    pub client_host: Str,
    pub topics: BTreeSet<Str>,
    /// A regular expression for more topics, or empty.
    pub pattern: Str,
    pub rebalance_timeout_ms: i32,
    pub assignor: Option<Str>,
    pub classic: Option<ClassicTerms>,
}

/// What only a member that speaks the classic protocol has.
#[derive(Clone, PartialEq)]
pub(super) struct ClassicTerms {
    pub session_timeout_ms: i32,
    /// Most preferred first, each name once, and at least one.
    pub protocols: Vec<Protocol>,
}

impl Profile {
    pub fn subscribes_like(&self, other: &Profile) -> bool {
        self.topics == other.topics && self.pattern == other.pattern
    }

    pub fn protocols(&self) -> &[Protocol] {
        self.classic.as_ref().map_or(&[], |terms| &terms.protocols)
    }
}

/// Which of the topics that its pattern matches a member may have. Kafka's records have no place for it.
#[derive(Default, PartialEq)]
pub(super) enum Sight {
    #[default]
    Everything,
    Of(Viewer),
    /// From a load until its next heartbeat. Meanwhile it counts as seeing the topics that the group was assigned.
    Forgotten,
}

/// Its profile and its holding are changed only by the roster, which counts what is in them.
#[derive(Default)]
pub(super) struct Member {
    pub id: Str,
    pub profile: Profile,
    /// The profile's pattern, compiled. One from the log that does not compile matches nothing.
    pub pattern: Option<Arc<Pattern>>,
    pub sight: Sight,
    /// Its share of the latest assignment.
    pub target: Assignment,
    pub holding: Holding,
    pub expires_at: Duration,
    /// When it is removed unless it has revoked its partitions or, if it is a classic member, has joined or synced.
    pub must_act_by: Option<Duration>,
}

impl Member {
    pub fn is_classic(&self) -> bool {
        self.profile.classic.is_some()
    }

    pub fn is_paused(&self) -> bool {
        self.holding.epoch == PAUSED_EPOCH
    }

    /// A classic member has chosen its own timeout, and any other gets the group's, or else the broker's.
    pub fn renew_session(&mut self, step: &mut Step, group_timeout_ms: Option<i32>) {
        let timeout_ms = self.profile.classic.as_ref().map(|terms| terms.session_timeout_ms).or(group_timeout_ms);
        self.expires_at = step.deadline_in(millis(timeout_ms.unwrap_or(step.config.consumer.session_timeout_ms)));
    }

    pub fn start_rebalance_timeout(&mut self, step: &mut Step) {
        self.must_act_by = Some(step.deadline_in(millis(self.profile.rebalance_timeout_ms)));
    }

    pub fn deadline(&self) -> Duration {
        self.must_act_by.map_or(self.expires_at, |at| at.min(self.expires_at))
    }

    /// How this member is told that it has sent the wrong epoch with its offsets.
    pub fn wrong_epoch(&self) -> ErrorCode {
        if self.is_classic() { ErrorCode::ILLEGAL_GENERATION } else { ErrorCode::STALE_MEMBER_EPOCH }
    }
}
