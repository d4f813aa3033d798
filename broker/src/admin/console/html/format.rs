//! Numbers, times and strangers' bytes, as people read them.

pub use bobbin_client::display::{address, bytes};
use bobbin_client::display::{push_visible, scaled};

/// With its thousands apart.
pub fn count(number: impl TryInto<i64>) -> String {
    let number = number.try_into().unwrap_or(i64::MAX);
    let digits = number.unsigned_abs().to_string();
    let mut text = String::from(if number < 0 { "-" } else { "" });
    for (index, digit) in digits.chars().enumerate() {
        if index > 0 && (digits.len() - index) % 3 == 0 {
            text.push(',');
        }
        text.push(digit);
    }
    text
}

/// Such as "1 node" or "2 nodes".
pub fn counted(number: usize, noun: &str) -> String {
    format!("{} {noun}{}", count(number), if number == 1 { "" } else { "s" })
}

pub fn bytes_per_second(rate: f64) -> String {
    bytes(rate) + "/s"
}

pub fn per_second(rate: f64) -> String {
    scaled(rate, &["/s", "k/s", "M/s"])
}

pub fn microseconds(time: f64) -> String {
    scaled(time, &[" µs", " ms", " s"])
}

pub fn percent(share: f64) -> String {
    format!("{:.0}%", share * 100.0)
}

/// In UTC. A producer may give any number, and one that is no date stays a number.
pub fn timestamp(milliseconds: i64) -> String {
    match time::UtcDateTime::from_unix_timestamp_nanos(i128::from(milliseconds) * 1_000_000) {
        Ok(at) if milliseconds >= 0 => {
            let (hour, minute, second, millisecond) = at.as_hms_milli();
            format!("{} {hour:02}:{minute:02}:{second:02}.{millisecond:03}", at.date())
        }
        _ => milliseconds.to_string(),
    }
}

/// The first `max_bytes`, with an escape for each byte that is not UTF-8, and for each character that would be
/// invisible or would turn the text around it about. Markup is left for the template to escape.
pub fn visible(bytes: &[u8], max_bytes: usize) -> String {
    let is_inside_character = |end: &usize| bytes.get(*end).is_some_and(|byte| byte & 0xc0 == 0x80);
    let end =
        (max_bytes.saturating_sub(3)..=max_bytes).rev().find(|end| !is_inside_character(end)).unwrap_or(max_bytes);
    let mut text = String::new();
    for chunk in bytes[..end.min(bytes.len())].utf8_chunks() {
        for character in chunk.valid().chars() {
            match character {
                '\n' | '\t' => text.push(character),
                _ => push_visible(&mut text, character),
            }
        }
        text.extend(chunk.invalid().escape_ascii().map(char::from));
    }
    if end < bytes.len() {
        text.push('…');
    }
    text
}

/// A name that a client chose, such as a group's.
pub fn name(text: &str) -> String {
    if text.is_empty() { "\"\"".to_owned() } else { visible(text.as_bytes(), 256) }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn numbers_are_short_and_keep_their_size() {
        assert_eq!([0, 999, 1000, -1234567].map(count), ["0", "999", "1,000", "-1,234,567"]);
        assert_eq!([50.0, 6e7, 2e9].map(microseconds), ["50 µs", "60 s", "2000 s"]);
    }

    #[test]
    fn any_timestamp_can_be_shown() {
        assert_eq!(timestamp(951_827_696_007), "2000-02-29 12:34:56.007");
        assert_eq!([-1, i64::MAX].map(timestamp), ["-1", "9223372036854775807"]);
    }

    #[test]
    fn bytes_are_cut_between_characters_and_hide_nothing() {
        assert_eq!(visible("糸巻き".as_bytes(), 7), "糸巻…");
        assert_eq!(visible("糸巻き".as_bytes(), 9), "糸巻き");
        assert_eq!(visible(b"a\0\xff\r\n", 100), "a\\x00\\xff\\r\n");
        assert_eq!(visible("a\u{202e}b".as_bytes(), 100), "a\\u{202e}b");
        assert_eq!(visible("a\u{ad}\u{e0041}".as_bytes(), 100), "a\\u{ad}\\u{e0041}");
        assert_eq!(visible(&[0x80; 9], 5), "\\x80".repeat(5) + "…");
    }
}
