//! Gathers settings from a file, the environment and the command line, and remembers where each came from.

use std::fmt;
use std::fs::File;
use std::io::Read;
use std::path::{Path, PathBuf};

use crate::{SettingsError, parse_properties};

const BUILT_IN: &str = include_str!("built_in.properties");

/// A settings file is a few KiB. Anything this large is another file, given by mistake.
const MAX_FILE_BYTES: u64 = 4 << 20;

/// How the `KAFKA_*` variables begin that Kafka's scripts, its JVM or Kubernetes service links use for other things.
#[rustfmt::skip]
const OTHER_VARIABLES: &[&str] = &[
    "DEBUG", "GC_LOG_OPTS", "HEAP_OPTS", "HOME", "JMX_", "JVM_PERFORMANCE_OPTS", "LOG4J_", "OPTS", "PORT", "SERVICE_",
    "TOOLS_LOG4J_", "VERSION",
];

/// Where settings come from. A later field wins over an earlier one.
#[derive(Clone, Default)]
pub struct Sources {
    /// `None` stands for the built-in file.
    pub file: Option<PathBuf>,
    /// The whole environment; only `KAFKA_*` and `CLUSTER_ID` are read.
    pub environment: Vec<(String, String)>,
    /// Each is `key=value`.
    pub overrides: Vec<String>,
}

#[derive(Clone, Debug, PartialEq, Eq)]
pub(crate) enum Origin {
    BuiltIn,
    File { path: PathBuf, line: usize },
    Variable(String),
    Override,
}

impl fmt::Display for Origin {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Origin::BuiltIn => f.write_str("built-in settings"),
            Origin::File { path, line } => write!(f, "{path:?}, line {line}"),
            Origin::Variable(name) => write!(f, "environment variable {}", name.escape_debug()),
            Origin::Override => f.write_str("--override"),
        }
    }
}

/// One setting as it was given. Not `Debug`, since it may be a secret.
pub(crate) struct Entry {
    pub key: String,
    pub text: String,
    pub origin: Origin,
}

impl Sources {
    /// Lowest precedence first.
    pub(crate) fn entries(&self) -> Result<Vec<Entry>, SettingsError> {
        let mut entries = match &self.file {
            Some(path) => file_entries(path)?,
            None => built_in_entries(),
        };
        entries.extend(self.environment.iter().filter_map(|(name, text)| variable_entry(name, text)));
        for (index, text) in self.overrides.iter().enumerate() {
            let malformed = || SettingsError(format!("--override number {} is not of the form key=value", index + 1));
            let (key, text) = text.split_once('=').ok_or_else(malformed)?;
            entries.push(Entry { key: key.trim().to_owned(), text: text.trim().to_owned(), origin: Origin::Override });
        }
        Ok(entries)
    }
}

fn built_in_entries() -> Vec<Entry> {
    let properties = parse_properties(BUILT_IN.as_bytes()).expect("the built-in file is valid");
    properties.into_iter().map(|it| Entry { key: it.key, text: it.value, origin: Origin::BuiltIn }).collect()
}

fn file_entries(path: &Path) -> Result<Vec<Entry>, SettingsError> {
    let unreadable = |why: &dyn fmt::Display| {
        SettingsError(format!(
            "cannot read the settings file {path:?}: {why}. Check the path, or leave it out to use the built-in settings"
        ))
    };
    let mut bytes = Vec::new();
    let read = File::open(path).and_then(|file| file.take(MAX_FILE_BYTES + 1).read_to_end(&mut bytes));
    if read.map_err(|error| unreadable(&error))? as u64 > MAX_FILE_BYTES {
        return Err(unreadable(&format_args!("it is larger than {MAX_FILE_BYTES} bytes")));
    }
    let properties = parse_properties(&bytes).map_err(|error| SettingsError(format!("{path:?}, {error}")))?;
    let origin = |line| Origin::File { path: path.to_owned(), line };
    Ok(properties.into_iter().map(|it| Entry { key: it.key, text: it.value, origin: origin(it.line) }).collect())
}

/// As in Kafka's container image: `_` stands for `.`, `__` for `_` and `___` for `-`.
fn variable_entry(name: &str, text: &str) -> Option<Entry> {
    let key = match name.strip_prefix("KAFKA_") {
        Some(rest) if OTHER_VARIABLES.iter().any(|other| rest.starts_with(other)) => return None,
        Some(rest) => rest.to_lowercase().replace('_', ".").replace("...", "-").replace("..", "_"),
        None if name == "CLUSTER_ID" && !text.trim().is_empty() => "cluster.id".to_owned(),
        None => return None,
    };
    Some(Entry { key, text: text.trim().to_owned(), origin: Origin::Variable(name.to_owned()) })
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn variables_map_as_in_kafkas_image() {
        let key = |name| variable_entry(name, "x").map(|entry| entry.key);
        assert_eq!(key("KAFKA_LOG_DIRS").unwrap(), "log.dirs");
        assert_eq!(key("KAFKA_A_B__C___D").unwrap(), "a.b_c-d");
        assert_eq!(key("CLUSTER_ID").unwrap(), "cluster.id");
        assert_eq!(key("KAFKA_HEAP_OPTS"), None);
        assert_eq!(key("PATH"), None);
    }
}
