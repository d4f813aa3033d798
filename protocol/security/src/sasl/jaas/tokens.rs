//! Splits JAAS text as Java's `StreamTokenizer` does. Bare words may hold more kinds of character than there.

use std::str::Chars;

const MARKS: [char; 4] = ['{', '}', '=', ';'];
const QUOTES: [char; 2] = ['"', '\''];

#[derive(PartialEq, Eq)]
pub(super) enum Token {
    Text(String),
    Mark(char),
}

#[derive(Clone, Copy)]
pub(super) struct Tokens<'a> {
    whole: &'a str,
    rest: &'a str,
}

impl<'a> Tokens<'a> {
    pub(super) fn new(text: &'a str) -> Tokens<'a> {
        Tokens { whole: text, rest: text }
    }

    pub(super) fn peek(&self) -> Result<Option<Token>, String> {
        let mut ahead = *self;
        ahead.take()
    }

    pub(super) fn text(&mut self, what: &str) -> Result<String, String> {
        match self.take()? {
            Some(Token::Text(text)) => Ok(text),
            _ => Err(self.error(&format!("expected {what}"))),
        }
    }

    pub(super) fn expect(&mut self, mark: char) -> Result<(), String> {
        match self.take()? {
            Some(Token::Mark(found)) if found == mark => Ok(()),
            _ => Err(self.error(&format!("expected `{mark}`"))),
        }
    }

    pub(super) fn error(&self, problem: &str) -> String {
        let read = &self.whole[..self.whole.len() - self.rest.len()];
        format!("line {}: {problem}", read.matches('\n').count() + 1)
    }

    fn take(&mut self) -> Result<Option<Token>, String> {
        self.skip_blanks()?;
        let mut chars = self.rest.chars();
        let token = match chars.next() {
            None => return Ok(None),
            Some(mark) if MARKS.contains(&mark) => Token::Mark(mark),
            Some(quote) if QUOTES.contains(&quote) => {
                Token::Text(unquote(&mut chars, quote).ok_or_else(|| self.error("a quote is not closed"))?)
            }
            Some(_) => {
                let ends = |c: char| c.is_whitespace() || c == '/' || MARKS.contains(&c) || QUOTES.contains(&c);
                let (word, rest) = self.rest.split_at(self.rest.find(ends).unwrap_or(self.rest.len()));
                chars = rest.chars();
                Token::Text(word.to_owned())
            }
        };
        self.rest = chars.as_str();
        Ok(Some(token))
    }

    fn skip_blanks(&mut self) -> Result<(), String> {
        loop {
            self.rest = self.rest.trim_start();
            if let Some(comment) = self.rest.strip_prefix("/*") {
                self.rest = comment.split_once("*/").ok_or_else(|| self.error("a comment is not closed"))?.1;
            } else if self.rest.starts_with('/') {
                // One slash is enough for Java.
                self.rest = self.rest.split_once('\n').map_or("", |(_, next_line)| next_line);
            } else {
                return Ok(());
            }
        }
    }
}

fn unquote(chars: &mut Chars, quote: char) -> Option<String> {
    let mut text = String::new();
    loop {
        match chars.next()? {
            '\n' | '\r' => return None,
            '\\' => text.push(unescape(chars)?),
            c if c == quote => return Some(text),
            c => text.push(c),
        }
    }
}

fn unescape(chars: &mut Chars) -> Option<char> {
    let rest = chars.as_str();
    let most_digits = if rest.starts_with(['0', '1', '2', '3']) { 3 } else { 2 };
    let digits = rest.chars().take(most_digits).take_while(|c| c.is_digit(8)).count();
    if let Ok(code) = u8::from_str_radix(&rest[..digits], 8) {
        *chars = rest[digits..].chars();
        return Some(code.into());
    }
    Some(match chars.next()? {
        'a' => '\x07',
        'b' => '\x08',
        'f' => '\x0c',
        'n' => '\n',
        'r' => '\r',
        't' => '\t',
        'v' => '\x0b',
        other => other,
    })
}
