//! Fuzz targets for the parsers that we wrote. See docs/fuzzing.md.
//!
//! A [`Target`] takes any bytes, and panics if the product mishandles them. Two drivers run the [`TARGETS`]:
//! `tests/seeded.rs` with seeded mutations, and `libfuzzer.rs` with the guidance of coverage.

mod disk;
mod input;
mod memory;
mod mutation;
mod wire;

pub use mutation::{mutate, seeds};
/// The generated messages look for their macros under this name.
use wire::requests as codec;
pub use wire::requests::{Api, Oddities};

pub const TARGETS: &[Target] = &[
    // What arrives over the network, or from an operator.
    wire::requests::TARGET,
    wire::batches::TARGET,
    wire::peers::TARGET,
    wire::settings::TARGET,
    wire::sasl::TARGET,
    wire::stores::TARGET,
    // What is read back from a disk.
    disk::logs::JOURNAL,
    disk::logs::SEGMENT,
    disk::logs::CHECKPOINT,
    disk::metadata::TARGET,
];

pub struct Target {
    pub name: &'static str,
    /// Panics on a finding. It keeps nothing from one input to the next, and stays on its thread.
    run: fn(&[u8]),
    /// Valid inputs, made with our own encoders.
    pub seeds: fn() -> Vec<Vec<u8>>,
    /// The drivers make no longer input.
    pub max_input_bytes: usize,
    /// What any input may hold at once, besides a share in proportion to its length.
    base_memory_bytes: usize,
    /// How many mutations one seed of the seeded test stands for.
    pub mutations: usize,
}

/// Decoded values are larger than their bytes, and a target holds several copies to compare.
const MEMORY_PER_INPUT_BYTE: usize = 64;

impl Target {
    pub fn named(name: &str) -> Option<&'static Target> {
        TARGETS.iter().find(|target| target.name == name)
    }

    /// Runs `input`, and panics if that does, or takes memory out of proportion.
    pub fn check(&self, input: &[u8]) {
        let peak_bytes = memory::peak_bytes(|| (self.run)(input));
        let limit_bytes = self.base_memory_bytes + MEMORY_PER_INPUT_BYTE * input.len();
        assert!(peak_bytes <= limit_bytes, "{} bytes took {peak_bytes} of memory, over {limit_bytes}", input.len());
    }
}
