//! Sifts a `read_committed` fetch as clients do, and takes each record that stays or goes as news of its transaction.

use std::collections::BTreeMap;

use bobbin_protocol::batch::{self, Marker};
use bobbin_protocol::{NodeId, Offset};
use bobbin_shard::fetch::Found;
use bobbin_storage::Aborted;

use super::Number;
use crate::ledger::{Ledger, each_record};
use crate::shape::Kind;
use crate::world::World;

/// `batches` are those of `found`, and the ledger has seen them.
pub fn sift(world: &World, ledger: &Ledger, node: NodeId, found: &Found, batches: &[u8]) {
    let mut ahead: Vec<&Aborted> = found.aborted.iter().collect();
    ahead.sort_by_key(|aborted| std::cmp::Reverse(aborted.first));
    // By producer id. Clients are not told where the marker is, and wait to meet it.
    let mut aborting: BTreeMap<i64, Offset> = BTreeMap::new();
    for (header, batch) in batch::batches(batches).flatten() {
        assert!(header.last_offset() < found.last_stable_offset, "{ledger}: node {node} served an unstable batch");
        while let Some(aborted) = ahead.pop_if(|aborted| aborted.first <= header.last_offset()) {
            aborting.insert(aborted.producer_id, aborted.marker);
        }
        if Marker::parse(&header, batch).is_some_and(|marker| !marker.is_commit) {
            aborting.remove(&header.producer_id);
        }
        if header.is_control() || !header.is_transactional() {
            continue;
        }
        let marker = aborting.get(&header.producer_id);
        each_record(batch, |record| {
            let number = record.value.and_then(|value| Number::of(ledger.kind, value));
            let (number, at) = (number.expect("a transaction's records hold its number"), record.offset);
            ledger.ended_below(node, at, found.high_watermark);
            match marker {
                None => world.outcomes.learn(number, true, format_args!("node {node} showed {ledger} at {at}")),
                // A follower that finds a marker cleaned away drops what its leader has dropped, committed or not.
                Some(marker) if ledger.kind == Kind::Compacted && at < *marker => ledger.hidden(node, at),
                Some(_) => world.outcomes.learn(number, false, format_args!("node {node} hid {ledger} at {at}")),
            }
            world.history.count(if marker.is_some() { "aborted records dropped" } else { "committed records read" });
        });
    }
}
