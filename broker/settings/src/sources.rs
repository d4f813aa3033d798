//! Gathers settings from a file, the environment and the command line, and remembers where each came from.

use std::fmt;
use std::fs::File;
use std::io::{self, Read};
use std::path::{Path, PathBuf};

use bobbin_security::Properties;

use crate::{SettingsError, parse_properties};

const BUILT_IN: &str = include_str!("built_in.properties");

/// A settings file is a few KiB. Anything this large is another file, given by mistake.
const MAX_FILE_BYTES: u64 = 4 << 20;

/// How the `KAFKA_*` variables begin that Kafka's scripts, its JVM or Kubernetes service links use for other things.
#[rustfmt::skip]
const OTHER_VARIABLES: &[&str] = &[
    "DEBUG", "GC_LOG_OPTS", "HEAP_OPTS", "HOME", "JMX_", "JVM_PERFORMANCE_OPTS", "LOG4J_", "PORT", "SERVICE_",
    "TOOLS_LOG4J_", "VERSION",
];

const JAVA_OPTIONS: &str = "KAFKA_OPTS";
const QUOTES: [char; 2] = ['"', '\''];
const JAAS_FILE: &str = "java.security.auth.login.config";

/// Kafka's container image takes stores and their passwords as the names of files in this folder.
const IMAGE_SECRETS: &str = "/etc/kafka/secrets";
const IMAGE_STORES: [(&str, &str); 2] =
    [("ssl.keystore.filename", "ssl.keystore.location"), ("ssl.truststore.filename", "ssl.truststore.location")];
const IMAGE_PASSWORDS: [(&str, &str); 3] = [
    ("ssl.key.credentials", "ssl.key.password"),
    ("ssl.keystore.credentials", "ssl.keystore.password"),
    ("ssl.truststore.credentials", "ssl.truststore.password"),
];

/// Where settings come from. A later field wins over an earlier one.
#[derive(Clone, Default)]
pub struct Sources {
    /// `None` stands for the built-in file.
    pub file: Option<PathBuf>,
    /// The whole environment; only `KAFKA_*`, `CLUSTER_ID` and what a provider is asked for are read.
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
        let mut variables: Vec<_> =
            self.environment.iter().filter_map(|(name, text)| variable_entry(name, text)).collect();
        // As in Kafka's image, a file among its secrets outranks the plain setting, whatever the variables' order.
        variables.sort_by_key(|entry| IMAGE_STORES.iter().chain(&IMAGE_PASSWORDS).any(|(name, _)| *name == entry.key));
        for entry in variables {
            entries.push(from_image_secrets(entry, Path::new(IMAGE_SECRETS))?);
        }
        for (index, text) in self.overrides.iter().enumerate() {
            let malformed = || SettingsError(format!("--override number {} is not of the form key=value", index + 1));
            let (key, text) = text.split_once('=').ok_or_else(malformed)?;
            entries.push(Entry { key: key.trim().to_owned(), text: text.trim().to_owned(), origin: Origin::Override });
        }
        Ok(entries)
    }

    /// A JAAS file may refer to these.
    pub(crate) fn java_properties(&self) -> Properties {
        let options = self.environment.iter().find(|(name, _)| name == JAVA_OPTIONS);
        options.map(|(_, options)| java_properties(options)).unwrap_or_default()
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
    let bytes = read_bounded(path).map_err(|error| unreadable(&error))?;
    let properties = parse_properties(&bytes).map_err(|error| SettingsError(format!("{path:?}, {error}")))?;
    let origin = |line| Origin::File { path: path.to_owned(), line };
    Ok(properties.into_iter().map(|it| Entry { key: it.key, text: it.value, origin: origin(it.line) }).collect())
}

fn read_bounded(path: &Path) -> io::Result<Vec<u8>> {
    let mut bytes = Vec::new();
    if File::open(path)?.take(MAX_FILE_BYTES + 1).read_to_end(&mut bytes)? as u64 > MAX_FILE_BYTES {
        return Err(io::Error::other(format!("it is larger than {MAX_FILE_BYTES} bytes")));
    }
    Ok(bytes)
}

