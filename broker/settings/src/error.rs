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
    pub key: &'static str,
    pub problem: String,
}

impl Conflict {
    pub fn new(key: &'static str, problem: impl Into<String>) -> Conflict {
        Conflict { key, problem: problem.into() }
    }
}
