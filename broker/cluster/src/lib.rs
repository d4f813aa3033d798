//! Cluster metadata, the controller and quorum that decide it, and the rules of replication.
//!
//! A request goes to the [`Controller`], which turns it into a [`Change`]. The [`quorum`] makes that change an entry of
//! a Raft log, and once the entry is committed, [`Image::apply`] makes it part of the [`Image`] that shards serve from.
//! [`replica`] decides a partition's high watermark, and which followers are in sync.
//!
//! Nothing here touches a socket, a file, a clock or a thread: bytes to store come out, and the caller says when they
//! are durable. Read [`Image`] first, then [`Controller`].

mod acl;
mod brokers;
mod codec;
mod command;
mod controller;
mod image;
mod liveness;
pub mod quorum;
mod quota;
mod record;
pub mod replica;
mod scram;
mod topic_name;
mod topics;

pub use acl::{
    Acl, AclFilter, Acls, CLUSTER_NAME, Decision, Operation, Pattern, PatternFilter, Permission, ResourceType,
};
pub use brokers::{Broker, Brokers, Place};
pub use codec::FormatError;
pub use command::{ByTopic, Command, Election, Failure, InSyncChange, LogEnd, Outcomes, Reassignment, Refusal, Reply};
pub use controller::{
    Alteration, ConfigOwner, Controller, Deletion, Grown, Growth, NewTopic, QuotaChange, ScramChange, TopicRef,
};
pub use image::{
    Committed, Configs, Endpoint, Image, Node, OFFSETS_TOPIC, Partition, Replica, Standing, TRANSACTIONS_TOPIC, Topic,
    is_internal_topic,
};
pub use liveness::{Absence, Applicant, Liveness, Verdict, Wish};
pub use quorum::{MemberView, QuorumView, Voter};
pub use quota::{ClientQuota, EntityType, QuotaEntity, QuotaKind, QuotaValues, Quotas};
pub use record::Change;
pub use scram::{ScramCredential, ScramMechanism};
pub use topic_name::check_topic_name;
