//! The one JSON format of `run`, `merge`, `compare` and `gate`.
//!
//! A report holds only what was measured and what was claimed. Medians, ratios and verdicts are
//! computed from the runs, in [`super::verdict`], so that a file cannot disagree with itself.

use std::collections::BTreeMap;

use serde::{Deserialize, Deserializer, Serialize};

pub use super::metric::Metric;
use crate::outcome::Outcome;
use crate::workload::Workload;

/// On disk a report also has a format name and a version, which [`Report::save`] adds.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
pub struct Report {
    #[serde(default)]
    pub host: Host,
    pub subjects: Vec<Subject>,
    pub rows: Vec<Row>,
    #[serde(default)]
    pub notes: Vec<String>,
}

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(default)]
pub struct Host {
    /// Names and values, such as `("CPU", "EPYC 9B14")`, in the order in which they are shown.
    pub facts: Vec<(String, String)>,
    pub limits: Vec<Limit>,
}

/// The most that the machine can do with no broker in the way, such as the bandwidth of loopback.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Limit {
    pub name: String,
    #[serde(deserialize_with = "number")]
    pub value: f64,
    /// Shown after the value as it is, such as `MB/s`.
    pub unit: String,
}

/// A broker or a build, with one set of settings.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
pub struct Subject {
    /// What runs and claims call it. Its start decides its [`Family`].
    pub id: String,
    pub label: String,
    #[serde(default)]
    pub version: String,
    #[serde(default)]
    pub settings: Vec<(String, String)>,
}

/// Which product a subject is. That chooses its colour, and whether being behind it is a loss.
#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Family {
    Bobbin,
    Kafka,
    Other,
}

/// One workload or scenario, run some rounds on each of some subjects.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
pub struct Row {
    pub id: String,
    pub title: String,
    #[serde(default)]
    pub description: String,
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub workload: Option<Workload>,
    #[serde(default)]
    pub runs: Vec<Run>,
    #[serde(default)]
    pub claims: Vec<Claim>,
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub notes: Vec<String>,
    /// Why the row stopped early. The runs that finished are still shown, but earn no verdict.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub failure: Option<String>,
}

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
pub struct Run {
    /// The id of a [`Subject`].
    pub subject: String,
    /// Counted from 0.
    #[serde(default)]
    pub round: usize,
    /// The share of CPU time, from 0 to 1, that the hypervisor gave to other guests.
    #[serde(default, deserialize_with = "number")]
    pub steal_share: f64,
    /// A figure that is not finite counts as not measured.
    #[serde(deserialize_with = "figures")]
    pub figures: BTreeMap<Metric, f64>,
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub outcome: Option<Outcome>,
}

/// A statement about one metric of one subject, which the runs of its row bear out or do not.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Claim {
    /// Shown beside the metric's label, and in some renderings without the row's title.
    pub title: String,
    pub metric: Metric,
    /// The id of the [`Subject`] that the claim is about.
    pub ours: String,
    pub against: Against,
    /// Without one, the figures are shown and can still be lost.
    #[serde(default)]
    pub target: Option<Target>,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Against {
    /// Whichever of these subjects has the best median in the same row.
    BestOf(Vec<String>),
    /// A subject in another row, such as our own latency when nothing else goes on.
    Row { row: String, subject: String },
    /// The target bounds the figure itself, in the metric's own unit.
    Nothing,
}

/// A bound on our median divided by theirs, whichever way is better: five times the throughput is
/// `AtLeast(5.0)`, and a third of the latency is `AtMost(1.0 / 3.0)`.
#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Target {
    AtLeast(#[serde(deserialize_with = "number")] f64),
    AtMost(#[serde(deserialize_with = "number")] f64),
}

impl Report {
    pub fn row(&self, id: &str) -> Option<&Row> {
        self.rows.iter().find(|row| row.id == id)
    }

    /// What to call a subject: its label, or its id if the report does not describe it.
    pub fn label<'a>(&'a self, id: &'a str) -> &'a str {
        let described = self.subjects.iter().find(|subject| subject.id == id && !subject.label.is_empty());
        described.map_or(id, |subject| &subject.label)
    }

    /// The ids of the subjects that ran in a row. Every row lists them in the same order.
    pub fn subjects_of<'a>(&self, row: &'a Row) -> Vec<&'a str> {
        let mut ids: Vec<&str> = row.runs.iter().map(|run| run.subject.as_str()).collect();
        ids.sort_by_cached_key(|&id| {
            (self.subjects.iter().position(|subject| subject.id == id).unwrap_or(usize::MAX), id)
        });
        ids.dedup();
        ids
    }
}

impl Family {
    pub fn of(subject: &str) -> Family {
        match subject {
            id if id.starts_with("bobbin") => Family::Bobbin,
            id if id.starts_with("kafka") => Family::Kafka,
            _ => Family::Other,
        }
    }
}

impl Row {
    pub fn runs_of<'a>(&'a self, subject: &str) -> impl Iterator<Item = &'a Run> {
        self.runs.iter().filter(move |run| run.subject == subject)
    }

    /// One subject's figure from each run that measured it.
    pub fn figures(&self, subject: &str, metric: Metric) -> Vec<f64> {
        self.runs_of(subject).filter_map(|run| run.figure(metric)).collect()
    }

    /// The metrics that any run measured.
    pub fn metrics(&self) -> impl Iterator<Item = Metric> {
        Metric::ALL.iter().copied().filter(|&metric| self.runs.iter().any(|run| run.figure(metric).is_some()))
    }

    pub fn outcomes_of<'a>(&'a self, subject: &str) -> impl Iterator<Item = &'a Outcome> {
        self.runs_of(subject).filter_map(|run| run.outcome.as_ref())
    }
}

impl Run {
    pub fn figure(&self, metric: Metric) -> Option<f64> {
        self.figures.get(&metric).copied().filter(|figure| figure.is_finite())
    }
}

/// JSON has no NaN or infinity, so they are written as `null`, which must read back.
fn number<'de, D: Deserializer<'de>>(from: D) -> Result<f64, D::Error> {
    Ok(Option::deserialize(from)?.unwrap_or(f64::NAN))
}

fn figures<'de, D: Deserializer<'de>>(from: D) -> Result<BTreeMap<Metric, f64>, D::Error> {
    let figures = BTreeMap::<Metric, Option<f64>>::deserialize(from)?;
    Ok(figures.into_iter().filter_map(|(metric, figure)| Some((metric, figure?))).collect())
}
