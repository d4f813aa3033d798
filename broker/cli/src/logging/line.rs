//! One line of the log, as text or as JSON. Whatever a client wrote can end neither its field nor its line.

use std::fmt::{self, Write};

use bobbin_broker::logger_name;
use serde_json::Value;
use tracing::field::{Field, Visit};
use tracing::{Event, Level};
use tracing_subscriber::fmt::format::Writer;
use tracing_subscriber::fmt::time::{FormatTime, SystemTime};

/// Longer than any topic's name, and than a certificate's subject as a rule.
const MAX_FIELD_CHARS: usize = 400;
/// Room for a list of all the settings that have no effect.
const MAX_MESSAGE_CHARS: usize = 8192;
const CUT: &str = "...";

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(super) enum Format {
    Text,
    Json,
}

pub(super) struct Line {
    level: Level,
    target: &'static str,
    pub message: String,
    fields: Vec<(&'static str, Datum)>,
}

enum Datum {
    /// A number or a boolean.
    Plain(Value),
    /// A string, which may be anybody's. It is always quoted.
    Text(String),
    /// What a type of ours prints, such as an address. In a text line, it is quoted only if it must be.
    Shown(String),
}

impl Line {
    pub fn new(level: Level, target: &'static str, message: &str) -> Line {
        Line { level, target, message: cut(message, MAX_MESSAGE_CHARS), fields: Vec::new() }
    }

    pub fn of(event: &Event) -> Line {
        let mut line = Line::new(*event.metadata().level(), event.metadata().target(), "");
        event.record(&mut line);
        line
    }

    pub fn with_number(mut self, name: &'static str, number: u64) -> Line {
        self.fields.push((name, Datum::Plain(number.into())));
        self
    }

    pub fn with_text(mut self, name: &'static str, text: &str) -> Line {
        self.fields.push((name, Datum::Text(cut(text, MAX_FIELD_CHARS))));
        self
    }

    /// Stamped with the present time, and ended.
    pub fn render(&self, format: Format) -> String {
        let mut time = String::new();
        let mut out = String::new();
        // Writing to a string cannot fail.
        let _ = SystemTime.format_time(&mut Writer::new(&mut time));
        let _ = match format {
            Format::Text => self.write_text(&time, &mut out),
            Format::Json => self.write_json(&time, &mut out),
        };
        out
    }

    fn write_text(&self, time: &str, out: &mut String) -> fmt::Result {
        write!(out, "{time} {:>5} ", self.level.as_str())?;
        for c in self.message.chars() {
            if is_plain(c) { out.push(c) } else { out.extend(c.escape_debug()) }
        }
        if !self.fields.is_empty() {
            out.push(':');
        }
        for (name, datum) in &self.fields {
            match datum {
                Datum::Plain(value) => write!(out, " {name}={value}")?,
                Datum::Shown(text) if is_one_word(text) => write!(out, " {name}={text}")?,
                Datum::Text(text) | Datum::Shown(text) => write!(out, " {name}={text:?}")?,
            }
        }
        writeln!(out)
    }

