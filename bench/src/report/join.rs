//! Several reports as one, so that a row can be measured again without the others.

use std::collections::BTreeSet;

use super::model::{Report, Row, Subject};
use super::wording::{clipped, counted};

/// A note names this many differences, each cut to this length.
const MOST_DIFFERENCES: usize = 12;
const LONGEST_DIFFERENCE: usize = 200;

/// A later row takes the place of an earlier one with its id. The host and the subjects are
/// described as in the last report that describes them, and a row that was measured otherwise says so.
pub fn join(reports: Vec<Report>) -> Report {
    let mut joined = descriptions(&reports);
    let mut differing = BTreeSet::new();
    for mut report in reports {
        for mut row in std::mem::take(&mut report.rows) {
            differing.remove(&row.id);
            if let Some(note) = differences(&report, &joined, &row) {
                row.notes.push(note);
                differing.insert(row.id.clone());
            }
            replace_or_push(&mut joined.rows, row, |row| &row.id);
        }
        report.notes.into_iter().for_each(|note| replace_or_push(&mut joined.notes, note, |note| note));
    }
    if !differing.is_empty() {
        joined.notes.push(format!(
            "Joined from several reports. The host, versions or settings differed for {}, whose notes say how: {}.",
            counted(differing.len(), "row"),
            Vec::from_iter(differing).join(", "),
        ));
    }
    joined
}

fn descriptions(reports: &[Report]) -> Report {
    let mut joined = Report::default();
    for report in reports {
        if !report.host.facts.is_empty() {
            joined.host.facts.clone_from(&report.host.facts);
        }
        if !report.host.limits.is_empty() {
            joined.host.limits.clone_from(&report.host.limits);
        }
        for subject in &report.subjects {
            replace_or_push(&mut joined.subjects, subject.clone(), |subject| &subject.id);
        }
    }
    joined
}

fn replace_or_push<T>(items: &mut Vec<T>, item: T, id: fn(&T) -> &str) {
    match items.iter_mut().find(|earlier| id(earlier) == id(&item)) {
        Some(earlier) => *earlier = item,
        None => items.push(item),
    }
}

/// How a row's own report differs from what the joined one will say.
fn differences(own: &Report, joined: &Report, row: &Row) -> Option<String> {
    let mut differences: Vec<String> = changed(&own.host.facts, &joined.host.facts).collect();
    for id in own.subjects_of(row) {
        let [was, is] = [own, joined].map(|report| report.subjects.iter().find(|subject| subject.id == id));
        differences.extend(was.zip(is).into_iter().flat_map(|(was, is)| subject_differences(was, is)));
    }
    let shown = differences.iter().take(MOST_DIFFERENCES).map(|difference| clipped(difference, LONGEST_DIFFERENCE));
    let more = (differences.len() > MOST_DIFFERENCES).then(|| "and more".to_owned());
    let shown = shown.chain(more).collect::<Vec<_>>().join("; ");
    (!differences.is_empty()).then(|| format!("Measured apart from the rest of this report: {shown}."))
}

fn subject_differences(was: &Subject, is: &Subject) -> Vec<String> {
    let version = (was.version != is.version).then(|| format!("version was {}", was.version));
    let differences = version.into_iter().chain(changed(&was.settings, &is.settings));
    differences.take(MOST_DIFFERENCES + 1).map(|difference| format!("{}'s {difference}", was.id)).collect()
}

fn changed(was: &[(String, String)], is: &[(String, String)]) -> impl Iterator<Item = String> {
    let altered = was.iter().filter(|pair| !is.contains(pair)).map(|(name, value)| format!("{name} was {value}"));
    let added = is.iter().filter(|(name, _)| was.iter().all(|(other, _)| other != name));
    altered.chain(added.map(|(name, _)| format!("{name} was not given")))
}
