//! Bobbin or Kafka on loopback, as one node or as a cluster, with a folder of its own.

use std::fs::{self, File};
use std::path::{Path, PathBuf};
use std::time::{Duration, Instant};

use anyhow::{Context, Result};
use bobbin_client::{Connection, Security};
use bobbin_protocol::messages::metadata_request::MetadataRequestTopic;
use bobbin_protocol::messages::{MetadataRequest, MetadataResponse};
use nix::sys::signal::Signal;
use nix::unistd::{Pid, syncfs};
use tempfile::TempDir;

use super::child::{self, Child};
use super::counters::{self, Counters};
use super::launch::{Launch, Program, owned};
use super::placement::Placement;
use super::subject::Subject;
use super::wait::{RECOVERY_PATIENCE, wait_until};
use super::{scratch, stores};
use crate::admin::Admin;

const METADATA_VERSION: i16 = 12;

/// Dropping it kills the processes and removes the folder.
pub struct Broker {
    /// Changes from turn to turn where two subjects share a process.
    pub(super) subject: Subject,
    /// The most that one run may write to the disk.
    pub(super) run_limit_bytes: u64,
    placement: Placement,
    cpus: Vec<usize>,
    security: Security,
    nodes: Vec<Node>,
    folder: TempDir,
}

struct Node {
    launch: Launch,
    child: Option<Child>,
}

impl Broker {
    /// A broker that has never run, on an empty folder inside `parent`.
    pub(super) fn prepare(
        program: &Program,
        subject: Subject,
        settings: &[(String, String)],
        parent: &Path,
        placement: &Placement,
    ) -> Result<Self> {
        let folder = tempfile::Builder::new().prefix(&format!("{}-", subject.id())).tempdir_in(parent)?;
        let (stores, security) = if subject.has_tls() { stores::create(folder.path())? } else { Default::default() };
        let launches = Launch::all(program, subject, folder.path(), &[&stores, settings].concat())?;
        launches.iter().try_for_each(|launch| launch.prepare(&placement.all))?;
        let nodes = launches.into_iter().map(|launch| Node { launch, child: None }).collect();
        let cpus = placement.for_broker(subject.cores());
        Ok(Self { subject, run_limit_bytes: u64::MAX, placement: placement.clone(), cpus, security, nodes, folder })
    }

    /// Starts every node afresh, on whatever its folder holds. Gives the time until their Metadata names them all.
    ///
    /// Call it on the main thread: the kernel kills the broker when the calling thread ends.
    pub fn start(&mut self) -> Result<Duration> {
        self.kill();
        self.revive()
    }

    /// The same for only the nodes that are not running.
    pub fn revive(&mut self) -> Result<Duration> {
        let (start, count) = (Instant::now(), self.nodes.len());
        for node in self.nodes.iter_mut().filter(|node| node.child.is_none()) {
            node.child = Some(node.launch.spawn(&self.cpus)?);
        }
        wait_until(&format!("{} to start", self.subject.label()), RECOVERY_PATIENCE, || {
            self.each_child(Child::expect_running)?;
            let sees_all =
                |at| self.metadata(at, Some(Vec::new())).is_ok_and(|metadata| metadata.brokers.len() >= count);
            Ok(self.addresses().all(sees_all))
        })?;
        Ok(start.elapsed())
    }

    /// SIGTERM. Gives the time until every node has ended well.
    pub fn stop(&mut self) -> Result<Duration> {
        let start = Instant::now();
        self.each_child(|child| child.signal(Signal::SIGTERM))?;
        for child in self.nodes.iter_mut().filter_map(|node| node.child.take()) {
            child.finish(RECOVERY_PATIENCE)?;
        }
        Ok(start.elapsed())
    }

    /// `kill -9`. Returns once the processes are gone.
    pub fn kill(&mut self) {
        (0..self.nodes.len()).for_each(|place| self.kill_node(place));
    }

    /// `place` is the node's id less one.
    pub fn kill_node(&mut self, place: usize) {
        self.nodes[place].child = None;
    }

    pub fn subject(&self) -> Subject {
        self.subject
    }

    /// The first node's address. It is the same after a restart.
    pub fn bootstrap(&self) -> &str {
        &self.nodes[0].launch.bootstrap
    }

    pub fn addresses(&self) -> impl Iterator<Item = &str> {
        self.nodes.iter().map(|node| node.launch.bootstrap.as_str())
    }

    /// The first node's `admin.listener`.
    pub fn admin_address(&self) -> &str {
        &self.nodes[0].launch.admin_address
    }

    /// What its clients need.
    pub fn security(&self) -> Security {
        self.security.clone()
    }

    pub fn admin(&self) -> Result<Admin> {
        Admin::connect_secure(self.bootstrap(), self.security())
    }

    /// Makes a topic that also has the subject's own configs, and waits until it is served.
    pub fn create_topic(&self, name: &str, partitions: u32, configs: &[(&str, &str)]) -> Result<()> {
        let mut admin = self.admin()?;
        let configs = owned(&[configs, self.subject.topic_configs()].concat());
        admin.create_topic(name, partitions, self.nodes.len() as i16, &configs)?;
        admin.wait_until_served(name)
    }

    /// The first node's `log.dirs`.
    pub fn data_dir(&self) -> PathBuf {
        self.nodes[0].launch.data_dir()
    }

    pub fn data_dirs(&self) -> impl Iterator<Item = PathBuf> {
        self.nodes.iter().map(|node| node.launch.data_dir())
    }

