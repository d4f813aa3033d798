//! Line charts, as inline SVG. The plot stretches to its box, so its labels are HTML.

use std::fmt::Write;

use maud::{Markup, html};

const HEIGHT: f64 = 100.0;

pub struct Line {
    pub name: &'static str,
    /// One for each step of time, the newest last. `None` leaves a gap.
    pub values: Vec<Option<f64>>,
}

pub struct Chart {
    pub title: &'static str,
    pub unit: fn(f64) -> String,
    /// The axis reaches at least this high, so that a trickle does not look like a flood.
    pub min_top: f64,
    pub lines: Vec<Line>,
}

impl Chart {
    /// The plot is `steps` wide, which is `span` in words.
    pub fn render(&self, steps: usize, span: &str) -> Markup {
        let highest = self.lines.iter().flat_map(|line| line.values.iter().flatten().copied());
        let top = round_up(highest.fold(self.min_top, f64::max));
        let view = format!("0 0 {} {HEIGHT}", steps - 1);
        html! {
            figure.chart.card {
                figcaption {
                    h3 { (self.title) }
                    @for (index, line) in self.lines.iter().enumerate() {
                        @let newest = line.values.last().copied().flatten().map_or("–".to_owned(), self.unit);
                        span class={ "key line-" (index) } { (line.name) " " b { (newest) } }
                    }
                }
                .y-axis { @for share in [1.0, 0.5, 0.0] { span { ((self.unit)(top * share)) } } }
                svg viewBox=(view) preserveAspectRatio="none" role="img" aria-label=(self.title) {
                    path.grid d={ @for share in [0.0, 0.5, 1.0] { "M0 " (HEIGHT * share) "H" (steps - 1) } } {}
                    @for (index, line) in self.lines.iter().enumerate().rev() {
                        path class={ "line line-" (index) } d=(trace(&line.values, steps, top)) {}
                    }
                }
                .x-axis { span { (span) " ago" } span { "now" } }
            }
        }
    }
}

/// To 1, 2 or 5 times a power of ten.
fn round_up(value: f64) -> f64 {
    let power = 10f64.powf(value.log10().floor());
    [1.0, 2.0, 5.0].into_iter().map(|factor| factor * power).find(|top| *top >= value).unwrap_or(10.0 * power)
}

/// Each run starts with a line of no length, so that a lone value shows as a dot.
fn trace(values: &[Option<f64>], steps: usize, top: f64) -> String {
    let (mut path, mut is_drawing) = (String::new(), false);
    for (x, value) in (0..steps).rev().zip(values.iter().rev()) {
        if let Some(value) = value {
            let y = HEIGHT * (1.0 - value / top);
            let written = if is_drawing { write!(path, "L{x} {y:.1}") } else { write!(path, "M{x} {y:.1}h0") };
            written.expect("writing to a string cannot fail");
        }
        is_drawing = value.is_some();
    }
    path
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_line_ends_at_the_right_and_breaks_at_gaps() {
        assert_eq!(trace(&[Some(0.0), None, Some(5.0), Some(10.0)], 10, 10.0), "M9 0.0h0L8 50.0M6 100.0h0");
    }

    #[test]
    fn the_axis_ends_at_a_round_number() {
        assert_eq!([1.0, 1.1, 430.0, 5001.0].map(round_up), [1.0, 2.0, 500.0, 10_000.0]);
    }
}
