//! The report as plain text.

use super::model::{Metric, Report};

impl Report {
    /// The figures and the verdicts, for a terminal. Ends with a newline.
    pub fn summary(&self) -> String {
        let mut text = String::new();
        for row in &self.rows {
            for run in &row.runs {
                for (metric, figure) in Metric::ALL.iter().filter_map(|&metric| Some((metric, run.figure(metric)?))) {
                    text += &format!("{}, {}: {} {}\n", row.id, run.subject, metric.label(), metric.show(figure));
                }
            }
        }
        for finding in self.findings() {
            text += &format!("{}: {}\n", finding.claim.title, finding.verdict().word());
        }
        text
    }
}
