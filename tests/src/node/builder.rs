//! The settings, arguments and environment that a node starts with.

use std::collections::BTreeMap;
use std::ffi::OsString;
use std::process::Command;
use std::{env, fs};

use bobbin_security::Protocol;
use tempfile::TempDir;

use super::Node;
use crate::binary::{bobbin_binary, scratch_dir};
use crate::janitor::Janitor;
use crate::secure;

/// Port 0 leaves the choice to the kernel, so parallel tests never race for one.
const DEFAULT_OVERRIDES: &[(&str, &str)] = &[
    ("listeners", "PLAINTEXT://127.0.0.1:0"),
    ("admin.listener", ""),
    ("num.shards", "2"),
    ("memory.bytes", "268435456"),
    ("group.initial.rebalance.delay.ms", "0"),
    ("group.min.session.timeout.ms", "100"),
    ("group.consumer.min.session.timeout.ms", "100"),
    ("group.consumer.min.heartbeat.interval.ms", "50"),
    ("log.retention.check.interval.ms", "200"),
    ("log.initial.task.delay.ms", "100"),
    ("log.cleaner.backoff.ms", "200"),
    ("log.cleaner.dedupe.buffer.size", "8388608"),
];

/// How to start a [`Node`], for tests that need more than overrides.
pub struct NodeBuilder {
    pub(super) overrides: BTreeMap<String, String>,
    arguments: Vec<OsString>,
    environment: Vec<(String, String)>,
    pub(super) protocol: Protocol,
}

impl NodeBuilder {
    pub(super) fn new() -> NodeBuilder {
        let overrides = owned(DEFAULT_OVERRIDES).collect();
        NodeBuilder { overrides, arguments: Vec::new(), environment: Vec::new(), protocol: Protocol::Plaintext }
    }

    pub(super) fn set(&mut self, overrides: &[(&str, &str)]) {
        self.overrides.extend(owned(overrides));
    }

    /// Adds or replaces `--override key=value` arguments.
    pub fn overrides(mut self, overrides: &[(&str, &str)]) -> Self {
        self.set(overrides);
        self
    }

    /// Makes its one listener, [`secure::LISTENER`], speak `protocol`. Later overrides may change any of that.
    pub fn secured(self, protocol: Protocol) -> Self {
        let listener = format!("{}://127.0.0.1:0", secure::LISTENER);
        self.speaking(protocol, &[secure::LISTENER, "CONTROLLER"]).overrides(&[("listeners", &listener)])
    }

    pub(crate) fn speaking(mut self, protocol: Protocol, listeners: &[&str]) -> Self {
        self.protocol = protocol;
        self.overrides(&secure::broker(protocol, listeners).iter().collect::<Vec<_>>())
    }

    /// Drops one of the harness's own overrides, so that a file or a variable can decide.
    pub fn unset(mut self, key: &str) -> Self {
        self.overrides.remove(key);
        self
    }

    /// Adds an argument after `serve`, such as a properties file.
    pub fn arg(mut self, argument: impl Into<OsString>) -> Self {
        self.arguments.push(argument.into());
        self
    }

    pub fn env(mut self, name: &str, value: &str) -> Self {
        self.environment.push((name.to_owned(), value.to_owned()));
        self
    }

    pub(super) fn command(&self, words: &[&str]) -> Command {
        let mut command = Command::new(bobbin_binary());
        command.args(words).args(&self.arguments);
        for (key, value) in &self.overrides {
            command.arg("--override").arg(format!("{key}={value}"));
        }
        // The broker takes these as settings, and a developer's shell may have some.
        for (name, _) in env::vars_os() {
            if name.as_encoded_bytes().starts_with(b"KAFKA_") || name == "CLUSTER_ID" {
                command.env_remove(name);
            }
        }
        command.envs(self.environment.iter().cloned());
        command
    }

    /// Returns once the broker serves.
    pub fn start(self) -> Node {
        let mut node = self.prepare();
        node.restart(&[]);
        node
    }

    /// Makes the folder and starts nothing, for a test that fills the folder first or expects a refusal.
    pub fn prepare(mut self) -> Node {
        fs::create_dir_all(scratch_dir()).expect("cannot make the scratch folder");
        let dir = TempDir::with_prefix_in("node-", scratch_dir()).expect("cannot make the node's folder");
        self.overrides.entry("log.dirs".to_owned()).or_insert_with(|| dir.path().join("data").display().to_string());
        Node { launch: self, process: None, _janitor: Janitor::removing(dir.path()), dir }
    }
}

fn owned(pairs: &[(&str, &str)]) -> impl Iterator<Item = (String, String)> {
    pairs.iter().map(|&(key, value)| (key.to_owned(), value.to_owned()))
}
