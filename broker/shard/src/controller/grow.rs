//! Adds partitions to topics.

use std::rc::Rc;

use bobbin_cluster::{Growth, Refusal};
use bobbin_protocol::{ShardId, Str};

use super::decide;
use crate::Shard;

/// Adds partitions, or with `validate_only`, only checks that it could. Gives one result for each distinct name.
pub async fn create_partitions(
    shard: &Rc<Shard>,
    topics: Vec<Growth>,
    validate_only: bool,
) -> Result<Vec<(Str, Result<(), Refusal>)>, Refusal> {
    let grow = move |first| decide(first, move |controller| controller.create_partitions(topics, validate_only));
    shard.peers.call(ShardId::FIRST, grow).await?
}
