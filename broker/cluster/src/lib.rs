//! Cluster metadata and the controller that decides it.

mod image;

pub use image::{
    Endpoint, Image, Node, OFFSETS_TOPIC, Partition, Replica, TRANSACTIONS_TOPIC, Topic, is_internal_topic,
};
