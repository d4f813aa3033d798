//! Tests that pass against Kafka too: see "The cluster tests" in `docs/compatibility.md`.
//!
//! Brokers 1 to 3 are the voters, and run throughout. Broker 4 has registered and stopped. A partition with a replica
//! there stays short of its in-sync set, and a reassignment to it stays under way, for as long as a test needs.

mod controllers;
mod elections;
mod fetch;
mod groups;
mod metadata;
mod offsets;
mod produce;
mod reassignments;
mod transactions;

use bobbin_tests::{Cluster, Role};

const GONE: i32 = 4;

fn cluster() -> &'static Cluster {
    Cluster::shared(|| {
        let mut cluster = Cluster::builder(4)
            .roles(&[Role::Combined, Role::Combined, Role::Combined, Role::Broker])
            // With a rack of its own, the fenced broker would be given replicas of new topics.
            .racks(&["rack-1", "rack-2", "rack-3", "rack-3"])
            .overrides(&[
                ("replica.selector.class", "org.apache.kafka.common.replica.RackAwareReplicaSelector"),
                ("auto.leader.rebalance.enable", "false"),
            ])
            .start();
        cluster.stop(GONE);
        cluster.await_brokers(&[1, 2, 3]);
        cluster
    })
}
