//! What one run of a workload measured.

use std::fmt;
use std::str::FromStr;

use hdrhistogram::Histogram;
use serde::{Deserialize, Deserializer, Serialize, Serializer};

/// An hour. A longer latency counts as this.
const MAX_MICROS: u64 = 3_600_000_000;
/// More than any run records, and little enough that sums of histograms cannot overflow.
const MAX_COUNT: u64 = 1 << 48;

/// Everything but `check` covers the measured window only.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(default)]
pub struct Outcome {
    /// Acknowledged.
    pub records: u64,
    /// Of those records' values.
    pub bytes: u64,
    /// Produce requests answered.
    pub requests: u64,
    /// Records read, over all subscriptions.
    pub consumed: u64,
    /// Fetch requests answered.
    pub fetches: u64,
    pub seconds: f64,
    /// The fixed rate, or the one that a search settled on. `None` at full load.
    pub offered_rate: Option<u64>,
    /// Records that were due and that the cluster never had room for. The latencies count the wait that they had.
    pub unsent: u64,
    /// From when a record was due until its acknowledgement.
    pub ack: Latencies,
    /// From when a record was due until a consumer had it.
    pub end_to_end: Latencies,
    pub timeline: Vec<Sample>,
    pub check: Check,
    pub generator: Generator,
    /// How the consumers caught up, if the workload has a backlog.
    pub drain: Option<Transfer>,
    /// Present until the outcomes of several hosts are merged.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub share: Option<Share>,
}

/// One of the hosts that make a run's load, counted from 1.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct LoadHost {
    pub number: u32,
    pub count: u32,
}

/// What merging needs to know of one host's part in a run.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Share {
    pub host: LoadHost,
    /// These and the start time tell one run from another.
    pub topics: Vec<String>,
    pub start_ms: u64,
    /// How many reads, on whichever host, this host's acknowledged records should come to.
    pub expected: u64,
    /// The histogram behind each sample of the timeline, as text.
    pub slices: Vec<String>,
}

/// One slice of the window. Its latencies are end to end, or to the acknowledgement if nothing consumes.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(default)]
pub struct Sample {
    /// When the slice ends, from the start of the window.
    pub at_seconds: f64,
    /// Acknowledged in the slice.
    pub records: u64,
    /// All three are zero if no record arrived in the slice.
    pub p50_ms: f64,
    pub p99_ms: f64,
    pub max_ms: f64,
}

/// Whether every acknowledged record came back once and in order, warm-up included.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
#[serde(default)]
pub struct Check {
    /// Records that consumers read. Zero means that nothing was checked.
    pub checked: u64,
    pub lost: u64,
    pub doubled: u64,
    pub out_of_order: u64,
}

/// How hard the generator itself worked.
#[derive(Clone, Copy, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(default)]
pub struct Generator {
    /// The share of the window that it spent neither asleep nor spinning for lack of work.
    pub busy_share: f64,
    /// The p99 of how long a record waited when it was due and its connection had a free slot. Zero at full load.
    pub late_p99_ms: f64,
    /// Whether the figures may show the generator's limit rather than the cluster's.
    pub bottleneck: bool,
}

/// A timed write or read of a known amount.
#[derive(Clone, Copy, Debug, Default, PartialEq, Serialize, Deserialize)]
pub struct Transfer {
    pub records: u64,
    /// Of the records' values.
    pub bytes: u64,
    pub seconds: f64,
}

/// An HDR histogram of microseconds. JSON holds it as one string of `micros:count` pairs.
#[derive(Clone, Debug, PartialEq)]
pub struct Latencies(Histogram<u64>);

impl Outcome {
    pub fn records_per_second(&self) -> f64 {
        per_second(self.records, self.seconds)
    }

    pub fn bytes_per_second(&self) -> f64 {
        per_second(self.bytes, self.seconds)
    }

