//! The sender of a request to join a group.

use std::net::IpAddr;

use bobbin_protocol::{Str, Uuid};

use crate::catalog::Viewer;
use crate::records::MAX_STRING_BYTES;

/// From this JoinGroup version, a new member must come back with the id that it is given (KIP-394).
const MEMBER_ID_REQUIRED_VERSION: i16 = 4;

/// What the broker knows about a JoinGroup or a ConsumerGroupHeartbeat beyond its body.
#[derive(Clone, Debug)]
pub struct Joiner {
    pub version: i16,
    pub client_id: Str,
    pub address: IpAddr,
    /// Limits what its regular expression matches. `None` if nothing does.
    pub viewer: Option<Viewer>,
    /// Random bits for a new member's id.
    pub unique: Uuid,
}

impl Joiner {
    /// Whether a dynamic member's first JoinGroup only fetches an id.
    pub(crate) fn must_return_with_id(&self) -> bool {
        self.version >= MEMBER_ID_REQUIRED_VERSION
    }

    /// `<instance id or client id>-<UUID>`, which tools and people expect of a classic group.
    pub(crate) fn new_member_id(&self, instance_id: Option<&str>) -> Str {
        let hex = format!("{:032x}", u128::from_be_bytes(self.unique.0));
        let suffix = format!("-{}-{}-{}-{}-{}", &hex[..8], &hex[8..12], &hex[12..16], &hex[16..20], &hex[20..]);
        let prefix = instance_id.unwrap_or(&self.client_id);
        Str::from(format!("{}{suffix}", &prefix[..prefix.floor_char_boundary(MAX_STRING_BYTES - suffix.len())]))
    }

    /// The address as Java prints it.
    pub(crate) fn host(&self) -> Str {
        Str::from(match self.address.to_canonical() {
            IpAddr::V4(address) => format!("/{address}"),
            IpAddr::V6(address) => format!("/{}", address.segments().map(|part| format!("{part:x}")).join(":")),
        })
    }
}
