//! Finds the broker for a request, and tries again while the answer is one that clients retry.

use std::net::{SocketAddr, ToSocketAddrs};

use bobbin_client::Connection;
use bobbin_protocol::messages::metadata_request::MetadataRequestTopic;
use bobbin_protocol::messages::{FindCoordinatorRequest, MetadataRequest};
use bobbin_protocol::{ErrorCode, Request, Str};

use crate::wait::{PATIENCE, wait_for};

const PASSING: [ErrorCode; 7] = [
    ErrorCode::CONCURRENT_TRANSACTIONS,
    ErrorCode::COORDINATOR_LOAD_IN_PROGRESS,
    ErrorCode::COORDINATOR_NOT_AVAILABLE,
    ErrorCode::NOT_COORDINATOR,
    ErrorCode::NOT_ENOUGH_REPLICAS,
    ErrorCode::NOT_LEADER_OR_FOLLOWER,
    ErrorCode::OFFSET_NOT_AVAILABLE,
];

/// Whom a request is for.
#[derive(Clone, Copy, Debug)]
pub enum To<'a> {
    /// The coordinator of this group.
    Group(&'a Str),
    /// The coordinator of this transactional id.
    Transaction(&'a Str),
    /// The leader of this partition.
    Leader(&'a Str, i32),
}

/// Holds the address of a broker that stays up. Every request goes over a new connection.
#[derive(Clone, Copy)]
pub struct Router(pub SocketAddr);

impl Router {
    /// The broker's id, and a connection to it.
    #[track_caller]
    pub fn find(self, to: To) -> (i32, Connection) {
        wait_for(&format!("the way to {to:?}"), || self.try_find(to))
    }

    /// Gives the first response whose `code` does not pass by itself.
    #[track_caller]
    pub fn call<R: Request>(
        self,
        to: To,
        request: &R,
        version: i16,
        code: impl Fn(&R::Response) -> ErrorCode,
    ) -> R::Response {
        wait_for(&format!("a lasting answer to {} from {to:?}", R::KEY), || {
            let response = self.try_find(to)?.1.call(request, version).ok()?;
            (!PASSING.contains(&code(&response))).then_some(response)
        })
    }

    fn try_find(self, to: To) -> Option<(i32, Connection)> {
        let (id, host, port) = match to {
            To::Group(key) => self.coordinator(0, key),
            To::Transaction(key) => self.coordinator(1, key),
            To::Leader(topic, index) => self.leader(topic, index),
        }?;
        let address = (&*host, port as u16).to_socket_addrs().ok()?.min_by_key(SocketAddr::is_ipv6)?;
        Some((id, Connection::connect_timeout(address, PATIENCE).ok()?))
    }

    fn coordinator(self, key_type: i8, key: &Str) -> Option<(i32, Str, i32)> {
        let request = FindCoordinatorRequest { key: key.clone(), key_type, ..Default::default() };
        let found = crate::topic::connect(self.0).call(&request, 3).expect("FindCoordinator");
        (!found.error_code.is_error()).then_some((found.node_id, found.host, found.port))
    }

    fn leader(self, topic: &Str, index: i32) -> Option<(i32, Str, i32)> {
        let topics = Some(vec![MetadataRequestTopic { name: Some(topic.clone()), ..Default::default() }]);
        let request = MetadataRequest { topics, allow_auto_topic_creation: false, ..Default::default() };
        let metadata = crate::topic::connect(self.0).call(&request, 12).expect("Metadata");
        let id = metadata.topics[0].partitions.iter().find(|it| it.partition_index == index)?.leader_id;
        metadata.brokers.into_iter().find(|broker| broker.node_id == id).map(|broker| (id, broker.host, broker.port))
    }
}

pub(crate) fn result<T>(code: ErrorCode, value: T) -> Result<T, ErrorCode> {
    if code.is_error() { Err(code) } else { Ok(value) }
}
