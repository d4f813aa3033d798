//! Why settings were refused.

/// The broker cannot start with these settings. The text says where, which key, and what to do.
#[derive(Clone, Debug, PartialEq, Eq, thiserror::Error)]
#[error("{0}")]
pub struct SettingsError(pub(crate) String);

/// Settings that a client gave were refused. The text is for the client, and is Kafka's where Kafka refuses them too.
#[derive(Clone, Debug, PartialEq, Eq, thiserror::Error)]
#[error("{0}")]
pub struct InvalidSetting(pub(crate) String);

/// A value that is well formed but does not fit with the others. `load` adds where it was set.
#[derive(Debug)]
pub(crate) struct Conflict {
    pub key: String,
    pub problem: String,
}

impl Conflict {
    pub fn new(key: impl Into<String>, problem: impl Into<String>) -> Conflict {
        Conflict { key: key.into(), problem: problem.into() }
    }
}

impl From<Conflict> for SettingsError {
    fn from(Conflict { key, problem }: Conflict) -> SettingsError {
        SettingsError(format!("{}: {problem}", key.escape_debug()))
    }
}
