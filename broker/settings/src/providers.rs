//! Replaces `${provider:path:key}` in a value by what a file, a folder or the environment holds (KIP-421).

use std::collections::BTreeMap;
use std::path::{Path, PathBuf};

use regex::Regex;

use crate::error::Conflict;
use crate::parse_properties;
use crate::sources::read_small_file;

pub(crate) const NAMES: &str = "config.providers";

const PACKAGE: &str = "org.apache.kafka.common.config.provider.";
const ALLOWED_PATHS: &str = "param.allowed.paths";
const ALLOWLIST: &str = "param.allowlist.pattern";

/// By name. Only the settings that a node starts with can declare one.
#[derive(Default)]
pub(crate) struct Providers(BTreeMap<String, Provider>);

enum Provider {
    /// The path names a properties file, and the key one of its properties.
    File(AllowedPaths),
    /// The path names a folder, and the key a file in it.
    Directory(AllowedPaths),
    /// The variables that may be read.
    Environment(BTreeMap<String, String>),
}

/// `None` allows any.
struct AllowedPaths(Option<Vec<PathBuf>>);

impl Providers {
    pub fn new<'a>(
        setting: impl Fn(&str) -> Option<&'a str>,
        environment: &[(String, String)],
    ) -> Result<Providers, Conflict> {
        let names = setting(NAMES).into_iter().flat_map(items);
        let declare = |name: &str| Ok((name.to_owned(), Provider::new(name, &setting, environment)?));
        names.map(declare).collect::<Result<_, _>>().map(Providers)
    }

    /// Whether `key` is the class or a parameter of one of these.
    pub fn own(&self, key: &str) -> bool {
        let reads = |(name, provider): (&String, &Provider)| {
            ["class", provider.parameter()].iter().any(|part| key == format!("{NAMES}.{name}.{part}"))
        };
        self.0.iter().any(reads)
    }

    /// As in Kafka, text that names no provider stays, since a password may look like that. What a provider gives is
    /// not searched again. The error names what was looked for, and nothing that was found.
    pub fn resolve(&self, text: &str) -> Result<String, String> {
        let (mut resolved, mut rest) = (String::new(), text);
        while let Some((before, after)) = rest.split_once("${") {
            resolved.push_str(before);
            rest = match self.reference(after) {
                Some((provider, path, key, rest)) => {
                    resolved.push_str(&provider.get(path, key)?);
                    rest
                }
                None => {
                    resolved.push_str("${");
                    after
                }
            };
        }
        Ok(resolved + rest)
    }

    /// For text from a client, which must be one reference and nothing else. Otherwise it could splice a secret into a
    /// certificate, and then connect to read it.
    pub fn resolve_whole(&self, text: &str) -> Result<String, String> {
        match text.trim().strip_prefix("${").and_then(|text| self.reference(text)) {
            Some((provider, path, key, "")) => provider.get(path, key),
            _ => Ok(text.to_owned()),
        }
    }

    /// Whether [`Providers::resolve`] would look anything up.
    pub fn are_named_in(&self, text: &str) -> bool {
        text.match_indices("${").any(|(at, mark)| self.reference(&text[at + mark.len()..]).is_some())
    }

    /// Reads `provider:[path:]key}`, and gives what follows too.
    fn reference<'a>(&self, text: &'a str) -> Option<(&Provider, &'a str, &'a str, &'a str)> {
        let (inside, rest) = text.split_once('}')?;
        let (name, place) = inside.split_once(':')?;
        let (path, key) = place.split_once(':').unwrap_or(("", place));
        Some((self.0.get(name)?, path, key, rest))
    }
}

impl Provider {
    fn new<'a>(
        name: &str,
        setting: impl Fn(&str) -> Option<&'a str>,
        environment: &[(String, String)],
    ) -> Result<Provider, Conflict> {
        let key = |part: &str| format!("{NAMES}.{name}.{part}");
        // A name with `=` in it has swallowed the next line, which may be a password.
        let shown = name.split('=').next().unwrap_or_default();
        let missing = || Conflict::new(NAMES, format!("{shown:?} has no class. Set {NAMES}.<that name>.class"));
        let class = setting(&key("class")).ok_or_else(missing)?;
        let paths = || AllowedPaths(setting(&key(ALLOWED_PATHS)).map(|list| items(list).map(PathBuf::from).collect()));
        match class.strip_prefix(PACKAGE) {
            Some("FileConfigProvider") => Ok(Provider::File(paths())),
            Some("DirectoryConfigProvider") => Ok(Provider::Directory(paths())),
            Some("EnvVarConfigProvider") => {
                let pattern = Regex::new(&format!("^(?:{})$", setting(&key(ALLOWLIST)).unwrap_or(".*")))
                    .map_err(|_| Conflict::new(key(ALLOWLIST), "it is not a regular expression"))?;
                let allowed = environment.iter().filter(|(name, _)| pattern.is_match(name));
                Ok(Provider::Environment(allowed.cloned().collect()))
            }
            _ => {
                let known = "FileConfigProvider, DirectoryConfigProvider or EnvVarConfigProvider";
                let problem = format!("Bobbin cannot load Java plug-ins. Use {PACKAGE} with {known}");
                Err(Conflict::new(key("class"), problem))
            }
        }
    }

    fn parameter(&self) -> &'static str {
        if matches!(self, Provider::Environment(_)) { ALLOWLIST } else { ALLOWED_PATHS }
    }

    fn get(&self, path: &str, key: &str) -> Result<String, String> {
        let read = |path: &Path| read_small_file(path).map_err(|why| format!("cannot read {path:?}: {why}"));
        match self {
            Provider::File(allowed) => {
                let properties = parse_properties(&read(&allowed.check(path)?)?);
                let properties = properties.map_err(|error| format!("{path:?}, {error}"))?;
                let found = properties.into_iter().rfind(|property| property.key == key);
                found.map(|property| property.value).ok_or_else(|| format!("{path:?} has no property {key:?}"))
            }
            Provider::Directory(_) if key.contains('/') => Err(format!("{key:?} is not the name of a file")),
            Provider::Directory(allowed) => String::from_utf8(read(&allowed.check(path)?.join(key))?)
                .map(without_line_end)
                .map_err(|_| format!("{key:?} in {path:?} is not text in UTF-8")),
            Provider::Environment(_) if !path.is_empty() => Err("an environment provider takes no path".to_owned()),
            Provider::Environment(variables) => variables.get(key).cloned().ok_or_else(|| {
                format!("the environment variable {key:?} is not set, or allowlist.pattern leaves it out")
            }),
        }
    }
}

impl AllowedPaths {
    /// Links are followed first, so that neither they nor `..` lead outside.
    fn check(&self, path: &str) -> Result<PathBuf, String> {
        let Some(allowed) = &self.0 else { return Ok(path.into()) };
        let mut roots = allowed.iter().filter_map(|root| root.canonicalize().ok());
        let real = Path::new(path).canonicalize().ok().filter(|real| roots.any(|root| real.starts_with(root)));
        real.ok_or_else(|| format!("{path:?} does not exist under the provider's allowed.paths"))
    }
}

/// Editors and `echo` end a file's one line, and that must not become part of a password in the middle of a value.
fn without_line_end(text: String) -> String {
    let line = text.trim_start_matches('\u{feff}').trim_end_matches(['\r', '\n']);
    if line.contains('\n') { text } else { line.to_owned() }
}

fn items(list: &str) -> impl Iterator<Item = &str> {
    list.split(',').map(str::trim).filter(|item| !item.is_empty())
}
