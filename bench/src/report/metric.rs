//! The one table of what a run can measure, and how its figures are written for people.

use serde::{Deserialize, Serialize};

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Better {
    Higher,
    Lower,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Unit {
    Count,
    Bytes,
    BytesPerSecond,
    Microseconds,
    Milliseconds,
    Seconds,
    /// From 0 to 1.
    Share,
}

macro_rules! metrics {
    ($($name:ident: $label:literal, $unit:ident, $better:ident;)*) => {
        #[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash, Serialize, Deserialize)]
        #[serde(rename_all = "snake_case")]
        pub enum Metric {
            $($name,)*
        }

        impl Metric {
            pub const ALL: &[Metric] = &[$(Metric::$name,)*];

            fn entry(self) -> (&'static str, Unit, Better) {
                match self {
                    $(Metric::$name => ($label, Unit::$unit, Better::$better),)*
                }
            }
        }
    };
}

metrics! {
    RecordsPerSecond: "Records per second", Count, Higher;
    BytesPerSecond: "Throughput", BytesPerSecond, Higher;
    RecordsPerCpuSecond: "Records per broker CPU-second", Count, Higher;
    RecordsPerCoreSecond: "Records per busy second of the broker's core", Count, Higher;
    CpuMicrosPerRecord: "Broker CPU per record", Microseconds, Lower;
    TransactionsPerSecond: "Transactions per second", Count, Higher;
    P50Ms: "End-to-end p50", Milliseconds, Lower;
    P99Ms: "End-to-end p99", Milliseconds, Lower;
    P999Ms: "End-to-end p99.9", Milliseconds, Lower;
    AckP50Ms: "Acknowledgement p50", Milliseconds, Lower;
    AckP99Ms: "Acknowledgement p99", Milliseconds, Lower;
    AckP999Ms: "Acknowledgement p99.9", Milliseconds, Lower;
    AckMeanMs: "Acknowledgement mean", Milliseconds, Lower;
    DiskBytesPerByte: "Disk bytes per byte produced", Count, Lower;
    DiskBytesPerRecord: "Disk bytes per record", Bytes, Lower;
    SystemCallsPerRecord: "System calls per record", Count, Lower;
    RingEntersPerRecord: "io_uring enters per record", Count, Lower;
    AllocationsPerRecord: "Allocations per record", Count, Lower;
    CrossCoreBytesPerRecord: "Cross-core bytes per record", Bytes, Lower;
    Instructions: "Instructions", Count, Lower;
    DrainBytesPerSecond: "Backlog drain rate", BytesPerSecond, Higher;
    CleanSeconds: "Time to compact", Seconds, Lower;
    CreateSeconds: "Time to create", Seconds, Lower;
    RecoverSeconds: "Time to recover", Seconds, Lower;
    FailoverSeconds: "Longest wait after a broker dies", Seconds, Lower;
    ControllerFailoverSeconds: "Longest wait after the active controller dies", Seconds, Lower;
    StartSeconds: "Time to start", Seconds, Lower;
    IdleMemoryBytes: "Idle memory", Bytes, Lower;
    IdleCpuShare: "Idle CPU", Share, Lower;
}

impl Metric {
    pub fn label(self) -> &'static str {
        self.entry().0
    }

    pub fn unit(self) -> Unit {
        self.entry().1
    }

    pub fn better(self) -> Better {
        self.entry().2
    }

    /// Its name in JSON, such as `p99_ms`.
    pub fn key(self) -> String {
        serde_json::to_value(self).ok().and_then(|key| key.as_str().map(str::to_owned)).unwrap_or_default()
    }

    /// A figure with its unit, to three digits, such as `1.25 ms`.
    pub fn show(self, figure: f64) -> String {
        self.unit().show(figure)
    }
}

/// The sizes of a unit's multiples, in rising order, with what follows a figure in each.
type Multiples = &'static [(f64, &'static str)];

impl Unit {
    pub fn show(self, figure: f64) -> String {
        if !figure.is_finite() {
            return digits(figure);
        }
        let (size, suffix) = self.multiple(figure);
        format!("{}{suffix}", digits(figure / size))
    }

    /// Such as `0.8–1.25`, to follow the median. It is in the median's multiple, and does not repeat the unit.
    pub fn show_range(self, lowest: f64, median: f64, highest: f64) -> String {
        let (size, suffix) = self.multiple(median);
        let suffix = if suffix.starts_with(' ') { "" } else { suffix };
        format!("{}–{}{suffix}", digits(lowest / size), digits(highest / size))
    }

    /// The largest multiple of which the figure, once rounded, is at least one.
    fn multiple(self, figure: f64) -> (f64, &'static str) {
        let multiples = self.multiples();
        let fitting = multiples.iter().rev().find(|(size, _)| figure.abs() >= size * 0.9995);
        *fitting.unwrap_or(&multiples[0])
    }

    fn multiples(self) -> Multiples {
        match self {
            Unit::Count => &[(1.0, ""), (1e3, "k"), (1e6, "M"), (1e9, "G")],
            Unit::Bytes => &[(1.0, " B"), (1e3, " kB"), (1e6, " MB"), (1e9, " GB")],
            Unit::BytesPerSecond => &[(1.0, " B/s"), (1e3, " kB/s"), (1e6, " MB/s"), (1e9, " GB/s")],
            Unit::Microseconds => &[(1e-3, " ns"), (1.0, " µs"), (1e3, " ms"), (1e6, " s")],
            Unit::Milliseconds => &[(1e-3, " µs"), (1.0, " ms"), (1e3, " s")],
            Unit::Seconds => &[(1e-6, " µs"), (1e-3, " ms"), (1.0, " s")],
            Unit::Share => &[(0.01, "%")],
        }
    }
}

/// A number to three significant digits, or to the unit if it has more, with no trailing zeros.
pub fn digits(number: f64) -> String {
    match number.abs() {
        size if !size.is_finite() => "n/a".to_owned(),
        0.0 => "0".to_owned(),
        size if !(1e-5..1e9).contains(&size) => format!("{number:.2e}"),
        size => {
            let decimals = (2.0 - size.log10().floor()).max(0.0) as usize;
            let text = format!("{number:.decimals$}");
            if decimals == 0 { text } else { text.trim_end_matches('0').trim_end_matches('.').to_owned() }
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_figure_is_shown_in_the_multiple_that_fits() {
        assert_eq!(Metric::RecordsPerSecond.show(1_234_567.0), "1.23M");
        assert_eq!(Metric::RecordsPerSecond.show(999_990.0), "1M");
        assert_eq!(Metric::BytesPerSecond.show(420e6), "420 MB/s");
        assert_eq!(Metric::P99Ms.show(0.25), "250 µs");
        assert_eq!(Metric::P99Ms.show(1500.0), "1.5 s");
        assert_eq!(Metric::IdleCpuShare.show(0.0012), "0.12%");
        assert_eq!(Metric::AllocationsPerRecord.show(0.00312), "0.00312");
    }

    #[test]
    fn odd_figures_stay_short() {
        assert_eq!(Metric::P99Ms.show(f64::NAN), "n/a");
        assert_eq!(Metric::Instructions.show(0.0), "0");
        assert_eq!(Metric::Instructions.show(1e300), "1.00e291G");
        assert_eq!(Metric::Instructions.show(-1e-300), "-1.00e-300");
    }
}
