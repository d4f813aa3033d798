//! Charts as SVG. Plotters escapes the text; the layout is ours, since it has no fonts to measure with.

mod axis;
pub mod bars;
pub mod claim;
pub mod lines;

use anyhow::Result;
use plotters::coord::Shift;
use plotters::prelude::*;
use plotters::style::text_anchor::{HPos, Pos, VPos};

use super::model::{Family, Report};
use super::wording::{clipped, plain};

/// From Okabe and Ito's and from Paul Tol's palettes for colour-blind readers. Bobbin's are cool and
/// Kafka's warm, and neighbours differ in lightness too.
const BOBBIN_COLOURS: &[u32] = &[0x0072b2, 0x56b4e9, 0x009e73, 0x99ddcc, 0x332288];
const KAFKA_COLOURS: &[u32] = &[0xd55e00, 0xf0b429, 0x882255, 0xcc79a7, 0x663311];
const OTHER_COLOURS: &[u32] = &[0x4477aa, 0xccbb44, 0x228833, 0xaa3377, 0x777777];

const INK: RGBColor = rgb(0x1f2328);
const FAINT_INK: RGBColor = rgb(0x59636e);
const GRID: RGBColor = rgb(0xe1e5ea);

/// Of DejaVu Sans, the widest font that `sans-serif` commonly means, as a share of the font's size.
const CHARACTER_WIDTH: f64 = 0.58;

type Point = (i32, i32);

const fn rgb(hex: u32) -> RGBColor {
    RGBColor((hex >> 16) as u8, (hex >> 8) as u8, hex as u8)
}

/// It depends on the report's list of subjects alone, so it is the same in every chart.
pub fn colour(report: &Report, subject: &str) -> RGBColor {
    let family = Family::of(subject);
    let colours = match family {
        Family::Bobbin => BOBBIN_COLOURS,
        Family::Kafka => KAFKA_COLOURS,
        Family::Other => OTHER_COLOURS,
    };
    let kin = report.subjects.iter().filter(|other| Family::of(&other.id) == family);
    rgb(colours[kin.take_while(|other| other.id != subject).count() % colours.len()])
}

#[derive(Clone, Copy)]
struct Pen {
    pixels: f64,
    colour: RGBColor,
    style: FontStyle,
    anchor: HPos,
}

impl Pen {
    const TITLE: Pen = Pen { pixels: 14.0, colour: INK, style: FontStyle::Bold, anchor: HPos::Left };
    const LABEL: Pen = Pen { pixels: 12.0, colour: INK, style: FontStyle::Normal, anchor: HPos::Left };
    const FAINT: Pen = Pen { pixels: 11.0, colour: FAINT_INK, ..Pen::LABEL };

    fn anchored(self, anchor: HPos) -> Pen {
        Pen { anchor, ..self }
    }

    fn character_width(self) -> f64 {
        self.pixels * CHARACTER_WIDTH * if matches!(self.style, FontStyle::Bold) { 1.1 } else { 1.0 }
    }

    fn width(self, text: &str) -> i32 {
        (text.chars().count() as f64 * self.character_width()) as i32
    }

    /// As much of the text as fits.
    fn fit(self, text: &str, width: i32) -> String {
        clipped(text, (f64::from(width + 1) / self.character_width()) as usize)
    }

    /// The text broken between words into lines that fit.
    fn wrap(self, text: &str, width: i32) -> Vec<String> {
        let mut lines: Vec<String> = Vec::new();
        for word in text.split_whitespace() {
            match lines.last_mut() {
                Some(line) if self.width(line) + self.width(" ") + self.width(word) <= width => {
                    *line += &format!(" {word}")
                }
                _ => lines.push(self.fit(word, width)),
            }
        }
        lines
    }
}

struct Canvas<'a>(DrawingArea<SVGBackend<'a>, Shift>);

/// A picture on white, so that it reads the same on a dark page.
fn picture(width: i32, height: i32, paint: impl FnOnce(&Canvas) -> Result<()>) -> Result<String> {
    let mut svg = String::new();
    {
        let canvas = Canvas(SVGBackend::with_string(&mut svg, (width as u32, height as u32)).into_drawing_area());
        canvas.0.fill(&WHITE)?;
        paint(&canvas)?;
        canvas.0.present()?;
    }
    Ok(svg)
}

impl Canvas<'_> {
    /// `at` is level with the middle of the letters.
    fn text(&self, text: &str, at: Point, pen: Pen) -> Result<()> {
        // Plotters divides a font's size by this.
        let font = FontDesc::new(FontFamily::SansSerif, pen.pixels * 1.24, pen.style);
        let style = font.color(&pen.colour).pos(Pos::new(pen.anchor, VPos::Center));
        Ok(self.0.draw_text(&plain(text), &style, at)?)
    }

    fn line(&self, points: impl Into<Vec<Point>>, colour: RGBColor, width: u32) -> Result<()> {
        Ok(self.0.draw(&PathElement::new(points, colour.stroke_width(width)))?)
    }

    fn block(&self, from: Point, to: Point, colour: RGBColor) -> Result<()> {
        Ok(self.0.draw(&Rectangle::new([from, to], colour.filled()))?)
    }

    fn shade(&self, outline: Vec<Point>, colour: RGBColor) -> Result<()> {
        Ok(self.0.draw(&Polygon::new(outline, colour.mix(0.15)))?)
    }
}
