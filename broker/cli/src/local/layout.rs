//! The ports, folders and settings of a local cluster's nodes.

use std::collections::BTreeMap;
use std::fs;
use std::ops::RangeInclusive;
use std::path::{self, Path, PathBuf};

use bobbin_settings::Sources;
use nix::sched::{CpuSet, sched_getaffinity};
use nix::unistd::Pid;

/// Each kind of port has a run of its own, this long.
pub(super) const MAX_NODES: u16 = 10;
pub(super) const MAX_PORT: u16 = u16::MAX - 3 * MAX_NODES;

const CLUSTER_ID: &str = "Ym9iYmluLWxvY2FsLWNsdQ";
/// A node's default is a quarter of the machine's memory, which several must not all take.
const MEMORY_BYTES: usize = 512 << 20;
const VOTERS: &str = "controller.quorum.voters";
const HEADING: &str = "# Written by `bobbin local-cluster` at each start. To change a setting, give it --override.\n";

pub(super) struct Layout {
    nodes: u16,
    dir: PathBuf,
    first_port: u16,
}

impl Layout {
    pub fn new(nodes: u16, dir: &Path, first_port: u16) -> Result<Layout, String> {
        let dir = path::absolute(dir).map_err(|error| format!("cannot find {dir:?}: {error}. Check --dir"))?;
        if dir.to_str().is_none_or(|text| text.contains(|it: char| it == ',' || it.is_control())) {
            return Err(format!("{dir:?} cannot be written in log.dirs. Choose a --dir in UTF-8, with no comma"));
        }
        Ok(Layout { nodes, dir, first_port })
    }

    pub fn ids(&self) -> RangeInclusive<u16> {
        1..=self.nodes
    }

    pub fn client_address(&self, id: u16) -> String {
        self.address(0, id)
    }

    pub fn settings_file(&self, id: u16) -> PathBuf {
        self.folder(id).join("server.properties")
    }

    /// Writes nothing if a node would refuse its settings, or if the folders are another cluster's.
    pub fn write_settings(&self, overrides: &[String]) -> Result<(), String> {
        let overrides = parse_overrides(overrides)?;
        let all: Vec<_> = self.ids().map(|id| self.settings(id, &overrides)).collect();
        for settings in &all {
            let overrides = settings.iter().map(|(key, value)| format!("{key}={value}")).collect();
            bobbin_settings::load(Sources { overrides, ..Sources::default() }).map_err(|error| error.to_string())?;
        }
        (1..=MAX_NODES).try_for_each(|id| self.check_earlier_run(id))?;
        for (id, settings) in self.ids().zip(all) {
            let lines: String = settings.iter().map(|(key, value)| line(key, value)).collect();
            let file = self.settings_file(id);
            let written =
                fs::create_dir_all(self.folder(id)).and_then(|()| fs::write(&file, [HEADING, &lines].concat()));
            written.map_err(|error| format!("cannot write {file:?}: {error}. Choose another --dir"))?;
        }
        Ok(())
    }

    /// A quorum remembers its members and their addresses.
    fn check_earlier_run(&self, id: u16) -> Result<(), String> {
        let (file, voters) = (self.settings_file(id), line(VOTERS, &self.voters()));
        match fs::read_to_string(&file) {
            Ok(text) if !text.starts_with(HEADING) => {
                Err(format!("{file:?} is not this command's. Choose another --dir"))
            }
            Ok(text) if !text.contains(&voters) && self.folder(id).join("data").exists() => Err(format!(
                "{:?} holds a cluster with other --nodes or another --port. Give those again, or choose another --dir",
                self.dir
            )),
            _ => Ok(()),
        }
    }

    fn settings(&self, id: u16, overrides: &BTreeMap<String, String>) -> BTreeMap<String, String> {
        let replicas = self.nodes.min(3);
        let mut settings = vec![
            ("process.roles", "broker,controller".to_owned()),
            ("cluster.id", CLUSTER_ID.to_owned()),
            ("controller.listener.names", "CONTROLLER".to_owned()),
            ("memory.bytes", MEMORY_BYTES.to_string()),
            ("admin.listener", self.address(2, id)),
            ("default.replication.factor", replicas.to_string()),
            ("offsets.topic.replication.factor", replicas.to_string()),
            ("transaction.state.log.replication.factor", replicas.to_string()),
            ("min.insync.replicas", (replicas / 2 + 1).to_string()),
        ];
        if !overrides.contains_key("num.shards") {
            settings.extend(self.cpus(id).map(|cpus| ("shard.cpus", cpus)));
        }
        settings.extend(self.own_settings(id));
        settings.into_iter().map(|(key, value)| (key.to_owned(), value)).chain(overrides.clone()).collect()
    }

    fn own_settings(&self, id: u16) -> [(&'static str, String); 4] {
        let listeners = format!("PLAINTEXT://{},CONTROLLER://{}", self.client_address(id), self.address(1, id));
        let data = self.folder(id).join("data").display().to_string();
        [("node.id", id.to_string()), ("listeners", listeners), ("log.dirs", data), (VOTERS, self.voters())]
    }

    /// The node's share of this process's CPUs, or one that it shares if there are too few.
    fn cpus(&self, id: u16) -> Option<String> {
        let affinity = sched_getaffinity(Pid::from_raw(0)).ok()?;
        let allowed: Vec<_> = (0..CpuSet::count()).filter(|cpu| affinity.is_set(*cpu) == Ok(true)).collect();
        let usable = std::thread::available_parallelism().ok()?.get();
        let each = (usable / usize::from(self.nodes)).max(1);
        let own = allowed.iter().cycle().skip(usize::from(id - 1) * each).take(each);
        Some(own.map(usize::to_string).collect::<Vec<_>>().join(","))
    }

    fn voters(&self) -> String {
        self.ids().map(|id| format!("{id}@{}", self.address(1, id))).collect::<Vec<_>>().join(",")
    }

    fn address(&self, run: u16, id: u16) -> String {
        format!("127.0.0.1:{}", self.first_port + run * MAX_NODES + id - 1)
    }

    fn folder(&self, id: u16) -> PathBuf {
        self.dir.join(format!("node-{id}"))
    }
}

fn parse_overrides(overrides: &[String]) -> Result<BTreeMap<String, String>, String> {
    const CHOSEN_FOR_EACH: [&str; 7] =
        ["node.id", "broker.id", "listeners", "log.dirs", "log.dir", "metadata.log.dir", VOTERS];
    let is_key =
        |key: &str| !key.is_empty() && key.bytes().all(|it| it.is_ascii_alphanumeric() || b"._-".contains(&it));
    let parse = |(text, number): (&String, usize)| match text.split_once('=').map(|(key, value)| (key.trim(), value)) {
        Some((key, _)) if CHOSEN_FOR_EACH.contains(&key) => {
            Err(format!("{key} is chosen for each node. Use --nodes, --dir and --port"))
        }
        Some((key, value)) if is_key(key) && !value.contains(char::is_control) => {
            Ok((key.to_owned(), value.trim().to_owned()))
        }
        _ => Err(format!("--override number {number} is not of the form key=value")),
    };
    overrides.iter().zip(1..).map(parse).collect()
}

fn line(key: &str, value: &str) -> String {
    format!("{key}={}\n", value.replace('\\', "\\\\"))
}
