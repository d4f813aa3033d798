//! What one core does with its partitions: append, replicate, acknowledge, answer and park fetches, and drive the
//! quorum, the controller and the coordinators of groups and transactions.
//!
//! Nothing here touches a socket, a file, a clock or another thread except through [`bobbin_storage::env::Env`],
//! [`Links`] and [`Transport`], so [`sim`] runs this same code from a seed. Read [`Shard`] first, then [`Partition`].

#![forbid(unsafe_code)]

mod batches;
mod budget;
pub mod controller;
pub mod fetch;
pub mod groups;
mod hosting;
pub mod lifecycle;
mod metadata;
mod pace;
mod partitions;
mod peers;
pub mod produce;
pub mod quorum;
pub mod replication;
mod settings;
pub mod sim;
pub mod transactions;
pub mod waiting;
pub mod wire;

use std::rc::Rc;
use std::sync::Arc;

use bobbin_protocol::{NodeId, ShardId};
use bobbin_settings::BrokerSettings;
use bobbin_storage::env::Env;

pub use budget::{Budget, Credit};
pub use controller::Controller;
pub use groups::Groups;
use metadata::publish;
pub use metadata::{Metadata, Route};
pub use partitions::{Census, Flow, FollowerLag, Hottest, Partition, PartitionError, Partitions};
pub use peers::{Job, Links, Peers};
pub use settings::Settings;
use wire::{Identity, Transport};

/// The services of one core. It has no behaviour of its own: code that needs several of them takes an `Rc<Shard>`.
pub struct Shard {
    pub id: ShardId,
    pub node: NodeId,
    pub identity: Identity,
    pub env: Env,
    pub transport: Rc<dyn Transport>,
    pub settings: Settings,
    pub metadata: Metadata,
    pub partitions: Partitions,
    pub peers: Peers,
    pub groups: Groups,
    pub transactions: transactions::Transactions,
    pub controller: Controller,
    /// In use on the first shard only.
    pub quorum: quorum::Seat,
    pub replication: replication::Replication,
}

impl Shard {
    /// A shard that takes [`Job`]s and serves nothing until [`lifecycle::start`] has run.
    pub fn new(
        id: ShardId,
        env: Env,
        settings: Arc<BrokerSettings>,
        links: Box<dyn Links>,
        transport: Rc<dyn Transport>,
        identity: Identity,
    ) -> Rc<Shard> {
        Rc::new_cyclic(|shard| Shard {
            id,
            node: NodeId(settings.node_id()),
            identity,
            env,
            transport,
            settings: Settings::new(settings),
            metadata: Metadata::default(),
            partitions: Partitions::default(),
            peers: Peers::new(id, links, shard.clone()),
            groups: Groups::default(),
            transactions: transactions::Transactions::default(),
            controller: Controller::default(),
            quorum: quorum::Seat::default(),
            replication: replication::Replication::default(),
        })
    }
}