    /// Holds the data and the logs.
    pub(super) fn folder(&self) -> &Path {
        self.folder.path()
    }

    pub fn placement(&self) -> &Placement {
        &self.placement
    }

    pub fn cpus(&self) -> &[usize] {
        &self.cpus
    }

    /// Where it runs from now on. Bobbin places its shards when it starts, so pin that before.
    pub fn pin(&mut self, cpus: &[usize]) -> Result<()> {
        self.cpus = cpus.to_vec();
        self.children().try_for_each(|child| child.pin(cpus))
    }

    /// The first node's.
    pub fn pid(&self) -> Result<Pid> {
        self.pids().next().context("the broker is not running")
    }

    pub fn pids(&self) -> impl Iterator<Item = Pid> {
        self.children().map(Child::pid)
    }

    /// Since the nodes started, over all their threads.
    pub fn cpu_time(&self) -> Result<Duration> {
        self.children().map(Child::cpu_time).sum()
    }

    /// Written directly, or made dirty in the page cache, since the nodes started.
    pub fn disk_bytes(&self) -> Result<u64> {
        self.pids().map(child::disk_bytes).sum()
    }

    /// Resident.
    pub fn memory_bytes(&self) -> Result<u64> {
        self.pids().map(child::resident_bytes).sum()
    }

    /// Sockets included.
    pub fn open_files(&self) -> Result<u64> {
        self.pids().map(|pid| Ok(fs::read_dir(format!("/proc/{pid}/fd"))?.count() as u64)).sum()
    }

    /// From the first node's `admin.listener`.
    pub fn page(&self, path: &str) -> Result<String> {
        counters::page(self.admin_address(), path)
    }

    /// Bobbin's /metrics. Kafka has none.
    pub fn counters(&self) -> Result<Counters> {
        let nodes = self.nodes.iter().filter(|_| !self.subject.is_kafka());
        Counters::fetch(nodes.map(|node| node.launch.admin_address.as_str()))
    }

    /// Stops every thread, so that it takes nothing from the broker whose turn it is.
    pub(super) fn freeze(&mut self) -> Result<()> {
        self.each_child(|child| child.signal(Signal::SIGSTOP))
    }

    pub(super) fn thaw(&mut self) -> Result<()> {
        self.each_child(|child| child.signal(Signal::SIGCONT))
    }

    /// Deletes every topic, and waits until the files are gone and the disk has nothing left to do.
    pub(super) fn clear(&mut self) -> Result<()> {
        self.each_child(Child::expect_running)?;
        let topics = self.metadata(self.bootstrap(), None)?.topics.into_iter().filter(|topic| !topic.is_internal);
        for name in topics.filter_map(|topic| topic.name) {
            // The last run's own deletions may not show yet. A topic that does stay fails the wait below.
            self.admin()?.delete_topic(&name).ok();
        }
        self.wait_until_empty()?;
        settle(self.folder())
    }

    /// Returns once no node has files of a user's topic.
    pub fn wait_until_empty(&self) -> Result<()> {
        let wait = |data: PathBuf| {
            wait_until("the files of deleted topics to go", RECOVERY_PATIENCE, || Ok(!holds_partitions(&data)?))
        };
        self.data_dirs().try_for_each(wait)
    }

    fn children(&self) -> impl Iterator<Item = &Child> {
        self.nodes.iter().filter_map(|node| node.child.as_ref())
    }

    fn each_child(&mut self, mut work: impl FnMut(&mut Child) -> Result<()>) -> Result<()> {
        self.nodes.iter_mut().try_for_each(|node| work(node.child.as_mut().context("a node is not running")?))
    }

    fn metadata(&self, address: &str, topics: Option<Vec<MetadataRequestTopic>>) -> Result<MetadataResponse> {
        let request = MetadataRequest { topics, ..Default::default() };
        Ok(Connection::connect_secure(address, &self.security)?.call(&request, METADATA_VERSION)?)
    }
}

impl Drop for Broker {
    fn drop(&mut self) {
        self.kill();
        self.data_dirs().for_each(|data| scratch::remove_subfolders(&data));
    }
}

/// Returns once the file system under `folder` has written back all that is dirty.
pub fn settle(folder: &Path) -> Result<()> {
    syncfs(File::open(folder)?).with_context(|| format!("cannot sync the file system of {}", folder.display()))
}

fn holds_partitions(data: &Path) -> Result<bool> {
    let entries = fs::read_dir(data).with_context(|| format!("cannot read {}", data.display()))?;
    let mut folders = entries.flatten().filter(|entry| entry.file_type().is_ok_and(|kind| kind.is_dir()));
    Ok(folders.any(|folder| is_partition(&folder.file_name().to_string_lossy())))
}

/// Whether a folder holds a user's records: `topic-0`, Kafka's `topic-0.id-delete` or Bobbin's `id.deleted`.
fn is_partition(name: &str) -> bool {
    let is_live = name.rsplit_once('-').is_some_and(|(_, index)| index.parse::<u32>().is_ok());
    !name.starts_with("__") && (is_live || name.ends_with("-delete") || name.ends_with(".deleted"))
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn only_a_users_partitions_are_waited_for() {
        assert!(["a-b-0", "a-12.0f3c-delete", "9e1f.deleted"].into_iter().all(is_partition));
        assert!(!["journal", "metadata", "__cluster_metadata-0", "__consumer_offsets-7"].into_iter().any(is_partition));
    }
}
