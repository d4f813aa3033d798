//! Latency by percentile, and latency and throughput over time, with a line for each subject.

use std::collections::BTreeMap;
use std::ops::Range;

use anyhow::Result;
use plotters::style::RGBColor;
use plotters::style::text_anchor::HPos;

use super::axis::{Axis, along};
use super::{Canvas, FAINT_INK, GRID, Pen, Point, colour, picture};
use crate::outcome::{Latencies, Outcome, Sample};
use crate::report::metric::Unit;
use crate::report::model::{Report, Row};
use crate::report::verdict::Spread;

const WIDTH: i32 = 560;
const HEIGHT: i32 = 250;
const ACROSS: Range<i32> = 60..WIDTH - 28;
const UP: Range<i32> = Range { start: HEIGHT - 26, end: 10 };

/// A percentile's place on the axis is its number of nines: 2 for p99, and 0.3 for the median.
const MEDIAN_NINES: f64 = std::f64::consts::LOG10_2;
const NINES_LABELS: [&str; 5] = ["p90", "p99", "p99.9", "p99.99", "p99.999"];
const POINTS_PER_NINE: i32 = 8;

/// Each subject's median over its rounds, as in the tables, in a band from its lowest round to its highest.
pub fn percentiles(report: &Report, row: &Row) -> Result<Option<String>> {
    let curve = |subject| (colour(report, subject), percentile_curve(row, subject));
    let curves: Vec<_> = report.subjects_of(row).into_iter().map(curve).collect();
    let points = || curves.iter().flat_map(|(_, curve)| curve);
    let Some(most_nines) = points().map(|&(nines, _)| nines.ceil()).reduce(f64::max) else { return Ok(None) };
    let x = |nines: f64| along(&ACROSS, (nines - MEDIAN_NINES) / (most_nines - MEDIAN_NINES));
    let y = Axis::logarithmic(points().flat_map(|(_, spread)| [spread.lowest, spread.highest]), UP);
    let chart = picture(WIDTH, HEIGHT, |canvas| {
        paint_levels(canvas, &y, Unit::Milliseconds)?;
        let nines = (1..=most_nines as i32).map(f64::from).zip(NINES_LABELS);
        for (nines, label) in [(MEDIAN_NINES, "p50")].into_iter().chain(nines) {
            paint_tick(canvas, x(nines), label)?;
        }
        for (colour, curve) in &curves {
            let lower = curve.iter().map(|(nines, spread)| (x(*nines), y.pixel(spread.lowest)));
            let upper = curve.iter().map(|(nines, spread)| (x(*nines), y.pixel(spread.highest)));
            canvas.shade(lower.chain(upper.rev()).collect(), *colour)?;
        }
        curves.iter().try_for_each(|(colour, curve)| {
            let medians = curve.iter().map(|(nines, spread)| (x(*nines), y.pixel(spread.median)));
            canvas.line(Vec::from_iter(medians), *colour, 2)
        })
    });
    chart.map(Some)
}

/// Ends where the shortest round has too few records to tell a percentile from its maximum.
fn percentile_curve(row: &Row, subject: &str) -> Vec<(f64, Spread)> {
    let rounds: Vec<&Latencies> =
        row.outcomes_of(subject).map(Outcome::latencies).filter(|all| !all.is_empty()).collect();
    let fewest = rounds.iter().map(|latencies| latencies.len()).min().unwrap_or(0);
    let steps =
        (1..=NINES_LABELS.len() as i32 * POINTS_PER_NINE).map(|step| f64::from(step) / f64::from(POINTS_PER_NINE));
    let nines = [MEDIAN_NINES].into_iter().chain(steps.filter(|&nines| nines > MEDIAN_NINES));
    let point = |nines: f64| {
        let figures = rounds.iter().map(|latencies| latencies.quantile_ms(1.0 - 10f64.powf(-nines)));
        Some((nines, Spread::over(figures.collect())?))
    };
    nines.take_while(|&nines| 10f64.powf(nines) <= fewest as f64).filter_map(point).collect()
}

/// One round of one subject: seconds into its window, and a figure. NaN leaves a gap.
struct Trace {
    colour: RGBColor,
    round: usize,
    points: Vec<(f64, f64)>,
}

/// The p99 of each slice of time.
pub fn latency_over_time(report: &Report, row: &Row) -> Result<Option<String>> {
    let traces = traces(report, row, |sample, _| if sample.p99_ms > 0.0 { sample.p99_ms } else { f64::NAN });
    over_time(&traces, &Axis::logarithmic(figures(&traces), UP), Unit::Milliseconds)
}

/// The records acknowledged per second in each slice of time.
pub fn throughput_over_time(report: &Report, row: &Row) -> Result<Option<String>> {
    let traces = traces(report, row, |sample, seconds| sample.records as f64 / seconds);
    over_time(&traces, &Axis::linear(figures(&traces).fold(0.0, f64::max), UP), Unit::Count)
}

