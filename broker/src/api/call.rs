//! What each handler is given beside its request.

use std::rc::Rc;

use bobbin_cluster::{Brokers, Image, Place};
use bobbin_protocol::Str;
use bobbin_shard::Shard;

use super::{Api, Client};
use crate::quota::Meter;

pub(super) struct Call {
    pub shard: Rc<Shard>,
    pub version: i16,
    pub client_id: Str,
    pub client: Rc<Client>,
    /// Whether its client id asks to be shown each shard as a broker, on any listener.
    pub sees_shards: bool,
    pub meter: Meter,
    pub api: &'static Api,
}

impl Call {
    /// The only way between broker ids and nodes or shards, since what an id means depends on the listener.
    pub fn brokers<'a>(&'a self, image: &'a Image) -> Brokers<'a> {
        let brokers = Brokers::new(image, &self.client.listener.name);
        if self.sees_shards { brokers.with_shards() } else { brokers }
    }

    /// The id of the broker that the client is talking to.
    pub fn broker_id(&self) -> i32 {
        self.brokers(&self.shard.metadata.image()).id(self.shard.node, self.shard.id)
    }

    /// What a broker id from this client stands for.
    pub fn place(&self, id: i32) -> Place {
        self.brokers(&self.shard.metadata.image()).place(id)
    }
}
