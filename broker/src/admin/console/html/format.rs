//! Numbers, times and strangers' bytes, as people read them.

use std::fmt::Write;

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

pub fn bytes(amount: f64) -> String {
    scaled(amount, &[" B", " kB", " MB", " GB", " TB"])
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

/// Three digits at most, with the unit that leaves fewer than a thousand.
fn scaled(mut amount: f64, units: &[&str]) -> String {
    let mut unit = 0;
    while amount >= 999.5 && unit + 1 < units.len() {
        (amount, unit) = (amount / 1000.0, unit + 1);
    }
    let digits = format!("{amount:.*}", usize::from(amount < 100.0) + usize::from(amount < 10.0));
    let digits = if digits.contains('.') { digits.trim_end_matches('0').trim_end_matches('.') } else { &digits };
    format!("{digits}{}", units[unit])
}

pub fn address(host: &str, port: u16) -> String {
    if host.contains(':') { format!("[{host}]:{port}") } else { format!("{host}:{port}") }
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
                '\0'..='\x1f' | '\x7f' => push_byte(&mut text, character as u8),
                _ if is_hidden(character) => text.extend(character.escape_unicode()),
                _ => text.push(character),
            }
        }
        chunk.invalid().iter().for_each(|byte| push_byte(&mut text, *byte));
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

fn push_byte(text: &mut String, byte: u8) {
    write!(text, "\\x{byte:02x}").expect("writing to a string cannot fail");
}

fn is_hidden(character: char) -> bool {
    character.is_control()
        || matches!(character, '\u{61c}' | '\u{200b}' | '\u{200e}' | '\u{200f}' | '\u{feff}')
        || matches!(character, '\u{ad}' | '\u{180e}' | '\u{206a}'..='\u{206f}' | '\u{e0000}'..='\u{e007f}')
        || matches!(character, '\u{2028}'..='\u{202e}' | '\u{2060}'..='\u{2069}')
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn numbers_are_short_and_keep_their_size() {
        assert_eq!([0, 999, 1000, -1234567].map(count), ["0", "999", "1,000", "-1,234,567"]);
        assert_eq!([0.0, 100.0, 999.7, 1250.0, 2.5e7].map(bytes), ["0 B", "100 B", "1 kB", "1.25 kB", "25 MB"]);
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
        assert_eq!(visible(b"a\0\xff\r\n", 100), "a\\x00\\xff\\x0d\n");
        assert_eq!(visible("a\u{202e}b".as_bytes(), 100), "a\\u{202e}b");
        assert_eq!(visible("a\u{ad}\u{e0041}".as_bytes(), 100), "a\\u{ad}\\u{e0041}");
        assert_eq!(visible(&[0x80; 9], 5), "\\x80".repeat(5) + "…");
    }
}
