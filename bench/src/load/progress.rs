//! Shows how a run is going: a bar on a terminal, and a line now and then elsewhere.

use std::io::{IsTerminal, Write, stderr};

use indicatif::{HumanCount, ProgressBar, ProgressFinish, ProgressStyle};

use super::clock::{MILLISECOND, Nanos, SECOND};
use super::meter::SLICE;
use crate::outcome::Sample;

const LINE_INTERVAL: Nanos = 5 * SECOND;

pub struct Progress {
    output: Output,
    stage: &'static str,
    stage_start: Nanos,
    last_line: Nanos,
}

enum Output {
    Nothing,
    Bar(ProgressBar),
    Lines,
}

impl Progress {
    pub fn new(shown: bool) -> Progress {
        let output = match shown {
            false => Output::Nothing,
            true if stderr().is_terminal() => {
                let style =
                    ProgressStyle::with_template("{prefix} {bar:20} {wide_msg}").expect("the template is valid");
                Output::Bar(ProgressBar::no_length().with_style(style).with_finish(ProgressFinish::AndClear))
            }
            true => Output::Lines,
        };
        Progress { output, stage: "", stage_start: 0, last_line: 0 }
    }

    pub fn begin(&mut self, stage: &'static str, now: Nanos, end: Option<Nanos>) {
        (self.stage, self.stage_start, self.last_line) = (stage, now, now);
        let length = end.map(|end| end.saturating_sub(now));
        match (&self.output, length) {
            (Output::Nothing, _) | (_, Some(0)) => {}
            (Output::Bar(bar), _) => {
                bar.set_length(length.unwrap_or(Nanos::MAX) / MILLISECOND);
                bar.set_position(0);
                bar.set_prefix(stage);
            }
            (Output::Lines, Some(length)) => line(format_args!("{stage} ({:.1} s)", super::clock::seconds(length))),
            (Output::Lines, None) => line(format_args!("{stage}")),
        }
    }

    pub fn show(&mut self, now: Nanos, sample: &Sample, unread: u64) {
        let figures = || {
            let rate = HumanCount(sample.records * (SECOND / SLICE));
            format!("{rate} records/s, p99 {:.2} ms, {} unread", sample.p99_ms, HumanCount(unread))
        };
        match &self.output {
            Output::Bar(bar) => {
                bar.set_position((now - self.stage_start) / MILLISECOND);
                bar.set_message(figures());
            }
            Output::Lines if now >= self.last_line + LINE_INTERVAL => {
                self.last_line = now;
                line(format_args!("{}, {} s in: {}", self.stage, (now - self.stage_start) / SECOND, figures()));
            }
            _ => {}
        }
    }
}

/// A closed pipe is no reason to end a run and leave its topics behind.
pub fn line(text: std::fmt::Arguments) {
    let _ = writeln!(stderr(), "{text}");
}
