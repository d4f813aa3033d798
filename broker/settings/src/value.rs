//! Turns a setting's text into a value, by Kafka's rules.
//!
//! The reasons for refusing a value are worded as Kafka words them, because clients show them and tests match them.

use std::fmt;

use crate::listeners::Address;
use crate::table::def::{Def, Kind, Rule};

/// The size of Linux's `cpu_set_t`.
const MAX_CPUS: usize = 1024;

#[derive(Clone, Debug, PartialEq)]
pub enum Value {
    Boolean(bool),
    Number(i64),
    Double(f64),
    Text(String),
    List(Vec<String>),
}

impl Value {
    pub(crate) fn parse(def: &Def, text: &str) -> Result<Value, String> {
        let value = Value::of_kind(def.kind, text.trim())?;
        value.check(def.rule)?;
        Ok(value)
    }

    pub(crate) fn default_of(def: &Def) -> Option<Value> {
        def.default.map(|text| Value::of_kind(def.kind, text).expect("the table's defaults are valid"))
    }

    fn of_kind(kind: Kind, text: &str) -> Result<Value, String> {
        let number = match kind {
            Kind::Boolean => return boolean(text),
            Kind::String | Kind::Class | Kind::Password => return Ok(Value::Text(text.to_owned())),
            Kind::List => return list(text),
            Kind::Short => text.parse::<i16>().ok().map(|number| Value::Number(number.into())),
            Kind::Int => text.parse::<i32>().ok().map(|number| Value::Number(number.into())),
            Kind::Long => text.parse().ok().map(Value::Number),
            Kind::Double => text.parse().ok().filter(|number: &f64| !number.is_nan()).map(Value::Double),
        };
        number.ok_or_else(|| format!("Not a number of type {}", format!("{kind:?}").to_uppercase()))
    }

    fn check(&self, rule: Rule) -> Result<(), String> {
        match (rule, self) {
            (Rule::Between(least, most), Value::Number(number)) => within(*number, least, most),
            (Rule::Fraction(most), Value::Double(number)) => within(*number, 0.0, most),
            (Rule::Positive, Value::Double(number)) => require(*number > 0.0, "Value must be more than 0"),
            (Rule::GzipLevel, Value::Number(level)) => require(matches!(level, -1 | 1..=9), GZIP_LEVELS),
            (Rule::OneOf(choices), Value::Text(text)) => one_of(choices, text),
            (Rule::OneOf(choices), Value::List(items)) => items.iter().try_for_each(|item| one_of(choices, item)),
            (Rule::AnyCaseOf(choices), Value::Text(text)) => one_of(choices, &text.to_uppercase()),
            (Rule::Replicas, Value::List(items)) => require(are_replicas(items), REPLICAS),
            (Rule::Cpus, Value::Text(text)) => parse_cpu_list(text).map(drop),
            (Rule::Address, Value::Text(text)) if !text.is_empty() => Address::parse(text).map(drop),
            (Rule::ClusterId, Value::Text(text)) => require(is_cluster_id(text), CLUSTER_ID),
            (Rule::BuiltIn(classes), Value::Text(text)) if !text.is_empty() && !classes.contains(&text.as_str()) => {
                Err(format!("Bobbin cannot load Java plug-ins. It stands in for {}", classes.join(", ")))
            }
            (Rule::Principals, Value::Text(text)) => require(principals(text).all(|it| it.contains(':')), PRINCIPALS),
            (Rule::HostCounts, Value::Text(text)) => require(host_counts(text).is_some(), HOST_COUNTS),
            _ => Ok(()),
        }
    }
}

const GZIP_LEVELS: &str = "Value must be between 1 and 9 or equal to -1";
const REPLICAS: &str = "Expected * or a list of partition:broker pairs";
const PRINCIPALS: &str = "Expected principals such as User:alice, with semicolons between";
const HOST_COUNTS: &str = "Expected a list of host:count pairs";
const CLUSTER_ID: &str = "Expected 1 to 255 printable ASCII characters, with no space or backslash";

fn boolean(text: &str) -> Result<Value, String> {
    let parsed = text.to_ascii_lowercase().parse();
    parsed.map(Value::Boolean).map_err(|_| "Expected value to be either true or false".to_owned())
}

/// Repeated items count once.
fn list(text: &str) -> Result<Value, String> {
    if text.is_empty() {
        return Ok(Value::List(Vec::new()));
    }
    let mut seen = std::collections::HashSet::new();
    let items: Vec<_> = text.split(',').map(str::trim).filter(|item| seen.insert(*item)).collect();
    require(!items.contains(&""), "The list has an empty item; look for a stray comma")?;
    Ok(Value::List(items.into_iter().map(str::to_owned).collect()))
}

fn require(holds: bool, reason: &str) -> Result<(), String> {
    if holds { Ok(()) } else { Err(reason.to_owned()) }
}

fn within<T: PartialOrd + fmt::Display>(number: T, least: T, most: T) -> Result<(), String> {
    if number < least {
        Err(format!("Value must be at least {least}"))
    } else if number > most {
        Err(format!("Value must be no more than {most}"))
    } else {
        Ok(())
    }
}

