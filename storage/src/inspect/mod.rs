//! Checks and repairs the data folders of a stopped node. `docs/repair.md` says what an operator sees.
//!
//! Recovery stops at the first damage and writes as it goes, so none of it runs here. Instead [`journals`] finds the
//! entries that can still be read, [`layout`] lays them over a log's segments, and [`walk`] goes through the batches
//! that result. All of that only reads. [`mend`] then stores what the walk found, so a repair gives up what a dry run
//! says it would.

mod finding;
mod holes;
mod journals;
mod layout;
mod mend;
mod partition;
mod search;
mod source;
mod walk;

use std::path::{Path, PathBuf};

pub use self::finding::{Doubt, Finding, Totals};
pub use self::holes::HoleMark;
use self::journals::Journal;
use self::mend::Mender;
use self::partition::Subject;
use crate::config::LogSpec;
use crate::env::Env;
use crate::error::LogError;
use crate::files::Files;

/// What to look at.
pub struct Scope {
    /// `log.dirs`, which the caller has locked.
    pub dirs: Vec<PathBuf>,
    /// The logs that the metadata gives this node, if it can be read. Others are skipped, since a start removes them.
    pub logs: Option<Vec<LogSpec>>,
}

/// Reports all damage, and what [`repair`] would give up for it. Changes nothing.
pub async fn verify(env: &Env, scope: &Scope, report: &mut dyn FnMut(Finding)) -> Result<Totals, LogError> {
    Inspection { files: Files(env.clone()), scope, mender: None, report, totals: Totals::default() }.run().await
}

/// Reports as [`verify`] does, and acts on each finding after reporting it. It can be interrupted at any step.
pub async fn repair(env: &Env, scope: &Scope, report: &mut dyn FnMut(Finding)) -> Result<Totals, LogError> {
    let files = Files(env.clone());
    Inspection { mender: Some(Mender::new(files.clone())), files, scope, report, totals: Totals::default() }.run().await
}

struct Inspection<'a> {
    files: Files,
    scope: &'a Scope,
    /// `None` if nothing may change.
    mender: Option<Mender>,
    report: &'a mut dyn FnMut(Finding),
    totals: Totals,
}

impl Inspection<'_> {
    async fn run(mut self) -> Result<Totals, LogError> {
        let mut subjects = Vec::new();
        for root in &self.scope.dirs {
            subjects.extend(partition::in_folders(&self.files, root, self.scope).await?);
        }
        for root in &self.scope.dirs {
            self.data_folder(root, &subjects).await?;
        }
        Ok(self.totals)
    }

    async fn data_folder(&mut self, root: &Path, all: &[Subject]) -> Result<(), LogError> {
        let own = || all.iter().filter(|subject| subject.root == root);
        let mut journals = journals::live(&self.files, root).await?;
        if own().any(Subject::is_noted) {
            journals.extend(journals::kept(&self.files, root).await?);
        }
        self.tell(journals.iter().flat_map(|journal| journal.findings.clone()));
        let unborn = partition::only_in_journals(root, &journals, all, self.scope);
        let (mut lives, mut is_settled) = (Vec::new(), true);
        for subject in own().chain(&unborn) {
            is_settled &= self.partition(subject, &journals, &mut lives).await?;
        }
        lives.sort_unstable();
        // Only now do the logs hold all that these journals had for them.
        for journal in journals.iter().filter(|journal| journal.is_broken()) {
            self.tell(journal.nameless(&lives));
            if let Some(mender) = self.mender.as_ref().filter(|_| is_settled) {
                let kept = mender.retire(root, journal).await?;
                self.tell(kept);
            }
        }
        Ok(())
    }

    /// Adds the log's life to `lives`. False if the log needs a repair that has not been made.
    async fn partition(&mut self, it: &Subject, journals: &[Journal], lives: &mut Vec<u64>) -> Result<bool, LogError> {
        let mut subject = it.clone();
        self.totals.partitions += 1;
        if mend::is_unfinished(&subject) {
            self.tell([subject.damage(&subject.folder, 0, mend::INTERRUPTED)]);
            let Some(mender) = &self.mender else { return Ok(false) };
            let kept = mender.finish(&subject).await?;
            self.tell(kept);
            subject.entries = self.files.list(&subject.folder).await?;
        }
        let Some(mut verdict) = partition::examine(&self.files, &subject, journals).await? else { return Ok(true) };
        lives.push(verdict.plan.contents.life);
        self.totals.batches += verdict.plan.batch_count;
        self.totals.batch_bytes += verdict.plan.contents.segments.iter().map(|segment| segment.len).sum::<u64>();
        let has_holes = verdict.findings.iter().any(|it| matches!(it, Finding::Lost { .. } | Finding::Unbounded(_)));
        self.tell(std::mem::take(&mut verdict.findings));
        match (&self.mender, &subject.identity) {
            _ if !verdict.needs_mending => {}
            (_, None) => self.tell([Finding::Nameless { folder: subject.folder.clone() }]),
            (None, _) => return Ok(false),
            (Some(mender), Some(identity)) => {
                if has_holes {
                    HoleMark::add(&self.files, &subject.root, identity.key).await?;
                }
                let kept = mender.mend(&subject, identity, verdict.plan).await?;
                self.tell(kept);
            }
        }
        Ok(true)
    }

    fn tell(&mut self, findings: impl IntoIterator<Item = Finding>) {
        for finding in findings {
            self.totals.count(&finding);
            (self.report)(finding);
        }
    }
}
