//! Tables and JSON. Names and records are other people's text, so nothing here lets a control character through.

use std::io::{self, ErrorKind};

use bobbin_client::display::is_hidden;
use serde::Serialize;
use unicode_width::UnicodeWidthStr;

use super::{Failure, Outcome, text};

const GAP: &str = "  ";
/// A longer cell pushes the rest of its own row aside, and not that of every row.
const WIDEST_COLUMN: usize = 100;

#[derive(Default)]
pub struct Page(String);

impl Page {
    pub fn line(&mut self, line: impl AsRef<str>) {
        self.0.push_str(&text::printable(line.as_ref()));
        self.0.push('\n');
    }

    /// Columns of figures are aligned to the right.
    pub fn table<const N: usize>(&mut self, headings: [&str; N], rows: impl IntoIterator<Item = [String; N]>) {
        let mut lines = vec![headings.map(str::to_owned)];
        lines.extend(rows.into_iter().map(|row| row.map(|cell| text::printable(&cell).into_owned())));
        let columns: [_; N] = std::array::from_fn(|at| {
            let width = lines.iter().map(|line| line[at].width()).max().unwrap_or(0).min(WIDEST_COLUMN);
            let mut cells = lines[1..].iter().map(|line| &*line[at]).filter(|cell| *cell != "-").peekable();
            (width, at > 0 && cells.peek().is_some() && cells.all(is_figure))
        });
        for cells in &lines {
            let mut line = String::new();
            for (cell, &(width, is_right)) in cells.iter().zip(&columns) {
                let padding = " ".repeat(width.saturating_sub(cell.width()));
                line.extend(if is_right { [&padding, &**cell, GAP] } else { [&**cell, &padding, GAP] });
            }
            self.0.extend([line.trim_end(), "\n"]);
        }
    }

    pub(super) fn into_text(self) -> String {
        self.0
    }
}

/// A number, perhaps with a unit after it.
fn is_figure(cell: &str) -> bool {
    let number = cell.split([' ', '%']).next().unwrap_or_default();
    number.ends_with(|c: char| c.is_ascii_digit()) && number.parse::<f64>().is_ok()
}

/// One line. JSON itself asks for only the first 32 characters to be escaped, and terminals obey more than those.
pub fn json(value: &impl Serialize) -> String {
    let plain = serde_json::to_string(value).expect("every key is a string or a number");
    if !plain.contains(is_hidden) {
        return plain;
    }
    let mut escaped = String::with_capacity(plain.len());
    for character in plain.chars() {
        if is_hidden(character) {
            escaped.extend(character.encode_utf16(&mut [0; 2]).iter().map(|unit| format!("\\u{unit:04x}")));
        } else {
            escaped.push(character);
        }
    }
    escaped
}

/// A closed pipe, as after `| head`, is no failure. A full disk is.
pub fn written(result: io::Result<()>) -> Outcome {
    match result {
        Err(error) if error.kind() != ErrorKind::BrokenPipe => {
            Err(Failure::Failed(format!("cannot write the output: {error}")))
        }
        _ => Ok(()),
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn columns_line_up_whatever_their_text() {
        let mut page = Page::default();
        let rows = [["注文", "1.54 kB", "1,2"], ["a\x1b", "-", "3"]];
        page.table(["NAME", "SIZE", "REPLICAS"], rows.map(|row| row.map(str::to_owned)));
        assert_eq!(page.into_text(), "NAME      SIZE  REPLICAS\n注文   1.54 kB  1,2\na\\x1b        -  3\n");
    }

    #[test]
    fn json_holds_nothing_that_a_terminal_obeys_and_reads_back_the_same() {
        let text = "\x1b[2J\u{9b}\x7f\u{202e}\u{e0041}é";
        assert_eq!(json(&text), r#""\u001b[2J\u009b\u007f\u202e\udb40\udc41é""#);
        assert_eq!(serde_json::from_str::<String>(&json(&text)).unwrap(), text);
    }
}
