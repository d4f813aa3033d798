//! Reads Java's properties format, as editors on any system save it.
//!
//! It differs from Java's reader only where that one would misread the file: a byte order mark is skipped, text may be
//! UTF-8 or UTF-16 as well as Latin-1, and spaces after a continuation's backslash do not cancel it.

#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Property {
    pub key: String,
    pub value: String,
    /// Where it starts, counted from one.
    pub line: usize,
}

#[derive(Clone, Debug, PartialEq, Eq, thiserror::Error)]
#[error("line {line}: {problem}")]
pub struct SyntaxError {
    line: usize,
    problem: &'static str,
}

/// Every property in the order written, with its value trimmed.
pub fn parse_properties(bytes: &[u8]) -> Result<Vec<Property>, SyntaxError> {
    let text = decode(bytes).replace("\r\n", "\n");
    let mut lines = text.split(['\n', '\r']).map(|line| line.trim_matches(is_blank)).zip(1..);
    let mut properties = Vec::new();
    while let Some((first, line)) = lines.next() {
        if first.is_empty() || first.starts_with(['#', '!']) {
            continue;
        }
        let mut whole = String::new();
        let mut part = first;
        while continues(part) {
            whole.push_str(&part[..part.len() - 1]);
            part = lines.next().map_or("", |(next, _)| next);
        }
        whole.push_str(part);
        properties.push(property(&whole, line).map_err(|problem| SyntaxError { line, problem })?);
    }
    Ok(properties)
}

/// Includes what editors leave unseen: byte order marks, zero-width spaces and DOS's end-of-file mark.
fn is_blank(character: char) -> bool {
    character.is_whitespace() || matches!(character, '\u{feff}' | '\u{200b}' | '\u{1a}')
}

fn continues(line: &str) -> bool {
    line.bytes().rev().take_while(|byte| *byte == b'\\').count() % 2 == 1
}

fn decode(bytes: &[u8]) -> String {
    match bytes {
        [0xff, 0xfe, ..] | [1..=255, 0, ..] => utf16(bytes, u16::from_le_bytes),
        [0xfe, 0xff, ..] | [0, 1..=255, ..] => utf16(bytes, u16::from_be_bytes),
        // Line by line, so that a comment in an old code page does not spoil a path in UTF-8.
        _ => bytes.split_inclusive(|byte| matches!(byte, b'\n' | b'\r')).map(utf8_or_latin1).collect(),
    }
}

fn utf16(bytes: &[u8], unit: fn([u8; 2]) -> u16) -> String {
    String::from_utf16_lossy(&bytes.as_chunks().0.iter().copied().map(unit).collect::<Vec<_>>())
}

fn utf8_or_latin1(line: &[u8]) -> String {
    let line = line.strip_prefix("\u{feff}".as_bytes()).unwrap_or(line);
    str::from_utf8(line).map_or_else(|_| line.iter().copied().map(char::from).collect(), str::to_owned)
}

fn property(text: &str, line: usize) -> Result<Property, &'static str> {
    if text.contains('\0') {
        return Err("this is not text; save the file as UTF-8");
    }
    let (key, rest) = text.split_at(key_length(text));
    let rest = rest.trim_start_matches(is_blank);
    let value = unescape(rest.strip_prefix(['=', ':']).unwrap_or(rest))?;
    Ok(Property { key: unescape(key)?, value: value.trim_matches(is_blank).to_owned(), line })
}

fn key_length(text: &str) -> usize {
    let mut escaped = false;
    let end = text.find(|character| {
        let ends = !escaped && (matches!(character, '=' | ':') || is_blank(character));
        escaped = !escaped && character == '\\';
        ends
    });
    end.unwrap_or(text.len())
}

fn unescape(text: &str) -> Result<String, &'static str> {
    // UTF-16, since one character may be written as two \u escapes.
    let mut units = Vec::new();
    let mut characters = text.chars();
    while let Some(character) = characters.next() {
        let literal = match (character == '\\').then(|| characters.next()) {
            None => character,
            Some(Some('u')) => {
                units.push(code_unit(&mut characters).ok_or("\\u needs four hex digits; write a backslash as \\\\")?);
                continue;
            }
            Some(Some('t')) => '\t',
            Some(Some('n')) => '\n',
            Some(Some('r')) => '\r',
            Some(Some('f')) => '\u{c}',
            Some(Some(other)) => other,
            Some(None) => break,
        };
        units.extend_from_slice(literal.encode_utf16(&mut [0; 2]));
    }
    Ok(String::from_utf16_lossy(&units))
}

fn code_unit(characters: &mut impl Iterator<Item = char>) -> Option<u16> {
    (0..4).try_fold(0, |unit, _| Some(unit << 4 | characters.next()?.to_digit(16)? as u16))
}

#[cfg(test)]
mod tests {
    use super::*;

    fn pairs(bytes: &[u8]) -> Vec<String> {
        let show = |property: Property| format!("{} {}={}", property.line, property.key, property.value);
        parse_properties(bytes).unwrap().into_iter().map(show).collect()
    }

    #[test]
    fn every_separator_and_line_ending_is_read() {
        let text = b"a=1\r\nb : 2  \rc 3\n\n\t d\t=\t4=5\ne\n! f=6\n\x1a";
        assert_eq!(pairs(text), ["1 a=1", "2 b=2", "3 c=3", "5 d=4=5", "6 e="]);
    }

    #[test]
    fn a_backslash_continues_a_value_but_not_a_comment() {
        let text = b"# note \\\na=1,\\\r\n   2,\\  \n  #3\nb=\\\\\nc=end\\";
        assert_eq!(pairs(text), ["2 a=1,2,#3", "5 b=\\", "6 c=end"]);
    }

    #[test]
    fn escapes_are_javas() {
        assert_eq!(pairs(br"a\:b\ c=x\://\u00e9\ud83e\uddf5\ty"), ["1 a:b c=x://é🧵\ty"]);
        assert_eq!(parse_properties(b"\nlog.dirs=C:\\users").unwrap_err().line, 2);
    }

    #[test]
    fn every_usual_encoding_gives_the_same_settings() {
        let text = "# 设置\r\ndir=/données\r\n";
        for mark in ["", "\u{feff}"] {
            let text = format!("{mark}{text}");
            let little: Vec<_> = text.encode_utf16().flat_map(u16::to_le_bytes).collect();
            let big: Vec<_> = text.encode_utf16().flat_map(u16::to_be_bytes).collect();
            for bytes in [text.as_bytes(), &little, &big] {
                assert_eq!(pairs(bytes), ["2 dir=/données"]);
            }
        }
        assert_eq!(pairs(b"# Shift JIS \x95\x5c\ndir=/donn\xe9es"), ["2 dir=/données"]);
        assert_eq!(pairs(b"# GBK \xc9\xe8\x85\ndir=/donn\xc3\xa9es"), ["2 dir=/données"]);
    }

    #[test]
    fn binary_data_is_refused() {
        assert!(parse_properties(b"PK\x03\x04\0\0\0x").is_err());
    }
}
