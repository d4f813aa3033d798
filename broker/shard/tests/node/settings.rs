//! Altered settings reach storage.

use bobbin_cluster::{Alteration, ConfigOwner};
use bobbin_settings::Edit;
use bobbin_shard::controller::alter_configs;
use bobbin_shard::sim::SimNode;
use bobbin_storage::sim::Sim;

use crate::client::{TOPIC, create_topic, numbered, read_all, send, settings};

const RECORDS: i32 = 6;

/// How many acknowledged records a power loss leaves, when only `key` makes the node sync before it acknowledges.
fn kept(seed: u64, owner: ConfigOwner, key: &'static str, count: i64) -> usize {
    let sim = Sim::new(seed);
    let disk = sim.disk();
    let node = SimNode::start(&sim, &disk, settings("page-cache"), 2).unwrap();
    let shard = &node.shards[1];
    sim.block_on(create_topic(shard, 1, &[]));
    let alteration = Alteration { owner, replaces_all: false, edits: vec![(key.into(), Edit::Set(count.to_string()))] };
    assert_eq!(sim.block_on(alter_configs(shard, vec![alteration], false)), [Ok(())]);
    for sequence in 0..RECORDS {
        sim.block_on(send(shard, 0, numbered(1, sequence, 5000))).unwrap();
    }
    disk.power_loss();
    let node = SimNode::start(&sim, &disk, settings("page-cache"), 2).unwrap();
    sim.block_on(read_all(&node.shards[0], 0)).len()
}

#[test]
fn an_altered_flush_messages_bounds_what_a_power_loss_takes() {
    for (owner, key) in
        [(ConfigOwner::Topic(TOPIC.into()), "flush.messages"), (ConfigOwner::Node(None), "log.flush.interval.messages")]
    {
        let least_kept = |count| (0..8).map(|seed| kept(seed, owner.clone(), key, count)).min().unwrap();
        assert_eq!(least_kept(1), RECORDS as usize, "{key}");
        assert!(least_kept(4) >= 4, "{key}");
        assert!(least_kept(i64::MAX) < 4, "{key}");
    }
}
