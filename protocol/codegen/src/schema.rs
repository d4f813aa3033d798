//! The parts of Kafka's schema language that decide what goes on the wire.

use std::fmt;

use serde::Deserialize;
use serde_json::Value;

#[derive(Deserialize)]
#[serde(rename_all = "camelCase")]
pub struct Schema {
    pub name: String,
    #[serde(rename = "type")]
    pub role: String,
    /// For a coordinator's record, its record type.
    pub api_key: Option<i16>,
    #[serde(default)]
    pub listeners: Vec<String>,
    valid_versions: Versions,
    #[serde(default)]
    latest_version_unstable: bool,
    #[serde(default)]
    pub flexible_versions: Versions,
    #[serde(default)]
    pub fields: Vec<Field>,
    #[serde(default)]
    pub common_structs: Vec<CommonStruct>,
}

#[derive(Deserialize)]
pub struct CommonStruct {
    pub name: String,
    pub fields: Vec<Field>,
}

#[derive(Deserialize)]
#[serde(rename_all = "camelCase")]
pub struct Field {
    pub name: String,
    #[serde(rename = "type")]
    pub kind: String,
    versions: Option<Versions>,
    #[serde(default)]
    pub nullable_versions: Versions,
    #[serde(default)]
    pub tagged_versions: Versions,
    pub flexible_versions: Option<Versions>,
    pub tag: Option<u32>,
    default: Option<Value>,
    /// Present where the field's type is a struct that is declared in place.
    pub fields: Option<Vec<Field>>,
}

/// An inclusive range; empty if `min > max`.
#[derive(Clone, Copy, Debug, Deserialize, PartialEq)]
#[serde(try_from = "String")]
pub struct Versions {
    pub min: i16,
    pub max: i16,
}

impl Schema {
    pub fn parse(text: &str) -> serde_json::Result<Schema> {
        // Comments are blanked rather than dropped, so that an error names the right line.
        let lines = text.lines().map(|line| if line.trim_start().starts_with("//") { "" } else { line });
        serde_json::from_str(&lines.collect::<Vec<_>>().join("\n"))
    }

    pub fn stable_versions(&self) -> Versions {
        Versions { max: self.valid_versions.max - i16::from(self.latest_version_unstable), ..self.valid_versions }
    }
}

impl Field {
    pub fn versions(&self) -> Versions {
        self.versions.unwrap_or(self.tagged_versions)
    }

    /// The type less any `[]`.
    pub fn element(&self) -> &str {
        self.kind.trim_start_matches("[]")
    }

    pub fn is_array(&self) -> bool {
        self.kind.starts_with("[]")
    }

    /// Schemas write a default with or without quotes. It is empty if there is none.
    pub fn default_text(&self) -> String {
        match &self.default {
            None => String::new(),
            Some(Value::String(text)) => text.clone(),
            Some(other) => other.to_string(),
        }
    }
}

impl Versions {
    pub fn is_empty(self) -> bool {
        self.min > self.max
    }
}

impl Default for Versions {
    fn default() -> Versions {
        Versions { min: 0, max: -1 }
    }
}

impl TryFrom<String> for Versions {
    type Error = String;

    fn try_from(text: String) -> Result<Versions, String> {
        let number = |part: &str| part.parse().map_err(|_| format!("{text:?} is not a range of versions"));
        if text == "none" {
            Ok(Versions::default())
        } else if let Some(min) = text.strip_suffix('+') {
            Ok(Versions { min: number(min)?, max: i16::MAX })
        } else {
            let (min, max) = text.split_once('-').unwrap_or((&text, &text));
            Ok(Versions { min: number(min)?, max: number(max)? })
        }
    }
}

/// As a Rust pattern.
impl fmt::Display for Versions {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self.max {
            i16::MAX => write!(f, "{}..", self.min),
            max => write!(f, "{}..={max}", self.min),
        }
    }
}
