//! What a node may ask of the active controller, and what it hears back. Both cross the network.

use std::ops::Range;

use bobbin_protocol::{ErrorCode, LeaderEpoch, NodeId, Offset, PartitionId, Str};
use rkyv::{Archive, Deserialize, Serialize};

use crate::{
    Acl, AclFilter, Alteration, Deletion, Grown, Growth, NewTopic, Place, QuotaChange, ScramChange, Topic, TopicRef,
};

/// Why a request changed nothing, in the terms that a Kafka client expects.
#[derive(Clone, Debug, PartialEq, Eq, thiserror::Error, Archive, Serialize, Deserialize)]
#[error("{message}")]
pub struct Refusal {
    pub code: ErrorCode,
    /// Empty where Kafka gives none.
    pub message: String,
}

impl Refusal {
    pub fn new(code: ErrorCode, message: impl Into<String>) -> Refusal {
        Refusal { code, message: message.into() }
    }
}

/// Something for each of some partitions, under their topics' names.
pub type ByTopic<T> = Vec<(Str, Vec<T>)>;

/// What became of each partition, by its index.
pub type Outcomes = ByTopic<(i32, Result<(), Refusal>)>;

/// A request, unchecked. Each is answered by the [`Reply`] of its name, or else by [`Reply::Done`].
#[derive(Clone, Debug, PartialEq, Eq, Archive, Serialize, Deserialize)]
pub enum Command {
    CreateTopics {
        topics: Vec<NewTopic>,
        validate_only: bool,
    },
    CreatePartitions {
        topics: Vec<Growth>,
        validate_only: bool,
    },
    DeleteTopics(Vec<TopicRef>),
    AlterConfigs {
        alterations: Vec<Alteration>,
        validate_only: bool,
    },
    AllocateProducerIds,
    ElectLeaders {
        election: Election,
        /// `None` stands for all that need it.
        partitions: Option<ByTopic<i32>>,
    },
    Reassign {
        partitions: ByTopic<Reassignment>,
        /// KIP-860.
        allow_replication_factor_change: bool,
    },
    Unregister(NodeId),
    /// From the partitions' leader.
    ChangeInSync(Vec<InSyncChange>),
    /// From the replicas' node.
    ReportFailures(Vec<Failure>),
    /// From a node that is starting, and has not found its copies of these.
    ReportLosses(Vec<PartitionId>),
    /// From a node that is starting: a repair has given up records in these incarnations of its replicas.
    ReportRepairs(Vec<(PartitionId, u64)>),
    /// From the replicas' node.
    ReportLogEnds(Vec<LogEnd>),
    CreateAcls(Vec<Acl>),
    DeleteAcls(Vec<AclFilter>),
    AlterScram(Vec<ScramChange>),
    /// The first users, from a node's settings. Each is taken once in a cluster's life, and replaces nothing.
    SeedScram(Vec<ScramChange>),
    AlterQuotas {
        changes: Vec<QuotaChange>,
        validate_only: bool,
    },
}

#[derive(Clone, Debug, PartialEq, Eq, Archive, Serialize, Deserialize)]
pub enum Reply {
    /// One result for each distinct name, in the request's order.
    CreateTopics(Vec<(Str, Result<Topic, Refusal>)>),
    /// One result for each distinct name, unless the request is refused as a whole.
    CreatePartitions(Result<Vec<Grown>, Refusal>),
    DeleteTopics(Vec<Deletion>),
    /// One result for each alteration, in order.
    AlterConfigs(Vec<Result<(), Refusal>>),
    /// Ids that nobody else will ever get. The range is empty once all 2^63 are gone.
    AllocateProducerIds(Range<i64>),
    /// In the request's order. For all partitions: every topic, without the partitions that needed no election.
    ElectLeaders(Outcomes),
    /// In the request's order.
    Reassign(Outcomes),
    Unregister(Result<(), Refusal>),
    /// The image tells what came of it.
    Done,
    /// One result for each ACL, in order.
    CreateAcls(Vec<Result<(), Refusal>>),
    /// What each filter matched, in order, unless the request is refused as a whole.
    DeleteAcls(Result<Vec<Vec<Acl>>, Refusal>),
    /// One result for each distinct user.
    AlterScram(Vec<(Str, Result<(), Refusal>)>),
    /// One result for each change, in order.
    AlterQuotas(Vec<Result<(), Refusal>>),
}

/// The kinds of election that an operator can ask for (KIP-460).
#[derive(Clone, Copy, Debug, PartialEq, Eq, Archive, Serialize, Deserialize)]
pub enum Election {
    /// The first replica takes over, if it is in sync.
    Preferred,
    /// A partition without a leader takes any live replica, even if that loses records.
    Unclean,
}

/// Where one partition's replicas are to be (KIP-455).
#[derive(Clone, Debug, PartialEq, Eq, Archive, Serialize, Deserialize)]
pub struct Reassignment {
    pub index: i32,
    /// The preferred leader comes first. `None` cancels the reassignment that is under way.
    pub target: Option<Vec<Place>>,
}

/// A leader's wish for another in-sync set.
///
/// If `partition_epoch` is current, that epoch rises whether or not the wish is granted. So once a leader sees a later
/// epoch, no copy of this request can still take effect.
#[derive(Clone, Debug, PartialEq, Eq, Archive, Serialize, Deserialize)]
pub struct InSyncChange {
    pub partition: PartitionId,
    pub leader_epoch: LeaderEpoch,
    pub partition_epoch: u32,
    /// The whole set, the leader included, each with the node epoch under which it was seen in sync (KIP-903).
    pub members: Vec<(NodeId, u64)>,
    /// Followers that are in sync or eligible, and yet turned out to lack committed records.
    pub lacking: Vec<NodeId>,
}

/// A replica that its node can no longer serve.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Archive, Serialize, Deserialize)]
pub struct Failure {
    pub partition: PartitionId,
    pub incarnation: u64,
    /// If not, its disk is offline, and a fresh copy would fare no better.
    pub is_damage: bool,
}

/// How far a replica's log goes, for a partition that [awaits log ends](crate::Partition::awaits_log_ends).
#[derive(Clone, Copy, Debug, PartialEq, Eq, Archive, Serialize, Deserialize)]
pub struct LogEnd {
    pub partition: PartitionId,
    pub partition_epoch: u32,
    /// That of the last batch, or [`LeaderEpoch::UNKNOWN`] for an empty log.
    pub last_epoch: LeaderEpoch,
    pub end: Offset,
}
