//! `ssl.principal.mapping.rules`: from a certificate's subject to a user's name (KIP-371).

use regex::{Captures, Regex};

use crate::{ConfigError, Properties};

const KEY: &str = "ssl.principal.mapping.rules";

#[derive(Clone)]
pub struct Rules(Vec<Rule>);

#[derive(Clone)]
enum Rule {
    /// `DEFAULT`
    Subject,
    /// `RULE:pattern/replacement/`, with `L` or `U` after it to change the case.
    Replace { whole: Regex, anywhere: Regex, replacement: Vec<Piece>, case: fn(&str) -> String },
}

#[derive(Clone)]
enum Piece {
    Literal(char),
    Group(usize),
}

impl Rules {
    pub fn load(properties: &Properties) -> Result<Rules, ConfigError> {
        Rules::parse(properties.text(KEY).unwrap_or("DEFAULT")).map_err(|problem| ConfigError::new(KEY, problem))
    }

    fn parse(mut text: &str) -> Result<Rules, String> {
        let mut rules = Vec::new();
        loop {
            text = text.trim_start_matches(|c: char| c == ',' || c.is_whitespace());
            if text.is_empty() {
                return Ok(Rules(rules));
            }
            let (rule, rest) = Rule::parse(text)?;
            rules.push(rule);
            text = rest;
        }
    }

    /// The name that the first matching rule gives.
    pub fn apply(&self, subject: &str) -> Option<String> {
        self.0.iter().find_map(|rule| rule.apply(subject))
    }
}

impl Rule {
    /// The first rule, and the text after it.
    fn parse(text: &str) -> Result<(Rule, &str), String> {
        let malformed = || format!("{text:?} begins with neither DEFAULT nor RULE:pattern/replacement/");
        let Some(body) = text.strip_prefix("RULE:") else {
            let (word, rest) = text.split_once(',').unwrap_or((text, ""));
            return if word.trim_end() == "DEFAULT" { Ok((Rule::Subject, rest)) } else { Err(malformed()) };
        };
        let (pattern, rest) = until_slash(body).ok_or_else(malformed)?;
        let (replacement, rest) = until_slash(rest).ok_or_else(malformed)?;
        let (flag, rest) = rest.split_once(',').unwrap_or((rest, ""));
        let case = match flag.trim_end() {
            "" => str::to_owned,
            "L" => str::to_lowercase,
            "U" => str::to_uppercase,
            other => return Err(format!("a rule ends in {other:?}, where only L or U may stand")),
        };
        let translated = from_java(pattern);
        let compile = |source: &str| Regex::new(source).map_err(|error| format!("cannot use {pattern:?}: {error}"));
        let (anywhere, whole) = (compile(&translated)?, compile(&format!("^(?:{translated})$"))?);
        let replacement = pieces(replacement, &anywhere)?;
        Ok((Rule::Replace { whole, anywhere, replacement, case }, rest))
    }

    /// Kafka tests the whole subject, and then replaces every match in it. The two differ for a pattern such as `(.*)`.
    fn apply(&self, subject: &str) -> Option<String> {
        let Rule::Replace { whole, anywhere, replacement, case } = self else { return Some(subject.to_owned()) };
        if !whole.is_match(subject) {
            return None;
        }
        let (mut name, mut copied, mut from) = (String::new(), 0, 0);
        // Unlike `replace_all`, Java finds an empty match right after another match.
        while let Some(groups) = anywhere.captures_at(subject, from) {
            let found = groups.get_match();
            name.push_str(&subject[copied..found.start()]);
            expand(replacement, &groups, &mut name);
            (copied, from) = (found.end(), found.end());
            if found.is_empty() {
                let Some(next) = subject[from..].chars().next() else { break };
                from += next.len_utf8();
            }
        }
        Some(case(&(name + &subject[copied..])))
    }
}

/// Splits at the first slash that has no backslash before it.
fn until_slash(text: &str) -> Option<(&str, &str)> {
    let mut chars = text.char_indices();
    loop {
        match chars.next()? {
            (at, '/') => return Some((&text[..at], &text[at + 1..])),
            (_, '\\') => drop(chars.next()),
            _ => {}
        }
    }
}

/// Java's classes are ASCII, and its `\<` and `\>` are plain characters.
fn from_java(pattern: &str) -> String {
    let (mut translated, mut chars) = (String::new(), pattern.chars());
    while let Some(c) = chars.next() {
        match (c, if c == '\\' { chars.next() } else { None }) {
            (_, Some('d')) => translated.push_str("[[:digit:]]"),
            (_, Some('D')) => translated.push_str("[[:^digit:]]"),
            (_, Some('s')) => translated.push_str("[[:space:]]"),
            (_, Some('S')) => translated.push_str("[[:^space:]]"),
            (_, Some('w')) => translated.push_str("[[:word:]]"),
            (_, Some('W')) => translated.push_str("[[:^word:]]"),
            (_, Some('b')) => translated.push_str(r"(?-u:\b)"),
            (_, Some(plain @ ('<' | '>'))) | (plain, None) => translated.push(plain),
            (_, Some(escaped)) => translated.extend(['\\', escaped]),
        }
    }
    translated
}

fn pieces(replacement: &str, pattern: &Regex) -> Result<Vec<Piece>, String> {
    let (mut pieces, mut chars) = (Vec::new(), replacement.chars());
    while let Some(c) = chars.next() {
        pieces.push(match c {
            '\\' => Piece::Literal(chars.next().unwrap_or(c)),
            '$' => match group(chars.as_str(), pattern) {
                Some((index, rest)) => {
                    chars = rest.chars();
                    Piece::Group(index)
                }
                // Kafka keeps the number of a group that does not exist as text.
                None if chars.as_str().starts_with(|c: char| c.is_ascii_digit()) => Piece::Literal(c),
                None => return Err(format!("a $ in {replacement:?} names no group. Write \\$ for a dollar sign")),
            },
            _ => Piece::Literal(c),
        });
    }
    Ok(pieces)
}

/// The group that `text` begins with, as `{name}` or as the longest number that a group has, and the text after it.
fn group<'a>(text: &'a str, pattern: &Regex) -> Option<(usize, &'a str)> {
    if let Some((name, rest)) = text.strip_prefix('{').and_then(|text| text.split_once('}')) {
        return Some((pattern.capture_names().position(|known| known == Some(name))?, rest));
    }
    let digits = text.bytes().take_while(u8::is_ascii_digit).count();
    (1..=digits).rev().find_map(|end| {
        let index = text[..end].parse().ok().filter(|&index| index < pattern.captures_len())?;
        Some((index, &text[end..]))
    })
}

fn expand(replacement: &[Piece], groups: &Captures<'_>, name: &mut String) {
    for piece in replacement {
        match *piece {
            Piece::Literal(c) => name.push(c),
            Piece::Group(index) => name.push_str(groups.get(index).map_or("", |group| group.as_str())),
        }
    }
}
