//! What a part measures, and how fast each figure may grow.

use std::time::Duration;

use serde::Serialize;

use super::trial::Cost;
use crate::report::metric::Unit;

/// For noise.
pub const FLAT_MARGIN: f64 = 2.0;
/// Also for caches and warm pages that hold the usual size but not the large one. Quadratic work is ten times over.
pub const LINEAR_MARGIN: f64 = 3.0;

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize)]
#[serde(rename_all = "snake_case")]
pub enum Growth {
    /// Not at all.
    Flat,
    /// No faster than the size.
    Linear,
    Faster,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize)]
#[serde(rename_all = "snake_case")]
pub enum Quantity {
    Seconds,
    CpuSeconds,
    /// The longest of many waits, which one stall of the machine decides.
    PauseSeconds,
    Bytes,
    Count,
    ShareOfCore,
}

pub struct Figure {
    pub name: String,
    pub quantity: Quantity,
    pub allowed: Growth,
    pub value: f64,
}

/// In the order of the table. A part gives the same names at both sizes.
#[derive(Default)]
pub struct Figures {
    pub list: Vec<Figure>,
    pub failure: Option<String>,
}

impl Figures {
    pub fn add(&mut self, name: &str, allowed: Growth, quantity: Quantity, value: f64) {
        self.list.push(Figure { name: name.to_owned(), quantity, allowed, value });
    }

    pub fn time(&mut self, name: &str, allowed: Growth, time: Duration) {
        self.add(name, allowed, Quantity::Seconds, time.as_secs_f64());
    }

    /// Two figures: the time, and the broker's CPU time.
    pub fn cost(&mut self, name: &str, allowed: Growth, cost: Cost) {
        self.time(name, allowed, cost.time);
        self.add(&format!("{name}, CPU"), allowed, Quantity::CpuSeconds, cost.cpu.as_secs_f64());
    }

    pub fn bytes(&mut self, name: &str, allowed: Growth, bytes: u64) {
        self.add(name, allowed, Quantity::Bytes, bytes as f64);
    }

    pub fn count(&mut self, name: &str, allowed: Growth, count: u64) {
        self.add(name, allowed, Quantity::Count, count as f64);
    }
}

impl Quantity {
    /// How a figure grew when the size grew `factor` times.
    pub fn growth(self, usual: f64, large: f64, factor: u32) -> Growth {
        match large - self.noise() {
            large if large <= usual * FLAT_MARGIN => Growth::Flat,
            large if large <= usual * LINEAR_MARGIN * f64::from(factor) => Growth::Linear,
            _ => Growth::Faster,
        }
    }

    /// What two runs at one size may differ by, however small the figure is.
    fn noise(self) -> f64 {
        match self {
            Self::Seconds => 1e-3,
            Self::CpuSeconds => 1e-4,
            Self::PauseSeconds => 0.1,
            Self::Bytes | Self::Count => 0.0,
            Self::ShareOfCore => 1e-3,
        }
    }

    pub fn show(self, value: f64) -> String {
        match self {
            Self::Seconds | Self::CpuSeconds | Self::PauseSeconds => Unit::Seconds.show(value),
            Self::Bytes => Unit::Bytes.show(value),
            Self::Count => Unit::Count.show(value),
            Self::ShareOfCore => Unit::Share.show(value),
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn growth_is_judged_against_the_factor_with_a_margin() {
        let growth = |large| Quantity::Count.growth(100.0, large, 10);
        assert_eq!([50.0, 200.0].map(growth), [Growth::Flat; 2]);
        assert_eq!([201.0, 3000.0].map(growth), [Growth::Linear; 2]);
        assert_eq!([3001.0, f64::NAN].map(growth), [Growth::Faster; 2]);
    }

    #[test]
    fn a_difference_within_the_noise_is_no_growth() {
        assert_eq!(Quantity::Seconds.growth(0.0001, 0.0009, 10), Growth::Flat);
        assert_eq!(Quantity::Seconds.growth(0.1, 0.9, 10), Growth::Linear);
    }
}
