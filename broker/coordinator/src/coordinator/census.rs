//! Shows the groups and their commits a few at a time, to a caller that lets other events in between.
//!
//! What it shows may be a moment ahead of what the log has committed, so it is for monitoring and not for clients.

use bobbin_protocol::{Offset, Str};

use super::Coordinator;
use crate::membership::Membership;

/// A group without its members and offsets.
pub struct GroupSummary {
    pub id: Str,
    /// As ListGroups names it.
    pub state: &'static str,
    pub members: usize,
}

impl Coordinator {
    /// The next group in order of id.
    pub fn group_after(&self, id: Option<&str>) -> Option<GroupSummary> {
        let group = self.groups.first_after(id)?;
        let (state, members) = match &group.membership {
            Membership::Classic(classic) => (classic.state_name(), classic.members().count()),
            Membership::Consumer(consumers) => (consumers.state_name(), consumers.member_count()),
        };
        Some(GroupSummary { id: group.id.clone(), state, members })
    }

    /// A group's offsets in order of topic and partition, from that place on. Those of open transactions are left out.
    pub fn commits_from<'a>(
        &'a self,
        group: &str,
        place: (&'a str, i32),
    ) -> impl Iterator<Item = (&'a Str, i32, Offset)> + use<'a> {
        self.groups.get(group).into_iter().flat_map(move |group| group.offsets.committed_from(place))
    }
}
