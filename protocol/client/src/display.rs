//! How every tool shows what a cluster holds: sizes, addresses, and text that strangers wrote.

use std::fmt::Display;

/// In powers of 1,000.
pub fn bytes(amount: f64) -> String {
    scaled(amount, &[" B", " kB", " MB", " GB", " TB", " PB", " EB"])
}

/// Three digits at most, with the unit that leaves fewer than a thousand.
pub fn scaled(mut amount: f64, units: &[&str]) -> String {
    let mut unit = 0;
    while amount >= 999.5 && unit + 1 < units.len() {
        (amount, unit) = (amount / 1000.0, unit + 1);
    }
    let digits = format!("{amount:.*}", usize::from(amount < 100.0) + usize::from(amount < 10.0));
    let digits = if digits.contains('.') { digits.trim_end_matches('0').trim_end_matches('.') } else { &digits };
    format!("{digits}{}", units[unit])
}

/// `host:port`, with an IPv6 address in brackets.
pub fn address(host: &str, port: impl Display) -> String {
    if host.contains(':') && !host.starts_with('[') { format!("[{host}]:{port}") } else { format!("{host}:{port}") }
}

/// Whether the character is invisible, is obeyed by a terminal, or turns the text around it about. The joiners, which
/// emoji and several scripts need, are not counted.
pub fn is_hidden(character: char) -> bool {
    character.is_control()
        || matches!(character, '\u{ad}' | '\u{61c}' | '\u{180e}' | '\u{200b}' | '\u{200e}' | '\u{200f}' | '\u{feff}')
        || matches!(character, '\u{2028}'..='\u{202e}' | '\u{2060}'..='\u{206f}' | '\u{e0000}'..='\u{e007f}')
}

/// Adds the character, or if it [`is_hidden`], an escape such as `\n`, `\x1b` or `\u{202e}`.
pub fn push_visible(text: &mut String, character: char) {
    if !is_hidden(character) {
        text.push(character);
    } else if character.is_ascii() {
        text.extend((character as u8).escape_ascii().map(char::from));
    } else {
        text.extend(character.escape_unicode());
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_size_has_three_digits_at_most() {
        let sizes = [0.0, 100.0, 999.7, 1250.0, 2.5e7, u64::MAX as f64];
        assert_eq!(sizes.map(bytes), ["0 B", "100 B", "1 kB", "1.25 kB", "25 MB", "18.4 EB"]);
    }

    #[test]
    fn an_ipv6_address_gets_one_pair_of_brackets() {
        assert_eq!(["a", "::1", "[::1]"].map(|host| address(host, 1)), ["a:1", "[::1]:1", "[::1]:1"]);
    }
}
