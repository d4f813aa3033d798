//! One side of a comparison, and how its figures are obtained.

use std::fs::File;
use std::io::Read;
use std::path::{Path, PathBuf};

use anyhow::{Context, Result, bail, ensure};

use super::{instructions, lock_step};
use crate::compare::{self, Site};
use crate::interrupt;
use crate::load::{self, Plan};
use crate::report::model::{Report, Run, Subject};
use crate::run::figures_of;
use crate::workload::Workload;

/// The id of the one subject of a report that the gate makes.
pub const SUBJECT: &str = "gated";
const TOOLCHAIN: &str = "toolchain";

pub enum Side {
    /// It holds the runs of one subject.
    Saved(Report),
    Build(Build),
    /// Bootstrap addresses.
    Cluster(String),
}

pub struct Build {
    broker: PathBuf,
    /// The gungraun benchmark that was built from the same source.
    instructions: Option<PathBuf>,
}

impl Side {
    /// `subject` chooses among those of a saved report.
    pub fn open(name: &str, subject: Option<&str>) -> Result<Side> {
        let (path, is_address) =
            (Path::new(name), |text: &str| text.rsplit_once(':').is_some_and(|(_, port)| port.parse::<u16>().is_ok()));
        if path.join("bobbin").is_file() {
            let instructions = Some(path.join("instructions")).filter(|program| program.is_file());
            Ok(Side::Build(Build { broker: path.join("bobbin"), instructions }))
        } else if is_program(path) {
            Ok(Side::Build(Build { broker: path.canonicalize()?, instructions: None }))
        } else if path.exists() {
            only(Report::load(path)?, subject).with_context(|| format!("cannot gate on {name}")).map(Side::Saved)
        } else if name.split(',').all(is_address) {
            Ok(Side::Cluster(name.to_owned()))
        } else {
            bail!("{name:?} is no file or folder, and no address of the form HOST:PORT")
        }
    }

    /// What its instruction counts depend on, if it has any.
    pub fn toolchain(&self) -> Result<Option<String>> {
        match self {
            Side::Saved(report) => {
                let mut settings = report.subjects.iter().flat_map(|subject| &subject.settings);
                Ok(settings.find(|(name, _)| name == TOOLCHAIN).map(|(_, value)| value.clone()))
            }
            Side::Build(build) => build.instructions.as_deref().map(instructions::toolchain).transpose(),
            Side::Cluster(_) => Ok(None),
        }
    }

    pub fn count(&self, site: Option<&Site>) -> Result<Report> {
        let build = match self {
            Side::Saved(report) => return Ok(report.clone()),
            Side::Build(build) => build,
            Side::Cluster(address) => {
                bail!("the cluster at {address} can only be timed: give a --preset or a --workload")
            }
        };
        eprintln!("counting {}", build.broker.display());
        let mut report = empty_report();
        report.subjects[0].settings.extend(self.toolchain()?.map(|toolchain| (TOOLCHAIN.to_owned(), toolchain)));
        if let Some(program) = &build.instructions {
            report.rows = instructions::count(program, SUBJECT)?;
        }
        report.rows.extend(lock_step::count(site.expect("a build has a site"), &build.broker, SUBJECT)?);
        Ok(report)
    }

    /// One run. A saved report has had all its runs.
    pub fn time(&self, site: Option<&Site>, workload: &Workload) -> Result<Option<Run>> {
        Ok(match self {
            Side::Saved(_) => None,
            Side::Build(build) => {
                Some(compare::measure(&site.expect("a build has a site").start(&build.broker)?, workload)?)
            }
            Side::Cluster(bootstrap) => {
                let outcome = load::run(Plan::new(bootstrap, workload, interrupt::flag()?))?;
                Some(Run { figures: figures_of(&outcome).collect(), outcome: Some(outcome), ..Run::default() })
            }
        })
    }
}

pub fn empty_report() -> Report {
    Report { subjects: vec![Subject { id: SUBJECT.to_owned(), ..Subject::default() }], ..Report::default() }
}

fn is_program(path: &Path) -> bool {
    let mut magic = [0; 4];
    path.is_file() && File::open(path).and_then(|mut file| file.read_exact(&mut magic)).is_ok() && magic == *b"\x7fELF"
}

/// Leaves one subject's runs.
pub(super) fn only(mut report: Report, chosen: Option<&str>) -> Result<Report> {
    let mut ids: Vec<_> = report.rows.iter().flat_map(|row| &row.runs).map(|run| run.subject.clone()).collect();
    ids.sort_unstable();
    ids.dedup();
    ensure!(!ids.is_empty(), "it holds no run");
    let id = match (chosen, &ids[..]) {
        (None, [id]) => id,
        _ => ids
            .iter()
            .find(|id| Some(id.as_str()) == chosen)
            .with_context(|| format!("choose a --subject of {ids:?}"))?,
    };
    report.subjects.retain(|subject| subject.id == *id);
    report.rows.iter_mut().for_each(|row| row.runs.retain(|run| run.subject == *id));
    Ok(report)
}
