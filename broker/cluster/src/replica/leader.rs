//! A leader's account of its followers, for one leader epoch.

use std::time::Duration;

use bobbin_protocol::{LeaderEpoch, NodeId, Offset, PartitionId};

use crate::{Image, InSyncChange, Partition, Replica, Standing};

/// Decides the high watermark, and asks for changes of the in-sync set.
///
/// The image is the only truth about that set. A change that was asked for counts as pending until the image shows a
/// later partition epoch, whatever became of the request.
#[derive(Debug)]
pub struct Leader {
    partition: PartitionId,
    epoch: LeaderEpoch,
    /// This node, and its node epoch.
    own: (NodeId, u64),
    /// The log's end when this epoch began. An earlier leader may have committed anything below it.
    epoch_start: Offset,
    high_watermark: Offset,
    durable: Offset,
    partition_epoch: u32,
    min_in_sync: usize,
    followers: Vec<Follower>,
    pending: Option<InSyncChange>,
}

#[derive(Debug)]
struct Follower {
    node: NodeId,
    node_epoch: u64,
    is_in_sync: bool,
    is_eligible: bool,
    may_join: bool,
    progress: Progress,
}

#[derive(Debug, Default)]
struct Progress {
    /// What it holds durably of this leader's log.
    acked: Option<Offset>,
    /// Its log is known to be a prefix of the leader's, and records are reaching it.
    is_connected: bool,
    /// Lag is measured against one past end of the log at a time, so that an append reads no clock.
    goal: Option<Goal>,
    is_lagging: bool,
    /// It reached its last goal within one tick.
    is_close: bool,
}

#[derive(Debug)]
struct Goal {
    end: Offset,
    waited: Duration,
}

impl Leader {
    /// It commits nothing until it has seen an image. `high_watermark` is what this replica knew of as a follower.
    pub fn new(
        partition: PartitionId,
        epoch: LeaderEpoch,
        node: NodeId,
        epoch_start: Offset,
        high_watermark: Offset,
    ) -> Leader {
        Leader {
            partition,
            epoch,
            own: (node, 0),
            epoch_start,
            high_watermark,
            durable: high_watermark,
            partition_epoch: 0,
            min_in_sync: usize::MAX,
            followers: Vec::new(),
            pending: None,
        }
    }

    /// Takes up `state`, which is the partition in `image`.
    pub fn follow(&mut self, image: &Image, state: &Partition, min_in_sync: usize) {
        self.pending.take_if(|change| change.partition_epoch != state.epoch);
        (self.partition_epoch, self.min_in_sync) = (state.epoch, min_in_sync);
        let node_epoch = |node| image.node(node).map_or(0, |node| node.epoch);
        self.own.1 = node_epoch(self.own.0);
        let mut known = std::mem::take(&mut self.followers);
        let follower = |&Replica { node, has_failed, .. }: &Replica| {
            // What a node acknowledged before it registered again may be gone (KIP-903).
            let same = known.iter_mut().find(|it| it.node == node && it.node_epoch == node_epoch(node));
            Follower {
                node,
                node_epoch: node_epoch(node),
                is_in_sync: state.in_sync.contains(&node),
                is_eligible: state.eligible.contains(&node),
                may_join: !has_failed && image.standing(node) == Standing::Active,
                progress: same.map(|same| std::mem::take(&mut same.progress)).unwrap_or_default(),
            }
        };
        self.followers = state.replicas.iter().filter(|replica| replica.node != self.own.0).map(follower).collect();
        self.decide();
    }

    /// The leader's own disk holds everything below `end`.
    pub fn handle_durable(&mut self, end: Offset) {
        self.durable = end;
        self.advance();
    }

    /// A follower's log was found to be a prefix of the leader's, and is durable below `durable`.
    pub fn handle_match(&mut self, node: NodeId, durable: Offset) {
        if let Some(progress) = self.progress(node) {
            (progress.is_connected, progress.acked) = (true, None);
        }
        self.handle_ack(node, durable);
    }

    /// A follower holds everything below `durable`.
    pub fn handle_ack(&mut self, node: NodeId, durable: Offset) {
        let Some(progress) = self.progress(node).filter(|progress| progress.is_connected) else { return };
        progress.acked = progress.acked.max(Some(durable));
        if let Some(reached) = progress.goal.take_if(|goal| durable >= goal.end) {
            (progress.is_lagging, progress.is_close) = (false, reached.waited.is_zero());
        }
        self.decide();
    }

    /// Records no longer reach a follower. What it has acknowledged stands.
    pub fn handle_disconnect(&mut self, node: NodeId) {
        if let Some(progress) = self.progress(node) {
            (progress.is_connected, progress.is_close) = (false, false);
        }
        self.advance();
    }

