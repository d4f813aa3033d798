//! Bars for medians, from zero, with whiskers from the lowest run to the highest.

use anyhow::Result;
use plotters::style::RGBColor;
use plotters::style::text_anchor::HPos;

use super::axis::Axis;
use super::{Canvas, GRID, INK, Pen, Point, colour, picture};
use crate::report::model::{Metric, Report, Row};
use crate::report::verdict::Side;
use crate::report::wording;

const PAGE_WIDTH: i32 = 560;
const PITCH: i32 = 28;
const HALF_THICKNESS: i32 = 9;
const HALF_WHISKER: i32 = 4;
/// For the figure after the longest bar.
const FIGURE_WIDTH: i32 = 72;
const WIDEST_LABEL: i32 = 170;
const TICKS_HEIGHT: i32 = 26;
const MARK_HEIGHT: i32 = 18;

pub(super) struct Bars {
    pub metric: Metric,
    pub bars: Vec<Bar>,
    /// A line across the first bar at this figure, and its label.
    pub mark: Option<(f64, String)>,
}

pub(super) struct Bar {
    label: String,
    colour: RGBColor,
    lowest: f64,
    median: f64,
    highest: f64,
}

/// One metric of a row, with a bar for each subject that measured it.
pub fn draw(report: &Report, row: &Row, metric: Metric) -> Result<String> {
    let sides = report.subjects_of(row).into_iter().filter_map(|subject| Side::of(row, subject, metric));
    let bars = sides.map(|side| Bar::new(report, side, wording::subject_name(report, side.subject))).collect();
    let bars = Bars { metric, bars, mark: None };
    picture(PAGE_WIDTH, bars.height(), |canvas| bars.paint(canvas, 6, 0, PAGE_WIDTH))
}

impl Bar {
    pub fn new(report: &Report, side: Side, label: String) -> Bar {
        let (colour, spread) = (colour(report, side.subject), side.spread);
        Bar { label, colour, lowest: spread.lowest, median: spread.median, highest: spread.highest }
    }
}

impl Bars {
    pub fn height(&self) -> i32 {
        self.mark_height() + PITCH * self.bars.len() as i32 + TICKS_HEIGHT
    }

    fn mark_height(&self) -> i32 {
        if self.mark.is_some() { MARK_HEIGHT } else { 0 }
    }

    pub fn paint(&self, canvas: &Canvas, left: i32, top: i32, right: i32) -> Result<()> {
        let widest = self.bars.iter().map(|bar| Pen::LABEL.width(&bar.label)).max().unwrap_or(0);
        let label_width = widest.min(WIDEST_LABEL);
        let figures = self.bars.iter().map(|bar| bar.highest).chain(self.mark.iter().map(|mark| mark.0));
        let axis = Axis::linear(figures.fold(0.0, f64::max), left + label_width + 10..right - FIGURE_WIDTH);
        let top = top + self.mark_height();
        let bottom = top + PITCH * self.bars.len() as i32;
        self.paint_grid(canvas, &axis, top, bottom)?;
        for (index, bar) in self.bars.iter().enumerate() {
            let middle = top + PITCH * index as i32 + PITCH / 2;
            let mark = self.mark.as_ref().filter(|_| index == 0).map(|mark| axis.pixel(mark.0));
            paint_label(canvas, &bar.label, (left + label_width, middle), label_width)?;
            paint_bar(canvas, &axis, bar, middle)?;
            paint_figure(canvas, &self.metric.show(bar.median), (axis.pixel(bar.highest), middle), mark)?;
        }
        if let Some((figure, label)) = &self.mark {
            let x = axis.pixel(*figure);
            canvas.line([(x, top - 2), (x, top + PITCH)], INK, 2)?;
            canvas.text(label, (x, top - MARK_HEIGHT / 2 - 2), Pen::FAINT.anchored(HPos::Center))?;
        }
        Ok(())
    }

    fn paint_grid(&self, canvas: &Canvas, axis: &Axis, top: i32, bottom: i32) -> Result<()> {
        let label = |tick: f64| if tick == 0.0 { "0".to_owned() } else { self.metric.show(tick) };
        let widest = axis.ticks.iter().map(|&tick| Pen::FAINT.width(&label(tick))).max().unwrap_or(0);
        let is_crowded = widest > axis.pixel(axis.ticks[1]) - axis.pixel(0.0);
        for (index, &tick) in axis.ticks.iter().enumerate() {
            let x = axis.pixel(tick);
            canvas.line([(x, top), (x, bottom + 3)], GRID, 1)?;
            if !is_crowded || index % 2 == 0 {
                canvas.text(&label(tick), (x, bottom + 13), Pen::FAINT.anchored(HPos::Center))?;
            }
        }
        Ok(())
    }
}

/// After the whisker's end, or after the mark if that would strike it through.
fn paint_figure(canvas: &Canvas, figure: &str, (end, middle): Point, mark: Option<i32>) -> Result<()> {
    let end = mark.filter(|x| (end..end + Pen::LABEL.width(figure) + 12).contains(x)).unwrap_or(end);
    canvas.text(figure, (end + 6, middle), Pen::LABEL)
}

/// On one line, or on two smaller ones.
fn paint_label(canvas: &Canvas, label: &str, (right, middle): (i32, i32), width: i32) -> Result<()> {
    if Pen::LABEL.width(label) <= width {
        return canvas.text(label, (right, middle), Pen::LABEL.anchored(HPos::Right));
    }
    let pen = Pen { pixels: 11.0, ..Pen::LABEL.anchored(HPos::Right) };
    match pen.wrap(label, width).as_slice() {
        [] => Ok(()),
        [line] => canvas.text(line, (right, middle), pen),
        [first, rest @ ..] => {
            canvas.text(first, (right, middle - 6), pen)?;
            canvas.text(&pen.fit(&rest.join(" "), width), (right, middle + 6), pen)
        }
    }
}

fn paint_bar(canvas: &Canvas, axis: &Axis, bar: &Bar, middle: i32) -> Result<()> {
    let start = axis.pixel(0.0);
    let end = axis.pixel(bar.median).max(start + 1);
    canvas.block((start, middle - HALF_THICKNESS), (end, middle + HALF_THICKNESS), bar.colour)?;
    let (low, high) = (axis.pixel(bar.lowest), axis.pixel(bar.highest));
    if low == high {
        return Ok(());
    }
    let cap = |x| [(x, middle), (x, middle - HALF_WHISKER), (x, middle + HALF_WHISKER), (x, middle)];
    canvas.line([cap(low), cap(high)].concat(), INK, 1)
}
