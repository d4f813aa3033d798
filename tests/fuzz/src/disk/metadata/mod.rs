//! The target for what a node knows besides its partitions' records: the cluster's metadata, groups and transactions.

mod controller;
mod groups;
mod log;
mod records;
mod transactions;

use super::edit::{self, Plan};
use crate::Target;

pub const TARGET: Target = Target {
    name: "metadata",
    run,
    seeds: edit::seeds,
    max_input_bytes: edit::INPUT_MAX_BYTES,
    base_memory_bytes: 32 << 20,
    mutations: 200,
};

fn run(input: &[u8]) {
    let plan = Plan::new(input);
    match plan.folder % 4 {
        0 => log::run(&plan),
        1 => controller::run(&plan),
        2 => groups::run(&plan),
        _ => transactions::run(&plan),
    }
}
