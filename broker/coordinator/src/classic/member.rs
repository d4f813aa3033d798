//! One member of a classic group.

use std::collections::BTreeSet;
use std::time::Duration;

use bobbin_protocol::Str;
use bobbin_protocol::messages::JoinGroupRequest;
use bytes::Bytes;

use crate::joiner::Joiner;
use crate::outbox::Ticket;
use crate::records::MemberRecord;
use crate::step::{Step, millis};

/// How long a member may wait in its very first join, as in Kafka. Its client may have given up and joined under
/// another id, and nothing else would remove it.
const FIRST_JOIN_TIMEOUT: Duration = Duration::from_secs(300);

#[derive(Clone, PartialEq)]
pub(crate) struct Protocol {
    pub name: Str,
    pub metadata: Bytes,
}

/// What a member asks for when it joins.
pub(crate) struct Terms {
    /// Most preferred first, each name once.
    pub protocols: Vec<Protocol>,
    pub session_timeout_ms: i32,
    pub rebalance_timeout_ms: i32,
}

impl Terms {
    pub fn of(request: &JoinGroupRequest, joiner: &Joiner) -> Terms {
        let mut seen = BTreeSet::new();
        let protocols = request.protocols.iter().filter(|protocol| seen.insert(&protocol.name)).map(|protocol| {
            Protocol { name: Str::copy_from(&protocol.name), metadata: Bytes::copy_from_slice(&protocol.metadata) }
        });
        let session_timeout_ms = request.session_timeout_ms;
        let rebalance_timeout_ms = if joiner.version == 0 { session_timeout_ms } else { request.rebalance_timeout_ms };
        Terms { protocols: protocols.collect(), session_timeout_ms, rebalance_timeout_ms }
    }

    pub fn names(&self) -> impl Iterator<Item = &Str> {
        self.protocols.iter().map(|protocol| &protocol.name)
    }
}

pub(crate) struct Member {
    pub id: Str,
    pub instance_id: Option<Str>,
    pub client_id: Str,
    pub client_host: Str,
    /// Changed only by the roster, which counts protocols.
    pub terms: Terms,
    pub assignment: Bytes,
    /// Changed only by the roster, which counts parked joins.
    pub parked_join: Option<Ticket>,
    pub parked_sync: Option<Ticket>,
    /// It has yet to ask for this generation's assignment.
    pub owes_sync: bool,
    /// It has never been part of a generation.
    pub is_new: bool,
    expires_at: Duration,
}

impl Member {
    pub fn new(step: &mut Step, id: Str, request: &JoinGroupRequest, joiner: &Joiner) -> Member {
        Member {
            id,
            instance_id: request.group_instance_id.as_deref().map(Str::copy_from),
            client_id: Str::copy_from(&joiner.client_id),
            client_host: joiner.host(),
            terms: Terms::of(request, joiner),
            assignment: Bytes::new(),
            parked_join: None,
            parked_sync: None,
            owes_sync: false,
            is_new: true,
            expires_at: step.deadline_in(FIRST_JOIN_TIMEOUT),
        }
    }

    /// The log holds only the protocol that the group chose; the others return with the member's next join.
    pub fn restore(step: &mut Step, record: MemberRecord, protocol: &Str) -> Member {
        let MemberRecord { session_timeout_ms, rebalance_timeout_ms, .. } = record;
        Member {
            id: record.id,
            instance_id: record.instance_id,
            client_id: record.client_id,
            client_host: record.client_host,
            terms: Terms {
                protocols: vec![Protocol { name: protocol.clone(), metadata: record.subscription }],
                session_timeout_ms,
                rebalance_timeout_ms: if rebalance_timeout_ms == -1 {
                    session_timeout_ms
                } else {
                    rebalance_timeout_ms
                },
            },
            assignment: record.assignment,
            parked_join: None,
            parked_sync: None,
            owes_sync: false,
            is_new: false,
            expires_at: step.deadline_in(millis(session_timeout_ms)),
        }
    }

    pub fn record(&self, protocol: Option<&Str>) -> MemberRecord {
        MemberRecord {
            id: self.id.clone(),
            instance_id: self.instance_id.clone(),
            client_id: self.client_id.clone(),
            client_host: self.client_host.clone(),
            rebalance_timeout_ms: self.terms.rebalance_timeout_ms,
            session_timeout_ms: self.terms.session_timeout_ms,
            subscription: self.metadata(protocol),
            assignment: self.assignment.clone(),
        }
    }

    pub fn metadata(&self, protocol: Option<&Str>) -> Bytes {
        let offered = self.terms.protocols.iter().find(|offered| Some(&offered.name) == protocol);
        offered.map(|offered| offered.metadata.clone()).unwrap_or_default()
    }

    pub fn renew_session(&mut self, step: &mut Step) {
        self.expires_at = step.deadline_in(millis(self.terms.session_timeout_ms));
    }

    /// A parked member cannot send heartbeats, as its connection is waiting for us.
    pub fn deadline(&self) -> Option<Duration> {
        let parked = self.parked_join.is_some() || self.parked_sync.is_some();
        (self.is_new || !parked).then_some(self.expires_at)
    }
}
