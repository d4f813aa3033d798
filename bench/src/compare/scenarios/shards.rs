//! What a second shard adds to the CPU that a record costs.

use anyhow::Result;

use super::titled;
use crate::compare::bench::Bench;
use crate::compare::claims::{absolute, versus};
use crate::compare::measure::measure;
use crate::compare::subject::Subject::{Bobbin, BobbinTwoShards, BobbinTwoShardsAware};
use crate::compare::workloads::timed_preset;
use crate::report::model::Metric::{CpuMicrosPerRecord, CrossCoreBytesPerRecord};
use crate::report::model::Row;
use crate::report::model::Target::AtMost;

const SHARDS: u32 = 2;
const SHARED_CPU: &str = " This machine has no third CPU, so the second shard shares one with the load. The shards then \
                          run below full load and interrupt the generator, and only their CPU per record says anything: \
                          not their rate, nor their latency.";

pub fn shards(bench: &mut Bench) -> Result<Vec<Row>> {
    // One shard alone would be no comparison.
    if !bench.includes(BobbinTwoShards) && !bench.includes(BobbinTwoShardsAware) {
        return Ok(Vec::new());
    }
    ["batched", "keyed"].into_iter().map(|name| run(bench, name)).collect()
}

fn run(bench: &mut Bench, name: &str) -> Result<Row> {
    let mut workload = timed_preset(bench, name)?;
    // A client splits its requests between the shards of a shard-aware listener. Each must still fill one.
    workload.partitions_per_topic = workload.partitions_per_topic.max(SHARDS * workload.batches_per_request);
    let caveat = if bench.placement().second == bench.placement().load { SHARED_CPU } else { "" };
    let about = format!(
        "The {name} workload at full load, on one shard and on two. It has {} partitions, so that a request holds as \
         many batches on a shard-aware listener as on a standard one.{caveat}",
        workload.partitions_per_topic
    );
    let title = format!("Two shards, {name}");
    let within = |listener, ours, most| {
        versus(&format!("{title}, {listener}"), CpuMicrosPerRecord, ours, &[Bobbin], Some(AtMost(most)))
    };
    let claims = vec![
        within("shard-aware", BobbinTwoShardsAware, 1.1),
        within("standard", BobbinTwoShards, 1.4),
        absolute(&format!("{title}, nothing crosses"), CrossCoreBytesPerRecord, BobbinTwoShardsAware, AtMost(0.0)),
    ];
    let row = Row { claims, workload: Some(workload.clone()), ..titled(&format!("shards-{name}"), &title, &about) };
    Ok(bench.interleave(row, &[Bobbin, BobbinTwoShards, BobbinTwoShardsAware], |broker| measure(broker, &workload)))
}
