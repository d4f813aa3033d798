//! Any message as a tree of named fields, read from its `Debug` form.

use std::fmt::{self, Debug, Display};

#[derive(Clone, PartialEq, Eq, PartialOrd, Ord)]
pub enum Value {
    /// A number, a name, `None`, or a string with its quotes. `Some(x)` is read as `x`.
    Atom(String),
    List(Vec<Value>),
    Struct(String, Vec<(String, Value)>),
}

/// One field on which two trees disagree.
pub struct Difference {
    pub path: String,
    pub bobbin: Value,
    pub kafka: Value,
    /// Kafka's version of the struct that has the field.
    pub within: Option<Value>,
}

impl Value {
    pub fn of(message: &impl Debug) -> Value {
        parse(&mut format!("{message:?}").as_str())
    }

    pub fn atom(text: impl Display) -> Value {
        Value::Atom(text.to_string())
    }

    pub fn number(&self) -> Option<i64> {
        if let Value::Atom(text) = self { text.parse().ok() } else { None }
    }

    pub fn field(&mut self, name: &str) -> &mut Value {
        let Value::Struct(_, fields) = self else { panic!("{self} is not a struct") };
        &mut fields.iter_mut().find(|field| field.0 == name).unwrap_or_else(|| panic!("no field is named {name}")).1
    }

    /// Empty for anything but a list.
    pub fn items(&mut self) -> &mut [Value] {
        if let Value::List(items) = self { items } else { &mut [] }
    }

    /// Visits every field, with its struct's name and its own, after the fields inside it.
    pub fn visit(&mut self, visitor: &mut impl FnMut(&str, &str, &mut Value)) {
        match self {
            Value::Atom(_) => {}
            Value::List(items) => items.iter_mut().for_each(|item| item.visit(visitor)),
            Value::Struct(owner, fields) => {
                for (name, value) in fields {
                    value.visit(visitor);
                    visitor(owner, name, value);
                }
            }
        }
    }
}

pub fn compare(path: &str, bobbin: &Value, kafka: &Value, found: &mut Vec<Difference>) {
    match (bobbin, kafka) {
        _ if bobbin == kafka => {}
        (Value::List(ours), Value::List(theirs)) if ours.len() == theirs.len() => {
            for (index, (ours, theirs)) in ours.iter().zip(theirs).enumerate() {
                compare(&format!("{path}[{index}]"), ours, theirs, found);
            }
        }
        (Value::List(ours), Value::List(theirs)) => {
            let only = |these: &[Value], those: &[Value]| {
                let extra: Vec<_> = these.iter().filter(|item| !those.contains(item)).cloned().collect();
                Value::atom(format_args!("{} entries, of which the other lacks {}", these.len(), Value::List(extra)))
            };
            found.push(Difference {
                path: path.to_owned(),
                bobbin: only(ours, theirs),
                kafka: only(theirs, ours),
                within: None,
            });
        }
        (Value::Struct(_, ours), Value::Struct(_, theirs)) => {
            let before = found.len();
            for ((name, ours), (_, theirs)) in ours.iter().zip(theirs) {
                compare(&format!("{path}.{name}"), ours, theirs, found);
            }
            found[before..].iter_mut().filter(|it| it.within.is_none()).for_each(|it| it.within = Some(kafka.clone()));
        }
        _ => {
            found.push(Difference { path: path.to_owned(), bobbin: bobbin.clone(), kafka: kafka.clone(), within: None })
        }
    }
}

fn parse(text: &mut &str) -> Value {
    if skip(text, "[") {
        return Value::List(until(text, "]", parse));
    }
    if skip(text, "Some(") {
        return until(text, ")", parse).remove(0);
    }
    let word = take_word(text);
    if !skip(text, " { ") {
        return Value::Atom(word);
    }
    let field = |text: &mut &str| {
        let name = take_word(text);
        assert!(skip(text, ": "), "expected a field's value at {text:?}");
        (name, parse(text))
    };
    Value::Struct(word, until(text, " }", field))
}

fn until<T>(text: &mut &str, end: &str, item: impl Fn(&mut &str) -> T) -> Vec<T> {
    let mut items = Vec::new();
    while !skip(text, end) {
        assert!(items.is_empty() || skip(text, ", "), "expected a comma or {end:?} at {text:?}");
        items.push(item(text));
    }
    items
}

fn skip(text: &mut &str, prefix: &str) -> bool {
    text.strip_prefix(prefix).map(|rest| *text = rest).is_some()
}

/// Up to the first punctuation that is outside quotes and parentheses.
fn take_word(text: &mut &str) -> String {
    let (mut quoted, mut escaped, mut depth) = (false, false, 0);
    let ends_word = |c: char| {
        match c {
            _ if escaped => escaped = false,
            '\\' => escaped = true,
            '"' => quoted = !quoted,
            _ if quoted => {}
            '(' => depth += 1,
            ')' if depth > 0 => depth -= 1,
            _ => return depth == 0 && " ,:])".contains(c),
        }
        false
    };
    let (word, rest) = text.split_at(text.find(ends_word).unwrap_or(text.len()));
    *text = rest;
    word.to_owned()
}

impl Display for Value {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Value::Atom(text) => f.write_str(text),
            Value::List(items) => write!(f, "[{}]", items.iter().map(Value::to_string).collect::<Vec<_>>().join(", ")),
            Value::Struct(_, fields) => {
                let fields: Vec<_> = fields.iter().map(|(name, value)| format!("{name}: {value}")).collect();
                write!(f, "{{{}}}", fields.join(", "))
            }
        }
    }
}

#[test]
fn a_difference_is_found_by_its_path_whatever_the_strings_hold() {
    use bobbin_protocol::messages::delete_topics_response::{DeletableTopicResult, DeleteTopicsResponse};

    let response = |message: Option<&'static str>| {
        let name = Some(r#"a", b: [Some(\"#.into());
        let result = DeletableTopicResult { name, error_message: message.map(Into::into), ..Default::default() };
        Value::of(&DeleteTopicsResponse { responses: vec![Default::default(), result], ..Default::default() })
    };
    let mut found = Vec::new();
    compare("", &response(Some("x }")), &response(None), &mut found);
    let found: Vec<_> = found.iter().map(|it| format!("{} {} {}", it.path, it.bobbin, it.kafka)).collect();
    assert_eq!(found, [r#".responses[1].error_message "x }" None"#]);
}