/// `figure` is given a sample and the seconds that it covers.
fn traces(report: &Report, row: &Row, figure: fn(&Sample, f64) -> f64) -> Vec<Trace> {
    let mut traces = Vec::new();
    for subject in report.subjects_of(row) {
        for (round, Outcome { timeline, .. }) in row.outcomes_of(subject).enumerate() {
            let starts = [0.0].into_iter().chain(timeline.iter().map(|sample| sample.at_seconds));
            let points =
                timeline.iter().zip(starts).map(|(at, start)| (at.at_seconds, figure(at, at.at_seconds - start)));
            traces.push(Trace { colour: colour(report, subject), round, points: points.collect() });
        }
    }
    traces
}

fn figures(traces: &[Trace]) -> impl Iterator<Item = f64> {
    traces.iter().flat_map(|trace| &trace.points).map(|point| point.1).filter(|figure| figure.is_finite())
}

/// The rounds stand side by side, so that none is picked and none hides another.
fn over_time(traces: &[Trace], y: &Axis, unit: Unit) -> Result<Option<String>> {
    if figures(traces).next().is_none() {
        return Ok(None);
    }
    let rounds = traces.iter().map(|trace| trace.round + 1).max().unwrap_or(1);
    let seconds = traces.iter().flat_map(|trace| &trace.points).map(|point| point.0).fold(0.0, f64::max);
    let x = |round: usize, at: f64| along(&ACROSS, (round as f64 + at / seconds) / rounds as f64);
    let chart = picture(WIDTH, HEIGHT, |canvas| {
        paint_levels(canvas, y, unit)?;
        if rounds == 1 {
            paint_seconds(canvas, seconds)?
        } else {
            paint_rounds(canvas, rounds, seconds)?
        }
        for trace in traces {
            for stretch in trace.points.split(|point| !point.1.is_finite()) {
                let points = stretch.iter().map(|&(at, figure)| (x(trace.round, at), y.pixel(figure)));
                paint_stretch(canvas, points, trace.colour, if rounds == 1 { 2 } else { 1 })?;
            }
        }
        Ok(())
    });
    chart.map(Some)
}

/// Keeps the highest and the lowest point of each column of pixels, so that a long run loses no spike.
fn paint_stretch(canvas: &Canvas, points: impl Iterator<Item = Point>, colour: RGBColor, width: u32) -> Result<()> {
    let mut columns = BTreeMap::new();
    for (x, y) in points {
        let (top, bottom) = columns.entry(x).or_insert((y, y));
        (*top, *bottom) = (y.min(*top), y.max(*bottom));
    }
    let mut line: Vec<Point> = columns.into_iter().flat_map(|(x, (top, bottom))| [(x, top), (x, bottom)]).collect();
    line.dedup();
    match *line.as_slice() {
        [] => Ok(()),
        [(x, y)] => canvas.block((x - 1, y - 1), (x + 1, y + 1), colour),
        _ => canvas.line(line, colour, width),
    }
}

fn paint_levels(canvas: &Canvas, axis: &Axis, unit: Unit) -> Result<()> {
    axis.ticks.iter().try_for_each(|&tick| {
        let y = axis.pixel(tick);
        canvas.line([(ACROSS.start - 3, y), (ACROSS.end, y)], GRID, 1)?;
        canvas.text(&unit.show(tick), (ACROSS.start - 7, y), Pen::FAINT.anchored(HPos::Right))
    })
}

fn paint_tick(canvas: &Canvas, x: i32, label: &str) -> Result<()> {
    canvas.line([(x, UP.end), (x, UP.start + 3)], GRID, 1)?;
    canvas.text(label, (x, UP.start + 15), Pen::FAINT.anchored(HPos::Center))
}

fn paint_seconds(canvas: &Canvas, seconds: f64) -> Result<()> {
    // A window ends a moment before or after its round length, which should still get its tick.
    let ticks = Axis::linear(seconds * 0.99, ACROSS).ticks.into_iter().filter(|&tick| tick <= seconds * 1.01);
    let label = |tick: f64| if tick == 0.0 { "0".to_owned() } else { Unit::Seconds.show(tick) };
    ticks.into_iter().try_for_each(|tick| paint_tick(canvas, along(&ACROSS, tick / seconds), &label(tick)))
}

fn paint_rounds(canvas: &Canvas, rounds: usize, seconds: f64) -> Result<()> {
    let x = |round: f64| along(&ACROSS, round / rounds as f64);
    for round in 0..=rounds {
        canvas.line([(x(round as f64), UP.end), (x(round as f64), UP.start + 3)], FAINT_INK, 1)?;
    }
    let label = format!("{rounds} rounds side by side, each up to {}", Unit::Seconds.show(seconds));
    canvas.text(&label, (along(&ACROSS, 0.5), UP.start + 15), Pen::FAINT.anchored(HPos::Center))
}