    fn write_json(&self, time: &str, out: &mut String) -> fmt::Result {
        let (level, logger) = (self.level.as_str(), logger_name(self.target));
        write!(out, r#"{{"time":"{time}","level":"{level}","logger":"{logger}","message":"#)?;
        write_json_string(&self.message, out)?;
        for (name, datum) in &self.fields {
            write!(out, r#","{name}":"#)?;
            match datum {
                Datum::Plain(value) => write!(out, "{value}")?,
                Datum::Text(text) | Datum::Shown(text) => write_json_string(text, out)?,
            }
        }
        writeln!(out, "}}")
    }

    fn put(&mut self, field: &Field, value: impl Into<Value>) {
        self.fields.push((field.name(), Datum::Plain(value.into())));
    }
}

impl Visit for Line {
    fn record_debug(&mut self, field: &Field, value: &dyn fmt::Debug) {
        let text = format!("{value:?}");
        match field.name() {
            "message" => self.message = cut(&text, MAX_MESSAGE_CHARS),
            name => self.fields.push((name, Datum::Shown(cut(&text, MAX_FIELD_CHARS)))),
        }
    }

    fn record_str(&mut self, field: &Field, value: &str) {
        self.fields.push((field.name(), Datum::Text(cut(value, MAX_FIELD_CHARS))));
    }

    fn record_i64(&mut self, field: &Field, value: i64) {
        self.put(field, value);
    }

    fn record_u64(&mut self, field: &Field, value: u64) {
        self.put(field, value);
    }

    fn record_f64(&mut self, field: &Field, value: f64) {
        self.put(field, value);
    }

    fn record_bool(&mut self, field: &Field, value: bool) {
        self.put(field, value);
    }
}

fn cut(text: &str, max_chars: usize) -> String {
    match text.char_indices().nth(max_chars) {
        Some((end, _)) => [&text[..end], CUT].concat(),
        None => text.to_owned(),
    }
}

/// Whether a terminal shows it as it is. Rust escapes controls, line separators and marks of direction.
fn is_plain(c: char) -> bool {
    matches!(c, '"' | '\'' | '\\') || c.escape_debug().len() == 1
}

fn is_one_word(text: &str) -> bool {
    !text.is_empty() && text.bytes().all(|byte| byte.is_ascii_graphic() && !b"\"=\\".contains(&byte))
}

/// Escapes more than JSON asks for, since some readers split lines at U+2028, and terminals obey U+009B.
fn write_json_string(text: &str, out: &mut String) -> fmt::Result {
    out.push('"');
    for c in text.chars() {
        match c {
            '"' | '\\' => out.extend(['\\', c]),
            _ if is_plain(c) => out.push(c),
            _ => c.encode_utf16(&mut [0; 2]).iter().try_for_each(|unit| write!(out, "\\u{unit:04x}"))?,
        }
    }
    out.write_char('"')
}

#[cfg(test)]
mod tests {
    use super::*;

    const HOSTILE: &str = "a\" b=\\\n\u{1b}[2J\u{9b}\u{2028}\u{202e}\u{e0001}é";

    fn hostile_line() -> Line {
        let mut line = Line::new(Level::WARN, "bobbin_broker::net", HOSTILE).with_text("name", HOSTILE);
        line.fields.push(("word", Datum::Shown("[::1]:9092".to_owned())));
        line.fields.push(("words", Datum::Shown("a b=c".to_owned())));
        line.with_number("count", 7)
    }

    #[test]
    fn text_stays_in_its_field_and_its_line() {
        let escaped = r"\n\u{1b}[2J\u{9b}\u{2028}\u{202e}\u{e0001}é";
        let expected =
            format!(r#" WARN a" b=\{escaped}: name="a\" b=\\{escaped}" word=[::1]:9092 words="a b=c" count=7"#);
        assert_eq!(hostile_line().render(Format::Text).split_once(' ').unwrap().1, expected + "\n");
    }

    #[test]
    fn json_gives_back_exactly_what_was_logged() {
        let line = hostile_line().render(Format::Json);
        assert!(line.strip_suffix('\n').unwrap().chars().all(is_plain), "{line}");
        let mut parsed: Value = serde_json::from_str(&line).unwrap();
        assert!(parsed.as_object_mut().unwrap().remove("time").is_some());
        let expected = serde_json::json!({
            "level": "WARN", "logger": "bobbin.broker.net", "message": HOSTILE,
            "name": HOSTILE, "word": "[::1]:9092", "words": "a b=c", "count": 7,
        });
        assert_eq!(parsed, expected);
    }

    #[test]
    fn long_text_is_cut() {
        let long = "é".repeat(100_000);
        let line = Line::new(Level::INFO, "bobbin", &long).with_text("name", &long).render(Format::Text);
        assert_eq!(line.matches('é').count(), MAX_MESSAGE_CHARS + MAX_FIELD_CHARS);
        assert!(line.ends_with("é...\"\n"));
    }
}
