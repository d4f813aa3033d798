//! Who may come in, and how this node shows itself to others.
//!
//! [`Security`] holds what the settings make of each listener: a [`Gate`] for accepting and a [`Pass`] for dialling.
//! `net` runs the handshakes and logins with them. What a principal may then do is decided in [`access`].

pub(crate) mod access;
pub(crate) mod audit;
mod doors;
pub(crate) mod first_users;
mod gate;
mod lanes;
mod reload;
pub(crate) mod scram;
mod succession;
mod turns;
mod workers;

use std::io;
use std::sync::Arc;

use bobbin_security::Protocol;
use bobbin_settings::{BrokerSettings, SettingsError};

use self::doors::Doors;
use self::first_users::{FirstUsers, FirstUsersError};
pub(crate) use self::gate::{Gate, Pass};
pub(crate) use self::lanes::Lane;
use self::lanes::Lanes;
use self::workers::Workers;
use crate::api::Client;

#[derive(Debug, thiserror::Error)]
pub(crate) enum SecurityError {
    #[error(transparent)]
    Settings(#[from] SettingsError),
    #[error(transparent)]
    FirstUsers(#[from] FirstUsersError),
    #[error("cannot find out which CPUs this process may use: {0}")]
    Cpus(#[from] io::Error),
    #[error(
        "cannot load this node's dynamic security settings: {0}. Its other settings may let in whom these keep out. \
         Repair that, or start once with dynamic.security.fallback=true and change it with kafka-configs"
    )]
    Dynamic(String),
}

/// One for the node. A node without TLS and SASL starts no thread and no timer for it.
pub(crate) struct Security {
    doors: Arc<Doors>,
    is_all_plain: bool,
    /// The listeners by which brokers and controllers are reached, if this node talks to any.
    routes: [Option<String>; 2],
    first_users: FirstUsers,
    lanes: Lanes,
    reloader: Workers,
}

impl Security {
    /// Reads the stores and waits for any OAuth provider, so that what is wrong with them stops the start.
    pub fn load(settings: &BrokerSettings, shard_cpus: &[Option<usize>]) -> Result<Arc<Security>, SecurityError> {
        let cpus = workers::spare_cpus(shard_cpus)?;
        let route = |to_controller| settings.route(to_controller).map(|route| route.listener.name().to_owned());
        Ok(Arc::new(Security {
            doors: Arc::new(Doors::load(settings)?),
            is_all_plain: doors::plans(settings).iter().all(|plan| plan.listener.protocol() == Protocol::Plaintext),
            routes: [false, true].map(route),
            first_users: first_users::read(settings)?,
            lanes: Lanes::new(cpus),
            reloader: Workers::new("bobbin-stores", 1, cpus),
        }))
    }

    /// As it is now, for a listener that is open.
    pub fn gate(&self, listener: &str) -> Arc<Gate> {
        self.doors.find(listener).and_then(|door| door.gate.clone()).expect("each open listener has a gate")
    }

    /// As it is now. It is blank where the node talks to no such other node, and at most looks whether a port is open.
    pub fn pass(&self, to_controller: bool) -> Arc<Pass> {
        let listener = self.routes[usize::from(to_controller)].as_ref();
        listener.and_then(|listener| self.doors.find(listener)?.pass.clone()).unwrap_or_default()
    }

    pub fn first_users(&self) -> &FirstUsers {
        &self.first_users
    }

    pub fn lane(&self, client: &Client) -> Lane {
        let ([to_brokers, _], address) = (&self.routes, client.address.ip());
        if client.listener.is_controller {
            Lane::ControllerListener(address)
        } else if to_brokers.as_ref() == Some(&client.listener.name) {
            Lane::InterBrokerListener(address)
        } else {
            Lane::OtherListener(address)
        }
    }

    /// Runs a step of a handshake or a login away from the shards. It is skipped if the caller gives up first.
    pub async fn offload<T: Send + 'static>(
        &self,
        lane: Lane,
        job: impl FnOnce() -> T + Send + 'static,
    ) -> io::Result<T> {
        self.lanes.run(lane, job).await
    }
}