/// Reads a file that a setting names. A pipe or a device could keep the reader waiting for ever.
pub fn read_small_file(path: &Path) -> io::Result<Vec<u8>> {
    if path.metadata()?.is_file() { read_bounded(path) } else { Err(io::Error::other("it is not a regular file")) }
}

fn from_image_secrets(Entry { key, text, origin }: Entry, folder: &Path) -> Result<Entry, SettingsError> {
    let path = folder.join(&text);
    let renamed = |table: &[(&str, &str)]| table.iter().find(|(name, _)| *name == key).map(|(_, key)| key.to_string());
    let (key, text) = match (renamed(&IMAGE_STORES), renamed(&IMAGE_PASSWORDS)) {
        (Some(key), _) => (key, path.to_string_lossy().into_owned()),
        (_, Some(key)) => {
            // The name is not echoed: it may be the password itself, given by mistake.
            let unreadable = |why| SettingsError(format!("{origin}: cannot read that file in {folder:?}: {why}"));
            (key, String::from_utf8_lossy(&read_small_file(&path).map_err(unreadable)?).trim().to_owned())
        }
        _ => (key, text),
    };
    Ok(Entry { key, text, origin })
}

/// The `-Dname=value` among a JVM's options. The last of a name wins.
fn java_properties(options: &str) -> Properties {
    let pairs = options.split_whitespace().filter_map(|it| it.trim_matches(QUOTES).strip_prefix("-D")?.split_once('='));
    pairs.map(|(name, value)| (name, value.trim_matches(QUOTES))).collect()
}

/// Java also takes `==` and a `file:` URL.
fn jaas_file(java_options: &str) -> Option<String> {
    let properties = java_properties(java_options);
    let path = properties.get(JAAS_FILE)?.trim_start_matches('=');
    Some(path.strip_prefix("file://").or_else(|| path.strip_prefix("file:")).unwrap_or(path).to_owned())
}

/// As in Kafka's container image: `_` stands for `.`, `__` for `_` and `___` for `-`.
fn variable_entry(name: &str, text: &str) -> Option<Entry> {
    let origin = Origin::Variable(name.to_owned());
    if name == JAVA_OPTIONS {
        return Some(Entry { key: JAAS_FILE.to_owned(), text: jaas_file(text)?, origin });
    }
    let key = match name.strip_prefix("KAFKA_") {
        Some(rest) if OTHER_VARIABLES.iter().any(|other| rest.starts_with(other)) => return None,
        Some(rest) => rest.to_lowercase().replace('_', ".").replace("...", "-").replace("..", "_"),
        None if name == "CLUSTER_ID" && !text.trim().is_empty() => "cluster.id".to_owned(),
        None => return None,
    };
    Some(Entry { key, text: text.trim().to_owned(), origin })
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

    #[test]
    fn the_jaas_file_is_found_among_javas_options() {
        for value in ["/a/b", "=/a/b", "file:/a/b", "file:///a/b", "\"/a/b\""] {
            assert_eq!(
                jaas_file(&format!("-Xmx1g -D{JAAS_FILE}=/old -D{JAAS_FILE}={value} -Dx=y")).as_deref(),
                Some("/a/b")
            );
        }
        assert_eq!(jaas_file("-Xmx1g"), None);
    }

    #[test]
    fn the_images_variables_name_files_in_its_folder_of_secrets() {
        let folder = tempfile::tempdir().unwrap();
        std::fs::write(folder.path().join("creds"), "hunter2\n").unwrap();
        let read = |name, text| {
            from_image_secrets(variable_entry(name, text).unwrap(), folder.path())
                .map(|it| format!("{}={}", it.key, it.text))
        };
        assert_eq!(read("KAFKA_SSL_KEY_CREDENTIALS", "creds").unwrap(), "ssl.key.password=hunter2");
        let location = format!("ssl.keystore.location={}/a.jks", folder.path().display());
        assert_eq!(read("KAFKA_SSL_KEYSTORE_FILENAME", "a.jks").unwrap(), location);
        assert!(!read("KAFKA_SSL_KEY_CREDENTIALS", "hunter2").unwrap_err().to_string().contains("hunter2"));
    }
}
