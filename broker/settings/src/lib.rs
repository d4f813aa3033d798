//! Broker, topic and group settings, under Kafka's names and with Kafka's types and defaults.
//!
//! One table declares every setting. Parsing, the warnings at start, DescribeConfigs and the reference page all come
//! from it. This crate reads the settings file and what its providers name, and no message of its own holds a secret.
//!
//! Read `table/broker.rs` first, then [`load`], [`BrokerSettings`] and [`TopicSettings`].

mod broker;
mod describe;
mod dynamic;
mod error;
mod group;
mod listeners;
mod load;
mod per_listener;
mod properties;
mod providers;
mod quorum;
mod security;
mod shard_aware;
mod sources;
mod table;
mod topic;
mod value;

pub use broker::{BrokerSettings, Durability};
pub use describe::{
    Described, Source, Synonym, describe_broker, describe_cluster_defaults, describe_group, describe_topic,
};
pub use dynamic::{
    Edit, MIN_INSYNC_REPLICAS, edit_broker, edit_group, edit_topic, validate_cluster_wide, validate_dynamic,
};
pub use error::{InvalidSetting, SettingsError};
pub use group::{GroupSettings, validate_group};
pub use listeners::{Address, Listener};
pub use load::{Loaded, load};
pub use per_listener::ListenerSettings;
pub use properties::{Property, SyntaxError, parse_properties};
pub use security::{Route, read_jaas_file};
pub use shard_aware::{SHARD_ID_STRIDE, SHARD_VIEW_CLIENT_ID, check_shard_ports};
pub use sources::{Sources, read_small_file};
pub use table::def::{Key, Kind};
pub use table::reference::reference_tables;
pub use topic::{CleanupPolicy, CompressionType, ThrottledReplicas, TopicSettings, validate_topic};
pub use value::{ClassName, FromValue, Secret, parse_cpu_list};

/// Each key is its setting's name in upper case.
pub mod keys {
    pub use crate::table::broker::keys::*;
    pub use crate::table::security::keys::*;
}
