//! Medians, ratios and verdicts. Every rendering takes them from here.

use super::metric::Better;
use super::model::{Against, Claim, Metric, Report, Row, Target};

/// What some runs of one subject measured.
#[derive(Clone, Copy, Debug, PartialEq)]
pub struct Spread {
    pub median: f64,
    pub lowest: f64,
    pub highest: f64,
    pub runs: usize,
}

impl Spread {
    /// `None` if no run of the subject measured the metric.
    pub fn of(row: &Row, subject: &str, metric: Metric) -> Option<Spread> {
        let mut figures = row.figures(subject, metric);
        figures.sort_by(f64::total_cmp);
        let (lowest, highest, runs) = (*figures.first()?, *figures.last()?, figures.len());
        Some(Spread { median: figures[(runs - 1) / 2].midpoint(figures[runs / 2]), lowest, highest, runs })
    }

    fn overlaps(&self, other: &Spread) -> bool {
        self.lowest <= other.highest && other.lowest <= self.highest
    }
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Verdict {
    Met,
    /// No worse than the rival, but not at the target.
    Short,
    /// The rival's median is better than ours, whatever the target.
    Lost,
    /// The claim has no target, and is not lost.
    Shown,
    NotMeasured,
}

impl Verdict {
    pub const ALL: [Verdict; 5] = [Verdict::Met, Verdict::Short, Verdict::Lost, Verdict::NotMeasured, Verdict::Shown];

    pub fn word(self) -> &'static str {
        match self {
            Verdict::Met => "met",
            Verdict::Short => "short",
            Verdict::Lost => "lost",
            Verdict::Shown => "no target",
            Verdict::NotMeasured => "not measured",
        }
    }
}

/// One subject's figures for a claim.
#[derive(Clone, Copy)]
pub struct Side<'a> {
    pub row: &'a Row,
    pub subject: &'a str,
    pub spread: Spread,
}

impl<'a> Side<'a> {
    pub fn of(row: &'a Row, subject: &'a str, metric: Metric) -> Option<Side<'a>> {
        Some(Side { row, subject, spread: Spread::of(row, subject, metric)? })
    }
}

/// A claim, and what the runs say about it.
pub struct Finding<'a> {
    pub row: &'a Row,
    pub claim: &'a Claim,
    pub ours: Option<Side<'a>>,
    pub theirs: Option<Side<'a>>,
}

impl Report {
    pub fn findings(&self) -> impl Iterator<Item = Finding<'_>> {
        self.rows.iter().flat_map(move |row| row.claims.iter().map(move |claim| Finding::of(self, row, claim)))
    }
}

impl<'a> Finding<'a> {
    pub fn of(report: &'a Report, row: &'a Row, claim: &'a Claim) -> Finding<'a> {
        let theirs = match &claim.against {
            Against::BestOf(subjects) => best_of(row, subjects, claim.metric),
            Against::Row { row, subject } => report.row(row).and_then(|row| Side::of(row, subject, claim.metric)),
            Against::Nothing => None,
        };
        Finding { row, claim, ours: Side::of(row, &claim.ours, claim.metric), theirs }
    }

    /// Our median divided by theirs. Two zeros are level, and anything else over zero is infinite.
    pub fn ratio(&self) -> Option<f64> {
        let (ours, theirs) = (self.ours?.spread.median, self.theirs?.spread.median);
        Some(if ours == theirs { 1.0 } else { ours / theirs })
    }

    pub fn verdict(&self) -> Verdict {
        let bounded = match self.claim.against {
            Against::Nothing => self.ours.map(|side| side.spread.median),
            _ => self.ratio(),
        };
        match (bounded, self.claim.target) {
            (None, _) => Verdict::NotMeasured,
            _ if self.is_lost() => Verdict::Lost,
            (_, None) => Verdict::Shown,
            (Some(figure), Some(Target::AtLeast(bound))) if figure >= bound => Verdict::Met,
            (Some(figure), Some(Target::AtMost(bound))) if figure <= bound => Verdict::Met,
            _ => Verdict::Short,
        }
    }

    /// Whether the two sides' ranges overlap, so that another round could change which is ahead.
    pub fn is_close(&self) -> bool {
        self.has_rival()
            && self.ours.zip(self.theirs).is_some_and(|(ours, theirs)| ours.spread.overlaps(&theirs.spread))
    }

    fn is_lost(&self) -> bool {
        let Some((ours, theirs)) = self.ours.zip(self.theirs) else { return false };
        self.has_rival() && is_better(self.claim.metric, theirs.spread.median, ours.spread.median)
    }

    /// A claim against another row, or whose target allows a worse figure ("within 1.1 times one
    /// shard"), bounds a cost. Being behind is expected there, and is no loss.
    fn has_rival(&self) -> bool {
        let allows_worse = match (self.claim.target, self.claim.metric.better()) {
            (Some(Target::AtLeast(bound)), Better::Higher) => bound < 1.0,
            (Some(Target::AtMost(bound)), Better::Lower) => bound > 1.0,
            _ => false,
        };
        matches!(self.claim.against, Against::BestOf(_)) && !allows_worse
    }
}

fn best_of<'a>(row: &'a Row, subjects: &'a [String], metric: Metric) -> Option<Side<'a>> {
    let sides = subjects.iter().filter_map(|subject| Side::of(row, subject, metric));
    sides.reduce(|best, side| if is_better(metric, side.spread.median, best.spread.median) { side } else { best })
}

fn is_better(metric: Metric, figure: f64, than: f64) -> bool {
    match metric.better() {
        Better::Higher => figure > than,
        Better::Lower => figure < than,
    }
}
