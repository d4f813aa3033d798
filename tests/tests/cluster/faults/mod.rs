//! Tests that each start a Bobbin cluster of their own.

mod groups;
mod membership;
mod partitions;
mod shard_moves;
mod transactions;

use bobbin_tests::{Cluster, Role};

/// So that a paused node keeps its partitions for as long as a test may wait.
const PATIENT: &[(&str, &str)] = &[("broker.session.timeout.ms", "120000"), ("replica.lag.time.max.ms", "120000")];

/// Brokers 1 to 3 and a controller, so that any number of brokers may be down.
fn brokers_apart(overrides: &[(&str, &str)]) -> Cluster {
    Cluster::builder(4)
        .roles(&[Role::Broker, Role::Broker, Role::Broker, Role::Controller])
        .overrides(overrides)
        .start()
}

/// The two of brokers 1 to 3 that are not `id`.
fn others(id: i32) -> [i32; 2] {
    [id % 3 + 1, (id + 1) % 3 + 1]
}