    /// Time has passed, and the log now ends at `end`. Not needed while the partition [is settled](Self::is_settled).
    pub fn handle_tick(&mut self, elapsed: Duration, end: Offset, max_lag: Duration) {
        for Follower { progress, .. } in &mut self.followers {
            if let Some(goal) = &mut progress.goal {
                goal.waited += elapsed;
                (progress.is_lagging, progress.is_close) = (goal.waited > max_lag, false);
            } else if progress.acked < Some(end) {
                progress.goal = Some(Goal { end, waited: Duration::ZERO });
            }
        }
        self.decide();
    }

    /// Everything below this is on the disk of every replica that can be elected without loss.
    pub fn high_watermark(&self) -> Offset {
        self.high_watermark
    }

    /// Whether no earlier leader can have shown a higher high watermark (KIP-207).
    pub fn knows_high_watermark(&self) -> bool {
        self.high_watermark >= self.epoch_start
    }

    pub fn has_min_in_sync(&self) -> bool {
        self.in_sync_count() >= self.min_in_sync
    }

    pub fn min_in_sync(&self) -> usize {
        self.min_in_sync
    }

    /// The leader included.
    pub fn in_sync_count(&self) -> usize {
        1 + self.followers.iter().filter(|follower| follower.is_in_sync).count()
    }

    /// What to ask of the controller, again and again until it is gone from here.
    pub fn pending_change(&self) -> Option<&InSyncChange> {
        self.pending.as_ref()
    }

    /// Whether the high watermark counts this follower as a member: it is one, or may already have been made one.
    pub fn counts(&self, node: NodeId) -> bool {
        self.followers.iter().any(|follower| follower.node == node && self.is_counted(follower))
    }

    /// How far each follower in sync is known to be.
    pub fn follower_ends(&self) -> impl Iterator<Item = (NodeId, Offset)> {
        let in_sync = self.followers.iter().filter(|follower| follower.is_in_sync);
        in_sync.filter_map(|follower| Some((follower.node, follower.progress.acked?)))
    }

    /// How far each follower is known to be, whether or not it is in sync.
    pub fn acknowledgements(&self) -> impl Iterator<Item = (NodeId, Option<Offset>)> {
        self.followers.iter().map(|follower| (follower.node, follower.progress.acked))
    }

    /// The followers that ought to be sending acknowledgements for a log that ends at `end`.
    pub fn awaited(&self, end: Offset) -> impl Iterator<Item = NodeId> {
        let alive = self.followers.iter().filter(|follower| follower.may_join || self.is_counted(follower));
        alive.filter(move |follower| follower.progress.acked < Some(end)).map(|follower| follower.node)
    }

    /// Whether time alone can change nothing.
    pub fn is_settled(&self, end: Offset) -> bool {
        self.awaited(end).next().is_none()
    }

    fn progress(&mut self, node: NodeId) -> Option<&mut Progress> {
        self.followers.iter_mut().find(|follower| follower.node == node).map(|follower| &mut follower.progress)
    }

    /// While a change is pending, the controller may elect from the old set or from the new one (KIP-497).
    fn is_counted(&self, follower: &Follower) -> bool {
        let is_named = |change: &InSyncChange| change.members.iter().any(|(node, _)| *node == follower.node);
        follower.is_in_sync || self.pending.as_ref().is_some_and(is_named)
    }

    fn decide(&mut self) {
        let is_misplaced = |it: &Follower| self.belongs(it) != it.is_in_sync || self.is_lacking(it);
        if self.pending.is_none() && self.followers.iter().any(is_misplaced) {
            let followers = self.followers.iter().filter(|it| self.belongs(it)).map(|it| (it.node, it.node_epoch));
            self.pending = Some(InSyncChange {
                partition: self.partition,
                leader_epoch: self.epoch,
                partition_epoch: self.partition_epoch,
                members: [self.own].into_iter().chain(followers).collect(),
                lacking: self.followers.iter().filter(|it| self.is_lacking(it)).map(|it| it.node).collect(),
            });
        }
        self.advance();
    }

    fn belongs(&self, follower: &Follower) -> bool {
        let Progress { acked, is_connected, is_lagging, .. } = follower.progress;
        if follower.is_in_sync {
            return !is_lagging && !self.is_lacking(follower);
        }
        follower.may_join && is_connected && !is_lagging && acked >= Some(self.high_watermark.max(self.epoch_start))
    }

    /// One that could be elected, and does not have all that is committed, has lost it.
    fn is_lacking(&self, follower: &Follower) -> bool {
        (follower.is_in_sync || follower.is_eligible)
            && follower.progress.acked.is_some_and(|acked| acked < self.high_watermark)
    }

    fn advance(&mut self) {
        // Replicas that left a set this small stay eligible, on the promise that nothing more is committed (KIP-966).
        if !self.has_min_in_sync() {
            return;
        }
        // Under load, a follower just behind the others would never be seen at the high watermark unless that waited.
        let holds = |it: &&Follower| self.is_counted(it) || (it.may_join && it.progress.is_close);
        let ends = self.followers.iter().filter(holds).map(|it| it.progress.acked.unwrap_or(self.high_watermark));
        self.high_watermark = ends.fold(self.durable, Offset::min).max(self.high_watermark);
    }
}
