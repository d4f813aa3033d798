//! What to tune for, and the view of the host that each setting is judged from.

use std::str::FromStr;

use crate::Error;
use crate::cpus::{self, Cpus};
use crate::finding::{Finding, Line, Status};
use crate::host::{Files, Host};
use crate::knob::Knob;
use crate::nic::Nic;
use crate::settings::{QUEUES, SETTINGS, Setting};

const ONLINE_CPUS: &str = "sys/devices/system/cpu/online";
const ISOLATED_CPUS: &str = "sys/devices/system/cpu/isolated";

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub enum Profile {
    /// Spends power and CPU time to answer sooner.
    Latency,
    /// Lets work gather into batches.
    #[default]
    Throughput,
}

impl FromStr for Profile {
    type Err = &'static str;

    fn from_str(text: &str) -> Result<Profile, Self::Err> {
        match text {
            "latency" => Ok(Profile::Latency),
            "throughput" => Ok(Profile::Throughput),
            _ => Err("expected latency or throughput"),
        }
    }
}

/// The broker that is to run on the host.
#[derive(Default)]
pub struct Goal {
    pub profile: Profile,
    /// `num.shards`.
    pub shards: Option<usize>,
    /// `shard.cpus`.
    pub shard_cpus: Option<Vec<usize>>,
    /// Whether `busy.poll.us` is above 0.
    pub busy_polls: bool,
}

/// Narrows a run. An empty list narrows nothing.
#[derive(Default)]
pub struct Scope {
    /// Areas and names of settings.
    pub only: Vec<String>,
    pub interfaces: Vec<String>,
}

impl Scope {
    /// In the order in which to apply them.
    pub(crate) fn settings(&self) -> Result<Vec<&'static Setting>, Error> {
        let is_named = |setting: &Setting, word: &String| word == setting.area || word == setting.name;
        if let Some(word) = self.only.iter().find(|word| !SETTINGS.iter().any(|setting| is_named(setting, word))) {
            return Err(Error::UnknownSetting(word.clone()));
        }
        let is_chosen = |it: &&Setting| self.only.is_empty() || self.only.iter().any(|word| is_named(it, word));
        Ok(SETTINGS.iter().filter(is_chosen).collect())
    }

    pub(crate) fn check_interfaces(&self, known: Vec<String>) -> Result<(), Error> {
        match self.interfaces.iter().find(|name| !known.contains(name)) {
            Some(name) => Err(Error::UnknownInterface { name: name.clone(), known }),
            None => Ok(()),
        }
    }
}

/// A line for each setting of each thing in scope.
pub fn survey(host: &dyn Host, goal: &Goal, scope: &Scope) -> Result<Vec<Line>, Error> {
    let settings = scope.settings()?;
    let foresees_queues = settings.iter().any(|setting| setting.name == QUEUES);
    let survey = Survey { foresees_queues, ..Survey::new(host, goal, scope)? };
    Ok(settings.into_iter().flat_map(|setting| survey.lines(setting)).collect())
}

pub struct Survey<'a> {
    pub host: &'a dyn Host,
    pub files: &'a Files,
    pub goal: &'a Goal,
    pub online: Cpus,
    /// Never empty.
    pub shards: Cpus,
    pub nics: Vec<Nic>,
    /// Whether to judge each NIC by the queues that it is going to have.
    pub foresees_queues: bool,
}

impl<'a> Survey<'a> {
    pub fn new(host: &'a dyn Host, goal: &'a Goal, scope: &Scope) -> Result<Survey<'a>, Error> {
        let files = host.files();
        let online = online_cpus(files)?;
        let shards = shard_cpus(files, goal, &online)?;
        scope.check_interfaces(files.names("sys/class/net"))?;
        let mut names = if scope.interfaces.is_empty() { Nic::physical(files) } else { scope.interfaces.clone() };
        names.sort();
        names.dedup();
        let nics = names.iter().map(|name| Nic::new(files, name, &shards)).collect();
        Ok(Survey { host, files, goal, online, shards, nics, foresees_queues: false })
    }

    pub fn lines(&self, setting: &'static Setting) -> Vec<Line> {
        let mut findings = (setting.survey)(self);
        if findings.is_empty() {
            findings.push(Finding::remark(Status::Absent, "This host has nothing that it applies to"));
        }
        findings.into_iter().map(|finding| Line { setting, finding }).collect()
    }

    pub fn by_profile<T>(&self, latency: T, throughput: T) -> T {
        match self.goal.profile {
            Profile::Latency => latency,
            Profile::Throughput => throughput,
        }
    }

    pub fn exactly(&self, path: &str, wanted: impl ToString) -> Finding {
        Finding::read(self.host, Knob::File(path.to_owned()), |_| wanted.to_string())
    }

    /// Raises the file's last number to `least`, and never lowers it.
    pub fn at_least(&self, path: &str, least: u64) -> Finding {
        Finding::read(self.host, Knob::File(path.to_owned()), |present| {
            let (others, last) = present.split_at(present.rfind(' ').map_or(0, |at| at + 1));
            format!("{others}{}", last.parse().unwrap_or(0).max(least))
        })
    }

    pub fn cpu_list(&self, path: &str) -> Option<Cpus> {
        cpus::parse_list(&self.files.read(path).ok()?)
    }
}

/// Any host has these, so this also tells a tree from some other folder before anything is written to it.
pub fn online_cpus(files: &Files) -> Result<Cpus, Error> {
    let failed = |source| Error::Read { path: ONLINE_CPUS.to_owned(), source };
    let online = cpus::parse_list(&files.read(ONLINE_CPUS).map_err(failed)?).filter(|cpus| !cpus.is_empty());
    online.ok_or_else(|| failed(std::io::Error::other("not a list of CPUs")))
}

/// Those that a process starts with. The kernel leaves out what `isolcpus` keeps for other work.
fn ordinary_cpus(files: &Files, online: &Cpus) -> Cpus {
    let isolated = files.read(ISOLATED_CPUS).ok().and_then(|text| cpus::parse_list(&text)).unwrap_or_default();
    if online.is_subset(&isolated) { online.clone() } else { online - &isolated }
}

/// As the broker chooses, if nothing narrows its affinity.
fn shard_cpus(files: &Files, goal: &Goal, online: &Cpus) -> Result<Cpus, Error> {
    let chosen = goal.shard_cpus.clone().filter(|cpus| !cpus.is_empty());
    let cpus = chosen.unwrap_or_else(|| ordinary_cpus(files, online).into_iter().collect());
    match cpus.iter().find(|cpu| !online.contains(cpu)) {
        Some(&cpu) => Err(Error::OfflineCpu { cpu, online: cpus::list(online) }),
        None => Ok(cpus.into_iter().take(goal.shards.unwrap_or(usize::MAX).max(1)).collect()),
    }
}
