//! What the console asks of the shards.

use std::time::Duration;

use bobbin_cluster::QuorumView;
use bobbin_protocol::ShardId;
use bobbin_shard::controller;
use bobbin_shard::waiting::within;

use super::core::Cores;
use crate::admin::{Insight, Outlook};
use crate::metrics::Pulse;

const SHARD_TIMEOUT: Duration = Duration::from_secs(3);
/// Long enough for a round trip, and short enough for a page that says that there is no controller.
const CONTROLLER_TIMEOUT: Duration = Duration::from_secs(2);

impl Insight for Cores {
    fn outlook(&self) -> Option<Outlook> {
        self.on_within(ShardId::FIRST, SHARD_TIMEOUT, |network| async move {
            Outlook { image: network.shard.metadata.image(), settings: network.shard.settings.current() }
        })
    }

    fn quorum(&self) -> Option<QuorumView> {
        self.on_within(ShardId::FIRST, SHARD_TIMEOUT, |network| async move {
            within(&network.shard.env, CONTROLLER_TIMEOUT, controller::describe_quorum(&network.shard)).await?.ok()
        })?
    }

    fn pulses(&self) -> Option<Vec<Pulse>> {
        self.on_each(SHARD_TIMEOUT, |network| async move { network.pulse() })
    }
}
