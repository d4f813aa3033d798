//! The tuner's lines, as a table or as JSON.

use std::collections::BTreeMap;

use bobbin_tuning::{Line, Status, spell_ranges};
use serde::Serialize;

/// A longer value, such as an uneven RSS table, is cut in the table. JSON has all of it.
const MAX_VALUE_CHARS: usize = 40;

#[derive(Serialize)]
struct Entry<'a> {
    status: Status,
    setting: &'a str,
    of: Option<String>,
    present: Option<&'a str>,
    wanted: Option<&'a str>,
    why: &'a str,
}

impl Entry<'_> {
    fn of(line: &Line) -> Entry<'_> {
        Entry {
            status: line.finding.status,
            setting: line.setting.name,
            of: Some(line.finding.subject.to_string()).filter(|subject| !subject.is_empty()),
            present: line.finding.present.as_deref(),
            wanted: line.finding.wanted.as_deref(),
            why: line.why(),
        }
    }
}

pub fn json(lines: &[Line]) -> String {
    let entries: Vec<_> = lines.iter().map(Entry::of).collect();
    serde_json::to_string_pretty(&entries).expect("text has a JSON form") + "\n"
}

/// `values` heads the columns of the present and the wanted value.
pub fn table(lines: &[Line], values: [&str; 2]) -> String {
    let mut rows = vec![["STATUS", "SETTING", "OF", values[0], values[1], "WHY"].map(str::to_owned)];
    rows.extend(lines.chunk_by(share_a_row).map(row));
    let width = |column: usize| rows.iter().map(|row| row[column].chars().count()).max().unwrap_or(0);
    let widths = [0, 1, 2, 3, 4].map(width);
    let spell = |row: &[String; 6]| {
        let cells: String = row.iter().zip(widths).map(|(cell, width)| format!("{cell:width$}  ")).collect();
        format!("{cells}{}\n", row[5])
    };
    format!("{}\n{}\n", rows.iter().map(spell).collect::<String>(), summary(lines))
}

/// Sixty-four CPUs that are all alike take one row.
fn share_a_row(one: &Line, next: &Line) -> bool {
    let (this, that) = (&one.finding, &next.finding);
    (one.setting.name, one.why(), this.status) == (next.setting.name, next.why(), that.status)
        && (&this.subject.name, &this.present, &this.wanted) == (&that.subject.name, &that.present, &that.wanted)
}

fn row(lines: &[Line]) -> [String; 6] {
    let (first, finding) = (&lines[0], &lines[0].finding);
    let subject = match finding.subject.index {
        Some(_) => {
            let indexes = lines.iter().filter_map(|line| line.finding.subject.index).collect();
            format!("{} {}", finding.subject.name, spell_ranges(&indexes))
        }
        None => finding.subject.name.clone(),
    };
    let (present, wanted) = (value(finding.present.as_deref()), value(finding.wanted.as_deref()));
    let cells = [&word(finding.status), first.setting.name, &subject, &present, &wanted, first.why()];
    cells.map(|cell| cell.replace(char::is_control, " "))
}

fn value(text: Option<&str>) -> String {
    let text = text.unwrap_or("-");
    text.char_indices().nth(MAX_VALUE_CHARS).map_or_else(|| text.to_owned(), |(at, _)| format!("{}...", &text[..at]))
}

fn word(status: Status) -> String {
    format!("{status:?}").to_lowercase()
}

fn summary(lines: &[Line]) -> String {
    let mut counts = BTreeMap::<Status, usize>::new();
    lines.iter().for_each(|line| *counts.entry(line.finding.status).or_default() += 1);
    let spell = |(status, count)| match status {
        Status::Change => format!("{count} to change"),
        Status::Advice => format!("{count} to see to by hand"),
        status => format!("{count} {}", word(status)),
    };
    counts.into_iter().map(spell).collect::<Vec<_>>().join(", ")
}
