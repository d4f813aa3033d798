//! The harness for tests that run a real `bobbin serve` and talk to it over loopback.
//!
//! It starts, stops and kills broker processes, and never links the broker's code: a test sees only what a client or
//! an operator sees. Nothing that it starts outlives the test process.
//!
//! Read [`Target`] first if a test is about the protocol, and so must pass against Kafka too. Read [`Node`] if it needs
//! a broker of its own, to restart it or to give it other settings, and [`Cluster`] if it needs several.

mod binary;
mod cluster;
pub mod configs;
pub mod consumers;
pub mod groups;
pub mod isolation;
mod janitor;
pub mod log_dirs;
pub mod metrics;
mod node;
mod ports;
pub mod records;
mod router;
pub mod secure;
mod target;
mod topic;
pub mod transactions;
mod wait;

pub use binary::bobbin_binary;
pub use cluster::{Cluster, ClusterBuilder, Role};
pub use node::{Node, NodeBuilder};
pub use ports::Ports;
pub use router::{Router, To};
pub use target::Target;
pub use topic::{TestTopic, unique_name};
pub use wait::{PATIENCE, wait_for};
