//! Medians, ratios and verdicts. Every rendering takes them from here.

use super::metric::Better;
use super::model::{Against, Claim, Family, Metric, Report, Row, Target};

/// At a fixed rate two brokers' throughputs differ by a hair, which is no loss worth a note.
const LEVEL_SHARE: f64 = 0.02;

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
        Spread::over(row.figures(subject, metric))
    }

    pub fn over(mut figures: Vec<f64>) -> Option<Spread> {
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
    /// A side has no figure, or comes from a row that failed.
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
            Against::BestOf(subjects) => best_of(row, subjects.iter().map(String::as_str), claim.metric),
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
            _ if self.rests_on_a_failure() => Verdict::NotMeasured,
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

    /// A failed row holds only the runs that went well, which would flatter whoever failed.
    fn rests_on_a_failure(&self) -> bool {
        self.row.failure.is_some() || self.theirs.is_some_and(|theirs| theirs.row.failure.is_some())
    }

    fn is_lost(&self) -> bool {
        let Some((ours, theirs)) = self.ours.zip(self.theirs) else { return false };
        self.has_rival() && is_better(self.claim.metric, theirs.spread.median, ours.spread.median)
    }

    /// Kafka is always a rival. A claim against ourselves ("within twice the quiet p99"), or whose
    /// target allows a worse figure, bounds a cost: being behind is expected there, and is no loss.
    fn has_rival(&self) -> bool {
        let Some(theirs) = self.theirs else { return false };
        let allows_worse = match (self.claim.target, self.claim.metric.better()) {
            (Some(Target::AtLeast(bound)), Better::Higher) => bound < 1.0,
            (Some(Target::AtMost(bound)), Better::Lower) => bound > 1.0,
            _ => false,
        };
        match (Family::of(&self.claim.ours), Family::of(theirs.subject)) {
            (Family::Bobbin, Family::Bobbin) | (Family::Kafka, Family::Kafka) => false,
            (_, Family::Kafka) => true,
            _ => theirs.subject != self.claim.ours && !allows_worse,
        }
    }
}

/// A metric that no claim of its row compares, and in which Kafka is clearly ahead.
pub struct Upset<'a> {
    pub metric: Metric,
    pub ours: Side<'a>,
    pub theirs: Side<'a>,
}

impl<'a> Upset<'a> {
    /// Sets the row's first Bobbin against its best Kafka, so that the choice of claims hides no loss.
    pub fn all(row: &'a Row, subjects: &[&'a str]) -> Vec<Upset<'a>> {
        let of_family = |family| subjects.iter().copied().filter(move |id| Family::of(id) == family);
        let is_against_kafka = |claim: &Claim| matches!(&claim.against, Against::BestOf(ids) if ids.iter().any(|id| Family::of(id) == Family::Kafka));
        let Some(bobbin) = of_family(Family::Bobbin).next() else { return Vec::new() };
        let is_claimed = |metric| {
            row.claims.iter().any(|claim| claim.metric == metric && claim.ours == bobbin && is_against_kafka(claim))
        };
        let upset = |metric| {
            let ours = Side::of(row, bobbin, metric)?;
            let theirs = best_of(row, of_family(Family::Kafka), metric)?;
            let (our_median, their_median) = (ours.spread.median, theirs.spread.median);
            let is_level = (our_median - their_median).abs() <= LEVEL_SHARE * our_median.abs();
            (is_better(metric, their_median, our_median) && !is_level).then_some(Upset { metric, ours, theirs })
        };
        Metric::ALL.iter().copied().filter(|&metric| !is_claimed(metric)).filter_map(upset).collect()
    }
}

fn best_of<'a>(row: &'a Row, subjects: impl Iterator<Item = &'a str>, metric: Metric) -> Option<Side<'a>> {
    let sides = subjects.filter_map(|subject| Side::of(row, subject, metric));
    sides.reduce(|best, side| if is_better(metric, side.spread.median, best.spread.median) { side } else { best })
}

fn is_better(metric: Metric, figure: f64, than: f64) -> bool {
    match metric.better() {
        Better::Higher => figure > than,
        Better::Lower => figure < than,
    }
}
