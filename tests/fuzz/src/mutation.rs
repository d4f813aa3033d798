//! Blind mutations, for runs that have no coverage to guide them.

use std::env;
use std::ops::Range;

use fastrand::Rng;

/// Values that mean something as a length, a count or a number in text.
const EDGES: &[&[u8]] = &[
    &[0],
    &[1],
    &[0x80],
    &[0xff; 2],
    &[0; 4],
    &[0xff; 4],
    &[0xff; 8],
    &[0x7f, 0xff, 0xff, 0xff],
    &[0xff, 0xff, 0xff, 0x7f],
    &[0xff, 0xff, 0xff, 0xff, 7],
    &i64::MAX.to_be_bytes(),
    &i64::MAX.to_le_bytes(),
    &i64::MIN.to_be_bytes(),
    b"-1",
    b"9223372036854775807",
    "語".as_bytes(),
];

/// One of `inputs`, with a few changes. Most keep its length, since most formats refuse any other at once.
pub fn mutate(inputs: &[Vec<u8>], rng: &mut Rng) -> Vec<u8> {
    let mut bytes = inputs[rng.usize(..inputs.len())].clone();
    for _ in 0..1 << rng.u8(..3) {
        let start = rng.usize(..=bytes.len());
        let patch = match rng.u8(..8) {
            0..3 => EDGES[rng.usize(..EDGES.len())].to_vec(),
            3 => piece(&inputs[rng.usize(..inputs.len())], rng).to_vec(),
            4 => vec![rng.u8(..)],
            5 => Vec::from_iter(bytes.get(start).map(|byte| byte ^ 1 << rng.u8(..8))),
            _ => Vec::from_iter(bytes.get(start).map(|byte| byte.wrapping_add_signed(rng.i8(-2..=2)))),
        };
        let replaced_bytes = match rng.u8(..16) {
            0 => bytes.len(),
            1 | 2 => 0,
            3 | 4 => rng.usize(..16),
            _ => patch.len(),
        };
        bytes.splice(start..bytes.len().min(start + replaced_bytes), patch);
    }
    bytes
}

fn piece<'a>(bytes: &'a [u8], rng: &mut Rng) -> &'a [u8] {
    let rest = &bytes[rng.usize(..=bytes.len())..];
    &rest[..rng.usize(..=rest.len().min(64))]
}

fn number(variable: &str) -> Option<u64> {
    env::var(variable).ok().map(|text| text.parse().unwrap_or_else(|_| panic!("{variable}={text:?} is no number")))
}

/// From `BOBBIN_SEED`, which is the first, and `BOBBIN_SEEDS`, which is their number.
pub fn seeds() -> Range<u64> {
    let first = number("BOBBIN_SEED").unwrap_or(0);
    first..first + number("BOBBIN_SEEDS").unwrap_or(1)
}
