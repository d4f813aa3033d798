//! Values as a person types and reads them.

use std::borrow::Cow;
use std::fmt::Display;
use std::time::Duration;

use bobbin_client::display;

const UNITS_MS: [(&str, u64); 5] = [("ms", 1), ("s", 1000), ("m", 60_000), ("h", 3_600_000), ("d", 86_400_000)];
/// Keeps every sum of a time and a duration in range.
const LONGEST_DAYS: u64 = 36_500;

/// The text on one line, with nothing in it that hides or that a terminal obeys.
pub fn printable(text: &str) -> Cow<'_, str> {
    if !text.contains(display::is_hidden) {
        return text.into();
    }
    let mut escaped = String::with_capacity(text.len());
    text.chars().for_each(|character| display::push_visible(&mut escaped, character));
    escaped.into()
}

pub fn bytes(count: u64) -> String {
    display::bytes(count as f64)
}

/// `1 topic`, `2 topics`.
pub fn counted(count: impl Display, noun: &str) -> String {
    let count = count.to_string();
    format!("{count} {noun}{}", if count == "1" { "" } else { "s" })
}

/// The items between commas, or a dash if there are none.
pub fn list(items: impl IntoIterator<Item: Display>) -> String {
    let items: Vec<_> = items.into_iter().map(|item| item.to_string()).collect();
    or_dash((!items.is_empty()).then(|| items.join(",")))
}

pub fn or_dash(value: Option<impl Display>) -> String {
    value.map_or_else(|| "-".to_owned(), |value| value.to_string())
}

pub fn parse_duration(text: &str) -> Result<Duration, String> {
    let (number, unit) = text.split_at(text.find(|c: char| !c.is_ascii_digit()).unwrap_or(text.len()));
    let unit_ms = UNITS_MS.iter().find(|(name, _)| *name == unit).map(|(_, ms)| *ms);
    let (number, unit_ms) = number.parse::<u64>().ok().zip(unit_ms).ok_or("write it as 500ms, 30s, 5m, 2h or 7d")?;
    let duration = Duration::from_millis(number.saturating_mul(unit_ms));
    if duration.as_secs() > LONGEST_DAYS * 86_400 { Err(format!("the most is {LONGEST_DAYS}d")) } else { Ok(duration) }
}

pub fn parse_pair(text: &str) -> Result<(String, String), String> {
    let pair = text.split_once('=').filter(|(key, _)| !key.is_empty());
    pair.map(|(key, value)| (key.to_owned(), value.to_owned())).ok_or_else(|| "write it as KEY=VALUE".to_owned())
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn control_characters_are_spelled_out() {
        assert_eq!(printable("a\x1b[0m\n\u{9b}\u{202e}é"), r"a\x1b[0m\n\u{9b}\u{202e}é");
    }

    #[test]
    fn a_duration_needs_its_unit_and_has_a_limit() {
        assert_eq!(parse_duration("90m"), Ok(Duration::from_secs(5400)));
        for wrong in ["", "5", "s", "-1s", "1.5s", "5é", "18446744073709551615d"] {
            assert!(parse_duration(wrong).is_err(), "{wrong}");
        }
    }
}
