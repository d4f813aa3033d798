//! How well a partition, a node or a controller is.

use bobbin_cluster::{Image, MemberView, Partition, QuorumView, Standing, Topic};
use maud::Markup;

use crate::admin::console::html::{Tone, badge};

/// Many heartbeats, and longer than a broker's session lasts by default.
const SILENCE_MS: i64 = 10_000;

/// In order of gravity.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub enum Condition {
    InSync,
    Moving,
    UnderReplicated,
    UnderMinimum,
    Offline,
}

impl Condition {
    pub fn of(image: &Image, topic: &Topic, partition: &Partition) -> Condition {
        if partition.leader.is_none() {
            Condition::Offline
        } else if partition.in_sync.len() < image.min_in_sync(topic, partition) {
            Condition::UnderMinimum
        } else if partition.is_under_replicated(partition.in_sync.len()) {
            Condition::UnderReplicated
        } else if partition.is_reassigning() {
            Condition::Moving
        } else {
            Condition::InSync
        }
    }

    /// That of its worst partition.
    pub fn of_topic(image: &Image, topic: &Topic) -> Condition {
        topic
            .partitions
            .iter()
            .map(|partition| Condition::of(image, topic, partition))
            .max()
            .unwrap_or(Condition::InSync)
    }

    pub fn tone(self) -> Tone {
        match self {
            Condition::InSync => Tone::Good,
            Condition::Moving => Tone::Plain,
            Condition::UnderReplicated => Tone::Warn,
            Condition::UnderMinimum | Condition::Offline => Tone::Bad,
        }
    }

    pub fn badge(self) -> Markup {
        let text = match self {
            Condition::InSync => "In sync",
            Condition::Moving => "Moving",
            Condition::UnderReplicated => "Under-replicated",
            Condition::UnderMinimum => "Under min ISR",
            Condition::Offline => "Offline",
        };
        badge(self.tone(), text)
    }
}

pub fn standing_badge(standing: Standing) -> Markup {
    match standing {
        Standing::Active => badge(Tone::Good, "Up"),
        Standing::Leaving => badge(Tone::Warn, "Stopping"),
        Standing::Fenced => badge(Tone::Bad, "Down"),
    }
}

/// By the leader's clock alone, which this node's may differ from.
pub fn is_silent(quorum: &QuorumView, voter: &MemberView) -> bool {
    let newest_ms = quorum.voters.iter().filter_map(|voter| voter.last_heard_ms).max().unwrap_or(0);
    voter.voter.node != quorum.leader && voter.last_heard_ms.is_none_or(|at| newest_ms.saturating_sub(at) > SILENCE_MS)
}

#[cfg(test)]
mod tests {
    use bobbin_cluster::Replica;
    use bobbin_protocol::NodeId;

    use super::*;

    #[test]
    fn a_partition_is_as_bad_as_its_worst_fault() {
        let topic = Topic { configs: [("min.insync.replicas".into(), "2".into())].into(), ..Topic::default() };
        let nodes = |ids: &[i32]| ids.iter().copied().map(NodeId).collect::<Vec<_>>();
        let of = |in_sync: &[i32], adding: &[i32]| {
            let replicas = [1, 2, 3].map(|id| Replica { node: NodeId(id), ..Replica::default() }).into();
            let (leader, in_sync, adding) = (in_sync.first().copied().map(NodeId), nodes(in_sync), nodes(adding));
            Condition::of(
                &Image::default(),
                &topic,
                &Partition { leader, replicas, in_sync, adding, ..Default::default() },
            )
        };
        assert_eq!(of(&[1, 2, 3], &[]), Condition::InSync);
        assert_eq!(of(&[1, 2], &[3]), Condition::Moving);
        assert_eq!(of(&[1, 2], &[]), Condition::UnderReplicated);
        assert_eq!(of(&[1], &[3]), Condition::UnderMinimum);
        assert_eq!(of(&[], &[]), Condition::Offline);
    }
}