    /// End to end, or to the acknowledgement if nothing consumed.
    pub fn latencies(&self) -> &Latencies {
        if self.end_to_end.is_empty() { &self.ack } else { &self.end_to_end }
    }
}

impl Sample {
    pub fn new(at_seconds: f64, records: u64, latencies: &Latencies) -> Sample {
        let (p50_ms, p99_ms) = (latencies.quantile_ms(0.5), latencies.quantile_ms(0.99));
        Sample { at_seconds, records, p50_ms, p99_ms, max_ms: latencies.max_ms() }
    }
}

impl fmt::Display for Check {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{} lost, {} doubled, {} out of order", self.lost, self.doubled, self.out_of_order)
    }
}

impl Check {
    /// Takes the number of reads that there should have been. A loss at a partition's end leaves no gap to show it.
    pub fn expect(&mut self, reads: u64) {
        self.lost = self.lost.max(reads.saturating_sub(self.checked.saturating_sub(self.doubled)));
    }

    pub fn passed(&self) -> bool {
        self.lost == 0 && self.doubled == 0 && self.out_of_order == 0
    }
}

impl Transfer {
    pub fn bytes_per_second(&self) -> f64 {
        per_second(self.bytes, self.seconds)
    }
}

fn per_second(count: u64, seconds: f64) -> f64 {
    if seconds > 0.0 { count as f64 / seconds } else { 0.0 }
}

impl Latencies {
    /// Good to 1% where the default is good to 0.1%, and much quicker to read and clear.
    pub fn coarse() -> Latencies {
        Latencies::with_digits(2)
    }

    fn with_digits(digits: u8) -> Latencies {
        Latencies(Histogram::new_with_max(MAX_MICROS, digits).expect("the range is valid"))
    }

    #[inline]
    pub fn record(&mut self, micros: u64, count: u64) {
        self.0.saturating_record_n(micros.min(MAX_MICROS), count);
    }

    pub fn add(&mut self, other: &Latencies) {
        self.0.add(&other.0).expect("all histograms have the same range");
    }

    pub fn clear(&mut self) {
        self.0.reset();
    }

    pub fn len(&self) -> u64 {
        self.0.len()
    }

    pub fn is_empty(&self) -> bool {
        self.0.is_empty()
    }

    /// `quantile` runs from 0 to 1. An empty histogram gives zero.
    pub fn quantile_ms(&self, quantile: f64) -> f64 {
        self.0.value_at_quantile(quantile) as f64 / 1e3
    }

    pub fn max_ms(&self) -> f64 {
        self.0.max() as f64 / 1e3
    }
}

impl Default for Latencies {
    fn default() -> Latencies {
        Latencies::with_digits(3)
    }
}

// HdrHistogram's own encoding states its size before its data, so a damaged report could ask for any amount of memory.
impl fmt::Display for Latencies {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        self.0.iter_recorded().try_for_each(|at| write!(f, "{}:{} ", at.value_iterated_to(), at.count_at_value()))
    }
}

impl FromStr for Latencies {
    type Err = &'static str;

    fn from_str(text: &str) -> Result<Latencies, Self::Err> {
        let mut latencies = Latencies::default();
        for pair in text.split_whitespace() {
            let numbers = pair.split_once(':').and_then(|(micros, count)| micros.parse().ok().zip(count.parse().ok()));
            let numbers = numbers.filter(|&(_, count)| count <= MAX_COUNT - latencies.len());
            let (micros, count) = numbers.ok_or("a histogram must hold pairs of micros:count")?;
            latencies.record(micros, count);
        }
        Ok(latencies)
    }
}

impl Serialize for Latencies {
    fn serialize<S: Serializer>(&self, serializer: S) -> Result<S::Ok, S::Error> {
        serializer.collect_str(self)
    }
}

impl<'de> Deserialize<'de> for Latencies {
    fn deserialize<D: Deserializer<'de>>(deserializer: D) -> Result<Latencies, D::Error> {
        String::deserialize(deserializer)?.parse().map_err(serde::de::Error::custom)
    }
}
