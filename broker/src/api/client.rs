//! What handlers know about a connection.

use std::cell::{Cell, RefCell};
use std::net::SocketAddr;
use std::sync::Arc;

use bobbin_protocol::ApiKey;
use bobbin_security::Principal;
use bobbin_settings::SHARD_VIEW_CLIENT_ID;

use super::{ON_CONTROLLERS, Sessions};
use crate::metrics::Waits;
use crate::net::{Login, Traffic};
use crate::quota::Account;
use crate::security::Security;
use crate::security::access::Authorizer;

pub(crate) struct Client {
    pub listener: Entrance,
    pub address: SocketAddr,
    /// Anonymous until a certificate or a login says otherwise.
    pub principal: RefCell<Principal>,
    pub login: Login,
    pub security: Arc<Security>,
    pub quota: Account,
    pub fetch_sessions: Sessions,
    pub traffic: Traffic,
    pub id: RefCell<ClientId>,
    /// Of the request that has just been answered.
    pub waits: Cell<Waits>,
}

/// The client id of a connection's latest request, and what follows from it. It seldom changes, so a request costs one
/// comparison.
#[derive(Default)]
pub(crate) struct ClientId {
    /// Only its start, since a connection keeps it.
    text: String,
    sees_shards: bool,
}

impl ClientId {
    const MAX_BYTES: usize = 200;

    pub fn as_str(&self) -> &str {
        &self.text
    }

    /// Takes a request's id, and tells whether it is the one that is shown shards on every listener.
    pub(super) fn update(&mut self, id: &str) -> bool {
        if self.text != id {
            id[..id.floor_char_boundary(ClientId::MAX_BYTES)].clone_into(&mut self.text);
            self.sees_shards = id == SHARD_VIEW_CLIENT_ID;
        }
        self.sees_shards
    }
}

/// The listener that a connection came in by.
#[derive(Clone)]
pub(crate) struct Entrance {
    pub name: String,
    /// If so, the client takes the connection's shard for a broker, and the connection must stay on that shard.
    pub is_shard_aware: bool,
    /// Whether it is among `controller.listener.names`.
    pub is_controller: bool,
    /// With none, every client may do everything.
    pub authorizer: Option<Arc<Authorizer>>,
}

impl Entrance {
    pub(super) fn offers(&self, key: ApiKey) -> bool {
        !self.is_controller || ON_CONTROLLERS.contains(&key)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn each_request_is_judged_by_its_own_id_and_a_long_one_is_cut() {
        let (mut id, long) = (ClientId::default(), "糸".repeat(100));
        let ids = ["", SHARD_VIEW_CLIENT_ID, SHARD_VIEW_CLIENT_ID, "bobbin-cluster-2", &long];
        assert_eq!(ids.map(|text| id.update(text)), [false, true, true, false, false]);
        assert_eq!(id.as_str(), "糸".repeat(66));
    }
}
