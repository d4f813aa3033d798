//! The verdicts as a table, and as an exit code.

use super::judge::{Line, Margin, Verdict};
use crate::report::metric::digits;
use crate::report::model::Metric;

/// The values are the exit codes.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Conclusion {
    Pass = 0,
    Regression = 1,
    CouldNotCompare = 2,
    Inconclusive = 3,
    OtherToolchain = 4,
}

/// The gravest verdict decides.
pub fn conclude(lines: &[Line]) -> (Conclusion, String) {
    let count = |wanted: fn(Verdict) -> bool| lines.iter().filter(|line| wanted(line.verdict)).count();
    let regressions = count(|verdict| verdict == Verdict::Regression);
    let missing = count(|verdict| verdict == Verdict::Missing);
    let unsure = count(|verdict| matches!(verdict, Verdict::Inconclusive(_)));
    let compared = count(|verdict| verdict != Verdict::Added);
    if regressions > 0 {
        (Conclusion::Regression, format!("regression in {regressions} of {compared} figures"))
    } else if missing > 0 {
        (Conclusion::CouldNotCompare, format!("could not compare: the new side lacks {missing} of {compared} figures"))
    } else if unsure > 0 {
        (Conclusion::Inconclusive, format!("inconclusive in {unsure} of {compared} figures"))
    } else {
        (Conclusion::Pass, format!("no regression in {compared} figures"))
    }
}

pub fn render(lines: &[Line]) -> String {
    let heading = ["case", "figure", "base", "new", "change", "margin", "verdict"].map(str::to_owned);
    let rows: Vec<_> = std::iter::once(heading).chain(lines.iter().map(cells)).collect();
    let width = |column: usize| rows.iter().map(|row| row[column].chars().count()).max().unwrap_or(0).min(80);
    let [a, b, c, d, e, f] = std::array::from_fn(width);
    let text = |[case, figure, base, new, change, margin, verdict]: &[String; 7]| {
        format!("{case:a$}  {figure:b$}  {base:>c$}  {new:>d$}  {change:>e$}  {margin:>f$}  {verdict}\n")
    };
    rows.iter().map(text).collect()
}

fn cells(line: &Line) -> [String; 7] {
    let show = |figure: Option<f64>| match figure {
        None => "-".to_owned(),
        Some(figure) if line.metric == Metric::Instructions => format!("{figure:.0}"),
        Some(figure) => line.metric.show(figure),
    };
    let margin = match line.margin {
        Margin::Share(share) => format!("{}%", digits(share * 100.0)),
        Margin::Amount(amount) => digits(amount),
    };
    let (case, figure) = (line.row.escape_debug().to_string(), line.metric.label().to_owned());
    [case, figure, show(line.base), show(line.new), change(line), margin, word(line.verdict)]
}

fn change(line: &Line) -> String {
    let percent = |ratio: f64| format!("{:+.1}%", (ratio - 1.0) * 100.0);
    match (line.base.zip(line.new).map(|(base, new)| new / base).filter(|ratio| ratio.is_finite()), line.interval) {
        (None, _) => "-".to_owned(),
        (Some(ratio), None) => percent(ratio),
        (Some(ratio), Some(range)) => format!("{} ({} to {})", percent(ratio), percent(range.low), percent(range.high)),
    }
}

fn word(verdict: Verdict) -> String {
    match verdict {
        Verdict::Pass => "ok".to_owned(),
        Verdict::Better => "better".to_owned(),
        Verdict::Added => "not in the base".to_owned(),
        Verdict::Inconclusive(reason) => format!("inconclusive: {reason}"),
        Verdict::Missing => "MISSING".to_owned(),
        Verdict::Regression => "REGRESSION".to_owned(),
    }
}
