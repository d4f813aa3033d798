//! Cluster metadata, and the controller and quorum that decide it.
//!
//! A request goes to the [`Controller`], which turns it into a [`Change`]. The [`Quorum`] makes that change an entry of
//! a Raft log, and once the entry is committed, [`Image::apply`] makes it part of the [`Image`] that shards serve from.
//!
//! Nothing here touches a socket, a file, a clock or a thread: bytes to store come out, and the caller says when they
//! are durable. Read [`Image`] first, then [`Controller`].

mod brokers;
mod codec;
mod controller;
mod image;
mod quorum;
mod record;
mod topic_name;

pub use brokers::{Broker, Brokers, Place};
pub use codec::FormatError;
pub use controller::{
    Alteration, ConfigOwner, Controller, Deletion, Growth, NewTopic, Refusal, TopicDefaults, TopicRef,
};
pub use image::{
    Configs, Endpoint, Image, Node, OFFSETS_TOPIC, Partition, Replica, TRANSACTIONS_TOPIC, Topic, is_internal_topic,
};
pub use quorum::{Committed, NotLeader, Quorum, RestoreError, Step, Voter};
pub use record::Change;
pub use topic_name::check_topic_name;
