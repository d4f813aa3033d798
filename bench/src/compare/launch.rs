//! The ports, settings and command line that make a node of either broker.

use std::fs;
use std::net::{Ipv4Addr, TcpListener};
use std::ops::Range;
use std::path::{Path, PathBuf};
use std::process::Command;
use std::rc::Rc;

use anyhow::{Context, Result};

use super::child::Child;
use super::programs::{Bobbin, Kafka};
use super::subject::Subject;
use super::wait::PATIENCE;

/// Below the kernel's ephemeral ports, so that no client takes a broker's port while the broker restarts.
const PORTS: Range<u16> = 20_000..32_000;
/// A node's ports, counted from its first. A shard-aware listener also takes the one after its own.
const ADMIN_PORT: u16 = 2;
const CONTROLLER_PORT: u16 = 3;
const PORTS_PER_NODE: u16 = 4;
const CLUSTER_ID: &str = "Ym9iYmluLWJlbmNoLWthZg";
const ONE_NODE_KAFKA: &[(&str, &str)] = &[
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
    /// Holds the data and the logs.
    pub folder: PathBuf,
    pub bootstrap: String,
    /// Bobbin's `admin.listener`.
    pub admin_address: String,
}

impl Launch {
    /// One for each of the subject's nodes, whose ids count from 1. Each gets a new folder in `parent`.
    pub fn all(program: &Program, subject: Subject, parent: &Path, extra: &[(String, String)]) -> Result<Vec<Self>> {
        let first_port = free_ports(PORTS_PER_NODE * subject.nodes())?;
        let address = |id: u16, port: u16| format!("127.0.0.1:{}", first_port + (id - 1) * PORTS_PER_NODE + port);
        let voters: Vec<_> = (1..=subject.nodes()).map(|id| format!("{id}@{}", address(id, CONTROLLER_PORT))).collect();
        let protocol = if subject.has_tls() { "SSL" } else { "PLAINTEXT" };
        let launch = |id: u16| {
            let (bootstrap, admin_address) = (address(id, 0), address(id, ADMIN_PORT));
            let folder = parent.join(format!("node-{id}"));
            fs::create_dir(&folder)?;
            let mut settings = vec![("log.dirs".to_owned(), as_setting(&folder.join("data"))?)];
            settings.extend(match program {
                Program::Bobbin(_) if subject.nodes() == 1 => {
                    owned(&[("listeners", &format!("{protocol}://{bootstrap}"))])
                }
                _ => owned(&[
                    ("process.roles", "broker,controller"),
                    ("node.id", &id.to_string()),
                    ("listeners", &format!("{protocol}://{bootstrap},CONTROLLER://{}", address(id, CONTROLLER_PORT))),
                    ("controller.listener.names", "CONTROLLER"),
                    ("controller.quorum.voters", &voters.join(",")),
                ]),
            });
            settings.extend(match program {
                Program::Bobbin(_) => owned(&[("admin.listener", &admin_address), ("cluster.id", CLUSTER_ID)]),
                Program::Kafka(_) if subject.nodes() == 1 => owned(ONE_NODE_KAFKA),
                Program::Kafka(_) => Vec::new(),
            });
            settings.extend([&owned(&subject.settings()), extra].concat());
            Ok(Self { program: program.clone(), subject, settings, folder, bootstrap, admin_address })
        };
        (1..=subject.nodes()).map(launch).collect()
    }

    /// `log.dirs`.
    pub fn data_dir(&self) -> PathBuf {
        self.folder.join("data")
    }

    /// Does what must come before the first start. Only Kafka needs anything.
    pub fn prepare(&self, cpus: &[usize]) -> Result<()> {
        let Program::Kafka(kafka) = &self.program else { return Ok(()) };
        let properties = self.folder.join("server.properties");
        fs::write(
            &properties,
            self.settings.iter().map(|(key, value)| format!("{key}={value}\n")).collect::<String>(),
        )?;
        let mut format = kafka.command(BRIEF_JVM, "kafka.tools.StorageTool");
        format.args(["format", "-t", CLUSTER_ID, "-c"]).arg(properties);
        Child::spawn("kafka-storage", format, cpus, &self.folder.join("format.log"))?.finish(PATIENCE).map(drop)
    }

    pub fn spawn(&self, cpus: &[usize]) -> Result<Child> {
        Child::spawn(self.subject.label(), self.command(), cpus, &self.folder.join("broker.log"))
    }

    fn command(&self) -> Command {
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
                command.arg(self.folder.join("server.properties"));
                command
            }
        }
    }
}

pub fn as_setting(path: &Path) -> Result<String> {
    let path = path.to_str().filter(|path| !path.contains([',', '\\', '\n', '\r']) && path.is_ascii());
    Ok(path.context("the work folder's path must be ASCII, with no comma or backslash: see --work-dir")?.to_owned())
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