fn one_of(choices: &[&str], text: &str) -> Result<(), String> {
    if choices.contains(&text) { Ok(()) } else { Err(format!("String must be one of: {}", choices.join(", "))) }
}

fn are_replicas(items: &[String]) -> bool {
    let is_number = |text: &str| text.parse::<u32>().is_ok();
    let is_pair = |item: &String| item.split_once(':').is_some_and(|(left, right)| is_number(left) && is_number(right));
    items == ["*"] || items.iter().all(is_pair)
}

/// Semicolons part them, since a certificate's subject has commas.
pub(crate) fn principals(text: &str) -> impl Iterator<Item = &str> {
    text.split(';').map(str::trim).filter(|item| !item.is_empty())
}

pub(crate) fn host_counts(text: &str) -> Option<Vec<(String, usize)>> {
    let pair = |item: &str| {
        let (host, count) = item.rsplit_once(':')?;
        let Address { host, .. } = Address::parse(&format!("{}:0", host.trim())).ok()?;
        Some((host, count.trim().parse().ok()?)).filter(|(host, _)| !host.is_empty())
    };
    text.split(',').filter(|item| !item.trim().is_empty()).map(pair).collect()
}

/// Kafka takes any text as a cluster id, and container set-ups do use ids that are not UUIDs.
fn is_cluster_id(text: &str) -> bool {
    (1..=255).contains(&text.len()) && text.bytes().all(|byte| byte.is_ascii_graphic() && byte != b'\\')
}

/// Reads a list such as `0-3,8`, keeping its order.
pub fn parse_cpu_list(text: &str) -> Result<Vec<usize>, String> {
    let cpu = |text: &str| text.trim().parse().ok().filter(|cpu| *cpu < MAX_CPUS);
    let mut cpus = Vec::new();
    for item in text.split(',') {
        let (first, last) = item.split_once('-').unwrap_or((item, item));
        let range = cpu(first).zip(cpu(last)).filter(|(first, last)| first <= last);
        let (first, last) = range.ok_or_else(|| format!("Expected CPU numbers below {MAX_CPUS}, such as 2-5,8"))?;
        for cpu in first..=last {
            require(!cpus.contains(&cpu), "A CPU is listed twice")?;
            cpus.push(cpu);
        }
    }
    Ok(cpus)
}

/// As Java prints it, since tools compare described values as text.
impl fmt::Display for Value {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Value::Boolean(flag) => flag.fmt(f),
            Value::Number(number) => number.fmt(f),
            Value::Double(number) if *number == 0.0 || (1e-3..1e7).contains(&number.abs()) => write!(f, "{number:?}"),
            Value::Double(number) => match format!("{number:E}") {
                text if text.contains('.') => f.write_str(&text),
                text => f.write_str(&text.replace('E', ".0E")),
            },
            Value::Text(text) => f.write_str(text),
            Value::List(items) => f.write_str(&items.join(",")),
        }
    }
}

/// The value of a password setting. It cannot be printed by mistake.
#[derive(Clone, PartialEq, Eq)]
pub struct Secret(String);

impl Secret {
    pub fn reveal(&self) -> &str {
        &self.0
    }
}

/// One of Kafka's own classes, whose work Bobbin does.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct ClassName(pub String);

/// A type that settings are read as.
pub trait FromValue: Sized {
    const KIND: Kind;

    /// `None` if the setting has no value and `Self` is not an `Option`.
    fn from_value(value: Option<&Value>) -> Option<Self>;
}

macro_rules! from_value {
    ($($type:ty: $kind:ident, $variant:ident($inner:ident) => $read:expr;)*) => {$(
        impl FromValue for $type {
            const KIND: Kind = Kind::$kind;

            fn from_value(value: Option<&Value>) -> Option<Self> {
                if let Value::$variant($inner) = value? { $read } else { None }
            }
        }
    )*};
}

from_value! {
    bool: Boolean, Boolean(flag) => Some(*flag);
    i16: Short, Number(number) => (*number).try_into().ok();
    i32: Int, Number(number) => (*number).try_into().ok();
    i64: Long, Number(number) => Some(*number);
    f64: Double, Double(number) => Some(*number);
    String: String, Text(text) => Some(text.clone());
    Secret: Password, Text(text) => Some(Secret(text.clone()));
    ClassName: Class, Text(text) => Some(ClassName(text.clone()));
    Vec<String>: List, List(items) => Some(items.clone());
}

impl<T: FromValue> FromValue for Option<T> {
    const KIND: Kind = T::KIND;

    fn from_value(value: Option<&Value>) -> Option<Self> {
        Some(T::from_value(value))
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn cpu_lists_keep_their_order_and_are_bounded() {
        assert_eq!(parse_cpu_list("8, 2-4"), Ok(vec![8, 2, 3, 4]));
        for bad in ["", "a", "3-1", "1,1", "0-99999999999", "-1"] {
            assert!(parse_cpu_list(bad).is_err(), "{bad}");
        }
    }

    #[test]
    fn doubles_print_as_in_java() {
        for (number, text) in [(1.0, "1.0"), (0.01, "0.01"), (1e-4, "1.0E-4"), (2.5e7, "2.5E7"), (0.0, "0.0")] {
            assert_eq!(Value::Double(number).to_string(), text);
        }
    }
}
