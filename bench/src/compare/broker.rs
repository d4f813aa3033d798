//! One node of Bobbin or Kafka on loopback, with a folder of its own.

use std::fs::{self, File};
use std::path::{Path, PathBuf};
use std::time::{Duration, Instant};

use anyhow::{Context, Result};
use bobbin_client::Connection;
use bobbin_protocol::messages::metadata_request::MetadataRequestTopic;
use bobbin_protocol::messages::{MetadataRequest, MetadataResponse};
use nix::sys::signal::Signal;
use nix::unistd::{Pid, syncfs};
use tempfile::TempDir;

use super::child::{self, Child};
use super::counters::Counters;
use super::launch::{Launch, Program, owned};
use super::placement::Placement;
use super::subject::Subject;
use super::wait::{PATIENCE, RECOVERY_PATIENCE, wait_until};
use crate::admin::Admin;

const METADATA_VERSION: i16 = 12;

/// Dropping it kills the process and removes the folder.
pub struct Broker {
    /// Changes from turn to turn where two subjects share a process.
    pub(super) subject: Subject,
    /// The most that one run may write to the disk.
    pub(super) run_limit_bytes: u64,
    launch: Launch,
    placement: Placement,
    cpus: Vec<usize>,
    // Fields drop in order, and the process must be gone before its folder.
    child: Option<Child>,
    folder: TempDir,
}

impl Broker {
    /// A broker that has never run, on an empty folder inside `parent`.
    pub(super) fn prepare(
        program: Program,
        subject: Subject,
        settings: &[(String, String)],
        parent: &Path,
        placement: &Placement,
    ) -> Result<Self> {
        let folder = tempfile::Builder::new().prefix(&format!("{}-", subject.id())).tempdir_in(parent)?;
        let launch = Launch::new(program, subject, &folder.path().join("data"), settings)?;
        launch.prepare(folder.path(), &placement.all)?;
        let cpus = placement.for_broker(subject.cores());
        Ok(Self { subject, run_limit_bytes: u64::MAX, launch, placement: placement.clone(), cpus, child: None, folder })
    }

    /// Starts the process on whatever its folder holds. Gives the time until its Metadata names a live broker.
    ///
    /// Call it on the main thread: the kernel kills the broker when the calling thread ends.
    pub fn start(&mut self) -> Result<Duration> {
        self.kill();
        let (command, log) = (self.launch.command(self.folder()), self.folder().join("broker.log"));
        let start = Instant::now();
        let mut child = Child::spawn(self.subject.label(), command, &self.cpus, &log)?;
        wait_until(&format!("{} to start", self.subject.label()), RECOVERY_PATIENCE, || {
            child.expect_running()?;
            Ok(self.metadata(Some(Vec::new())).is_ok_and(|metadata| !metadata.brokers.is_empty()))
        })?;
        self.child = Some(child);
        Ok(start.elapsed())
    }

    /// `kill -9`. Returns once the process is gone.
    pub fn kill(&mut self) {
        self.child = None;
    }

    pub fn subject(&self) -> Subject {
        self.subject
    }

    /// The same after a restart.
    pub fn bootstrap(&self) -> &str {
        &self.launch.bootstrap
    }

    pub fn admin(&self) -> Result<Admin> {
        Admin::connect(self.bootstrap())
    }

    /// Makes a topic that also has the subject's own configs, and waits until it is served.
    pub fn create_topic(&self, name: &str, partitions: u32, configs: &[(&str, &str)]) -> Result<()> {
        let mut admin = self.admin()?;
        admin.create_topic(name, partitions, 1, &owned(&[configs, self.subject.topic_configs()].concat()))?;
        admin.wait_until_served(name)
    }

    /// `log.dirs`.
    pub fn data_dir(&self) -> PathBuf {
        self.folder().join("data")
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
        self.child.as_ref().map_or(Ok(()), |child| child.pin(cpus))
    }

    pub fn pid(&self) -> Result<Pid> {
        Ok(self.child()?.pid())
    }

    /// Since the process started, over all its threads.
    pub fn cpu_time(&self) -> Result<Duration> {
        self.child()?.cpu_time()
    }

    /// Written directly, or made dirty in the page cache, since the process started.
    pub fn disk_bytes(&self) -> Result<u64> {
        child::disk_bytes(self.pid()?)
    }

    /// Resident.
    pub fn memory_bytes(&self) -> Result<u64> {
        child::resident_bytes(self.pid()?)
    }

    /// Bobbin's /metrics. Kafka has none.
    pub fn counters(&self) -> Result<Counters> {
        if self.subject.is_kafka() { Ok(Counters::default()) } else { Counters::fetch(&self.launch.side_address) }
    }

    /// Stops every thread, so that it takes nothing from the broker whose turn it is.
    pub(super) fn freeze(&mut self) -> Result<()> {
        self.child_mut()?.signal(Signal::SIGSTOP)
    }

    pub(super) fn thaw(&mut self) -> Result<()> {
        self.child_mut()?.signal(Signal::SIGCONT)
    }

    /// Deletes every topic, and waits until the files are gone and the disk has nothing left to do.
    pub(super) fn clear(&mut self) -> Result<()> {
        self.child_mut()?.expect_running()?;
        let topics = self.metadata(None)?.topics.into_iter().filter(|topic| !topic.is_internal);
        for name in topics.filter_map(|topic| topic.name) {
            // The last run's own deletions may not show yet. A topic that does stay fails the wait below.
            self.admin()?.delete_topic(&name).ok();
        }
        let data = self.data_dir();
        wait_until("the files of deleted topics to go", PATIENCE, || Ok(!holds_partitions(&data)?))?;
        settle(self.folder())
    }

    fn metadata(&self, topics: Option<Vec<MetadataRequestTopic>>) -> Result<MetadataResponse> {
        let request = MetadataRequest { topics, ..Default::default() };
        Ok(Connection::connect(self.bootstrap())?.call(&request, METADATA_VERSION)?)
    }

    fn child(&self) -> Result<&Child> {
        self.child.as_ref().context("the broker is not running")
    }

    fn child_mut(&mut self) -> Result<&mut Child> {
        self.child.as_mut().context("the broker is not running")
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
