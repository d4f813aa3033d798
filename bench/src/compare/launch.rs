//! The ports, settings and command line that make one node of either broker.

use std::fs;
use std::net::{Ipv4Addr, TcpListener};
use std::ops::Range;
use std::path::Path;
use std::process::Command;
use std::rc::Rc;

use anyhow::{Context, Result};

use super::child::Child;
use super::programs::{Bobbin, Kafka};
use super::subject::Subject;
use super::wait::PATIENCE;

/// Below the kernel's ephemeral ports, so that no client takes a broker's port while the broker restarts.
const PORTS: Range<u16> = 20_000..32_000;
const KAFKA_CLUSTER_ID: &str = "Ym9iYmluLWJlbmNoLWthZg";
const ONE_NODE_KAFKA: &[(&str, &str)] = &[
    ("process.roles", "broker,controller"),
    ("node.id", "1"),
    ("controller.listener.names", "CONTROLLER"),
    ("offsets.topic.replication.factor", "1"),
    ("transaction.state.log.replication.factor", "1"),
    ("transaction.state.log.min.isr", "1"),
    ("share.coordinator.state.topic.replication.factor", "1"),
    ("share.coordinator.state.topic.min.isr", "1"),
];
/// For a tool that lives for a second or two.
const BRIEF_JVM: &[&str] = &["-XX:TieredStopAtLevel=1", "-XX:+UseSerialGC"];

#[derive(Clone)]
pub enum Program {
    Bobbin(Rc<Bobbin>),
    Kafka(Rc<Kafka>),
}

pub struct Launch {
    program: Program,
    subject: Subject,
    /// A later one wins.
    settings: Vec<(String, String)>,
    pub bootstrap: String,
    /// Bobbin's `admin.listener`, or Kafka's controller.
    pub side_address: String,
}

impl Launch {
    pub fn new(program: Program, subject: Subject, data: &Path, extra: &[(String, String)]) -> Result<Self> {
        // A shard-aware listener also takes the port after its own.
        let first = free_ports(3)?;
        let (bootstrap, side) = (format!("127.0.0.1:{first}"), format!("127.0.0.1:{}", first + 2));
        let data = data.to_str().filter(|path| !path.contains([',', '\\', '\n', '\r']) && path.is_ascii());
        let data = data.context("the work folder's path must be ASCII, with no comma or backslash: see --work-dir")?;
        let mut settings = owned(&[("log.dirs", data)]);
        settings.extend(match program {
            Program::Bobbin(_) => {
                owned(&[("listeners", &format!("PLAINTEXT://{bootstrap}")), ("admin.listener", &side)])
            }
            Program::Kafka(_) => {
                let (listeners, voters) = (format!("PLAINTEXT://{bootstrap},CONTROLLER://{side}"), format!("1@{side}"));
                owned(&[&[("listeners", &*listeners), ("controller.quorum.voters", &voters)], ONE_NODE_KAFKA].concat())
            }
        });
        settings.extend([&owned(subject.settings()), extra].concat());
        Ok(Self { program, subject, settings, bootstrap, side_address: side })
    }

    /// Does what must come before the first start. Only Kafka needs anything.
    pub fn prepare(&self, folder: &Path, cpus: &[usize]) -> Result<()> {
        let Program::Kafka(kafka) = &self.program else { return Ok(()) };
        let properties = folder.join("server.properties");
        fs::write(
            &properties,
            self.settings.iter().map(|(key, value)| format!("{key}={value}\n")).collect::<String>(),
        )?;
        let mut format = kafka.command(BRIEF_JVM, "kafka.tools.StorageTool");
        format.args(["format", "-t", KAFKA_CLUSTER_ID, "-c"]).arg(properties);
        Child::spawn("kafka-storage", format, cpus, &folder.join("format.log"))?.finish(PATIENCE).map(drop)
    }

    pub fn command(&self, folder: &Path) -> Command {
        match &self.program {
            Program::Bobbin(bobbin) => {
                let mut command = bobbin.command();
                command.arg("serve");
                for (key, value) in &self.settings {
                    command.arg("--override").arg(format!("{key}={value}"));
                }
                command
            }
            Program::Kafka(kafka) => {
                let mut command = kafka.command(self.subject.jvm_options(), "kafka.Kafka");
                command.arg(folder.join("server.properties"));
                command
            }
        }
    }
}

pub fn owned(settings: &[(&str, &str)]) -> Vec<(String, String)> {
    settings.iter().map(|&(key, value)| (key.to_owned(), value.to_owned())).collect()
}

/// The first of `count` loopback ports in a row that are free.
fn free_ports(count: u16) -> Result<u16> {
    let is_free = |port| TcpListener::bind((Ipv4Addr::LOCALHOST, port)).is_ok();
    let mut candidates = std::iter::repeat_with(|| fastrand::u16(PORTS)).take(100);
    candidates.find(|&first| (first..first + count).all(is_free)).context("cannot find free ports on 127.0.0.1")
}
