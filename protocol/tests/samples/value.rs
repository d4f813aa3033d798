//! A message as a tree of named fields, so that codecs with different types can be compared.

use std::collections::BTreeMap;
use std::fmt::Display;

#[derive(Clone, Debug, PartialEq)]
pub enum Value {
    /// A number, a boolean, a UUID or `None`.
    Word(String),
    Text(String),
    Bytes(Vec<u8>),
    List(Vec<Value>),
    Struct(BTreeMap<String, Value>),
}

impl Value {
    pub fn word(word: impl Display) -> Value {
        Value::Word(word.to_string())
    }

    /// Java and Rust spell large and small floats differently.
    pub fn float(number: f64) -> Value {
        Value::Word(format!("{number:?}"))
    }

    pub fn uuid(bytes: [u8; 16]) -> Value {
        let hex = format!("{:032x}", u128::from_be_bytes(bytes));
        Value::Word([&hex[..8], &hex[8..12], &hex[12..16], &hex[16..20], &hex[20..]].join("-"))
    }

    /// Names are reduced to what their spellings in Rust and in Java have in common.
    pub fn of_fields<'a>(fields: impl IntoIterator<Item = (&'a str, Value)>) -> Value {
        let plain = |name: &str| name.trim_start_matches("r#").replace('_', "").to_lowercase();
        Value::Struct(fields.into_iter().map(|(name, value)| (plain(name), value)).collect())
    }

    /// Reads what a derived `Debug` prints.
    pub fn parse(text: &str) -> Value {
        let mut parser = Parser(text);
        let value = parser.value();
        assert_eq!(parser.0.trim(), "", "left over in {text}");
        value
    }

    /// Drops, at every depth, the fields whose names `unwanted` picks.
    pub fn without(self, unwanted: &impl Fn(&str) -> bool) -> Value {
        match self {
            Value::List(values) => Value::List(values.into_iter().map(|value| value.without(unwanted)).collect()),
            Value::Struct(fields) => {
                let kept = fields.into_iter().filter(|(name, _)| !unwanted(name));
                Value::Struct(kept.map(|(name, value)| (name, value.without(unwanted))).collect())
            }
            leaf => leaf,
        }
    }
}

struct Parser<'a>(&'a str);

impl<'a> Parser<'a> {
    fn value(&mut self) -> Value {
        if self.eat("[") {
            return Value::List(self.until("]", Parser::value));
        } else if self.eat("\"") {
            return Value::Text(self.quoted().collect());
        } else if self.eat("b\"") {
            return Value::Bytes(self.quoted().map(|letter| letter as u8).collect());
        } else if self.eat("Some(") {
            return self.until(")", Parser::value).remove(0);
        }
        let word = self.word();
        if self.eat("{") {
            return Value::of_fields(self.until("}", Parser::field));
        }
        assert!(!word.is_empty(), "expected a value at {}", self.0);
        let is_float = word.contains('.') || word.ends_with("Infinity");
        if is_float { Value::float(word.parse().unwrap()) } else { Value::word(word) }
    }

    fn field(&mut self) -> (&'a str, Value) {
        let name = self.word();
        assert!(self.eat(":"), "expected a field at {}", self.0);
        (name, self.value())
    }

    fn until<T>(&mut self, end: &str, mut item: impl FnMut(&mut Self) -> T) -> Vec<T> {
        let mut items = Vec::new();
        while !self.eat(end) {
            items.push(item(self));
            self.eat(",");
        }
        items
    }

    fn word(&mut self) -> &'a str {
        self.0 = self.0.trim_start();
        self.take(
            self.0.find(|letter: char| !letter.is_alphanumeric() && !"_-.".contains(letter)).unwrap_or(self.0.len()),
        )
    }

    fn quoted(&mut self) -> impl Iterator<Item = char> {
        std::iter::from_fn(|| match self.letter() {
            '"' => None,
            '\\' => Some(self.escape()),
            letter => Some(letter),
        })
    }

    fn escape(&mut self) -> char {
        let hex = match self.letter() {
            'x' => self.take(2),
            'u' => self.take(self.0.find('}').unwrap() + 1).trim_matches(['{', '}']),
            '0' => "0",
            't' => "9",
            'n' => "a",
            'r' => "d",
            letter => return letter,
        };
        char::from_u32(u32::from_str_radix(hex, 16).unwrap()).unwrap()
    }

    fn letter(&mut self) -> char {
        let letter = self.0.chars().next().expect("an unclosed string");
        self.take(letter.len_utf8());
        letter
    }

    fn take(&mut self, length: usize) -> &'a str {
        let taken;
        (taken, self.0) = self.0.split_at(length);
        taken
    }

    fn eat(&mut self, token: &str) -> bool {
        self.0.trim_start().strip_prefix(token).map(|rest| self.0 = rest).is_some()
    }
}
