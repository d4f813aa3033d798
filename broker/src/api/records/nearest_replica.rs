//! Sends a consumer to a follower in its own rack (KIP-392), by the rules of Kafka's `RackAwareReplicaSelector`.
//!
//! Only a leader redirects, and only if it is in another rack. It picks the follower that is furthest along among those
//! that are in sync and have reached the consumer's offset.

use std::rc::Rc;

use bobbin_cluster::Image;
use bobbin_protocol::NodeId;
use bobbin_shard::Shard;
use bobbin_shard::fetch::{Found, Want};

use super::fetch::Plan;
use crate::api::Call;

/// A node, and the broker id of its replica.
type Candidate = (NodeId, i32);

/// Settles the plans of the partitions that a consumer in `rack` is to read elsewhere.
pub(super) async fn redirect(call: &Call, rack: &str, plans: &mut [Plan]) {
    let image = call.shard.metadata.image();
    let (mut asked, mut questions) = (Vec::new(), Vec::new());
    for plan in plans {
        if let Some(want) = plan.want()
            && let Some(candidates) = candidates(call, &image, rack, &want)
        {
            asked.push(plan);
            questions.push((want.route.shard, (want, candidates)));
        }
    }
    let choose = |shard: Rc<Shard>, (want, candidates): (Want, Vec<Candidate>)| async move {
        choose(&shard, &want, &candidates)
    };
    for (plan, found) in asked.into_iter().zip(call.shard.peers.scatter(questions, choose).await) {
        if let Some(found) = found {
            *plan = Plan::Settled(Ok(found));
        }
    }
}

/// The followers in `rack` that the consumer can reach, unless there are none or it is to stay here.
fn candidates(call: &Call, image: &Image, rack: &str, want: &Want) -> Option<Vec<Candidate>> {
    let in_rack = |node: NodeId| image.node(node).is_some_and(|node| node.rack.as_deref() == Some(rack));
    let partition = image.partition(want.route.partition)?;
    if partition.leader != Some(call.shard.node) || in_rack(call.shard.node) {
        return None;
    }
    let candidate = |&node: &NodeId| Some((node, call.brokers(image).replica(partition, node)?.id));
    let candidates: Vec<_> = partition.in_sync.iter().filter(|node| in_rack(**node)).filter_map(candidate).collect();
    (!candidates.is_empty()).then_some(candidates)
}

/// Whatever is wrong with the fetch is left for the read to report.
fn choose(shard: &Shard, want: &Want, candidates: &[Candidate]) -> Option<Found> {
    let partition = shard.partitions.at(want.route).ok()?;
    let log_start = partition.log().start_offset();
    if partition.health().is_err() || want.offset < log_start {
        return None;
    }
    let broker_id = |node| candidates.iter().find(|candidate| candidate.0 == node).map(|candidate| candidate.1);
    let able = partition.follower_ends().into_iter().filter(|(_, end)| *end >= want.offset);
    let (_, id) = able.filter_map(|(node, end)| Some((end, broker_id(node)?))).max()?;
    Some(Found {
        disk_time: Default::default(),
        log_start,
        high_watermark: partition.high_watermark(),
        last_stable_offset: partition.last_stable_offset(),
        records: Vec::new(),
        aborted: Vec::new(),
        diverges_at: None,
        nearer_broker: Some(id),
    })
}
