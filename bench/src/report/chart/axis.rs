//! Where a figure goes along an axis, and which round figures get a tick. Any `f64` is safe.

use std::ops::Range;

/// Figures beyond these are drawn at the axis's end, which keeps its arithmetic finite.
const SMALLEST: f64 = 1e-9;
const LARGEST: f64 = 1e18;
const MOST_STEPS: f64 = 5.0;

pub struct Axis {
    /// At least two, rising. The axis runs from the first to the last.
    pub ticks: Vec<f64>,
    logarithmic: bool,
    pixels: Range<i32>,
}

impl Axis {
    /// From zero to a round figure at or above `highest`.
    pub fn linear(highest: f64, pixels: Range<i32>) -> Axis {
        let highest = if highest > 0.0 { bounded(highest) } else { 1.0 };
        let decade = 10f64.powf((highest / MOST_STEPS).log10().floor());
        let step = [1.0, 2.0, 5.0].map(|step| step * decade).into_iter().find(|step| step * MOST_STEPS >= highest);
        let step = step.unwrap_or(10.0 * decade);
        let ticks = (0..=(highest / step).ceil() as i32).map(|index| f64::from(index) * step).collect();
        Axis { ticks, logarithmic: false, pixels }
    }

    /// Between round figures around the positive ones among `figures`.
    pub fn logarithmic(figures: impl Iterator<Item = f64>, pixels: Range<i32>) -> Axis {
        let figures = figures.filter(|&figure| figure > 0.0).map(|figure| (bounded(figure), bounded(figure)));
        let (lowest, highest) = figures.reduce(|a, b| (a.0.min(b.0), a.1.max(b.1))).unwrap_or((1.0, 1.0));
        let steps: &[f64] = match highest / lowest {
            ..50.0 => &[1.0, 2.0, 5.0],
            ..3000.0 => &[1.0, 3.0],
            _ => &[1.0],
        };
        let round: Vec<f64> =
            (-10..=19).flat_map(|power| steps.iter().map(move |step| step * 10f64.powi(power))).collect();
        let first = round.partition_point(|&tick| tick <= lowest) - 1;
        let last = round.partition_point(|&tick| tick < highest).max(first + 1);
        Axis { ticks: round[first..=last].to_vec(), logarithmic: true, pixels }
    }

    pub fn pixel(&self, figure: f64) -> i32 {
        let scaled = |figure: f64| if self.logarithmic { bounded(figure).ln() } else { figure };
        let (first, last) = (scaled(self.ticks[0]), scaled(self.ticks[self.ticks.len() - 1]));
        along(&self.pixels, (scaled(figure) - first) / (last - first))
    }
}

/// The pixel at a share of the way from the start to the end, which may be the lower number.
pub fn along(pixels: &Range<i32>, share: f64) -> i32 {
    pixels.start + (share.clamp(0.0, 1.0) * f64::from(pixels.end - pixels.start)).round() as i32
}

fn bounded(figure: f64) -> f64 {
    figure.clamp(SMALLEST, LARGEST)
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_linear_axis_starts_at_zero_and_ends_on_a_round_figure() {
        let axis = Axis::linear(730.0, 100..500);
        assert_eq!(axis.ticks, [0.0, 200.0, 400.0, 600.0, 800.0]);
        assert_eq!([0.0, 400.0, 800.0].map(|figure| axis.pixel(figure)), [100, 300, 500]);
    }

    #[test]
    fn a_logarithmic_axis_gives_each_decade_the_same_room() {
        let axis = Axis::logarithmic([2.0, 0.0, 9000.0].into_iter(), 0..400);
        assert_eq!(axis.ticks, [1.0, 10.0, 100.0, 1000.0, 10_000.0]);
        assert_eq!(axis.pixel(100.0), 200);
    }

    #[test]
    fn any_figure_lands_on_the_axis() {
        let odd = [f64::NAN, f64::INFINITY, f64::NEG_INFINITY, f64::MAX, f64::MIN_POSITIVE, -1.0, 0.0, 1.0];
        for (scale, figure) in odd.into_iter().flat_map(|scale| odd.map(|figure| (scale, figure))) {
            for axis in [Axis::linear(scale, 10..90), Axis::logarithmic([scale, figure].into_iter(), 10..90)] {
                assert!((10..=90).contains(&axis.pixel(figure)), "{figure} on an axis for {scale}");
            }
        }
    }
}
