//! Finds the logs of a data folder, and comes to a verdict on each.

use std::collections::BTreeSet;
use std::ops::Range;
use std::path::{Path, PathBuf};

use bobbin_protocol::Offset;

use super::journals::{BAD_PAYLOAD, Journal, Trail};
use super::layout::{self, Evidence};
use super::source::Source;
use super::walk::{Known, Walked, Walker};
use super::{Doubt, Finding, Scope};
use crate::codec::Fields;
use crate::config::LogSpec;
use crate::env::DirEntry;
use crate::epochs::Epochs;
use crate::error::LogError;
use crate::files::Files;
use crate::log::{Contents, Identity, Segment, folder};
use crate::transactions::Transactions;

/// A log to examine.
#[derive(Clone)]
pub(super) struct Subject {
    pub root: PathBuf,
    pub folder: PathBuf,
    /// `<topic>-<partition>`, or else its folder's.
    pub name: String,
    pub identity: Option<Identity>,
    /// Sorted by name. There are none if only a journal knows the log.
    pub entries: Vec<DirEntry>,
}

impl Subject {
    fn new(root: &Path, folder: PathBuf, identity: Option<Identity>, entries: Vec<DirEntry>) -> Subject {
        let home = identity.as_ref().map_or(folder.clone(), |identity| identity.home(root));
        let name = home.file_name().unwrap_or_default().to_string_lossy().into_owned();
        Subject { root: root.to_owned(), folder, name, identity, entries }
    }

    pub fn entry(&self, name: &str) -> Option<&DirEntry> {
        self.entries.binary_search_by(|entry| entry.name.as_str().cmp(name)).ok().map(|at| &self.entries[at])
    }

    pub fn is_noted(&self) -> bool {
        self.entry(folder::DAMAGE_NOTE).is_some()
    }

    pub fn damage(&self, file: &Path, position: u64, problem: impl ToString) -> Finding {
        Finding::damaged(Some(&self.name), file, position, problem)
    }

    fn is(&self, other: Option<&Identity>) -> bool {
        self.identity.as_ref().zip(other).is_some_and(|(own, other)| own.key == other.key)
    }
}

fn identity_of(spec: &LogSpec) -> Option<Identity> {
    Identity::new(spec.key(), spec.topic_name.clone())
}

pub(super) async fn in_folders(files: &Files, root: &Path, scope: &Scope) -> Result<Vec<Subject>, LogError> {
    let mut subjects = Vec::new();
    let folders = files.list(root).await?.into_iter().filter(|entry| entry.is_dir);
    for DirEntry { name, .. } in folders {
        let home = name.rsplit_once('-').and_then(|(topic, index)| Some((topic, index.parse::<i32>().ok()?)));
        // The copy that a move has made may be all there is, once it has a checkpoint.
        if home.is_none() && !name.ends_with(".aside") && !name.ends_with(".future") {
            continue;
        }
        let entries = files.list(&root.join(&name)).await?;
        let owner = folder::owner(&entries);
        let is_own = |spec: &&LogSpec| match owner {
            Some(key) => key == spec.key(),
            None => home == Some((&spec.topic_name, spec.id.index)),
        };
        let identity = match &scope.logs {
            Some(logs) => logs.iter().find(is_own).and_then(identity_of),
            None => owner.and_then(|key| Identity::new(key, home.map_or("unknown", |(topic, _)| topic).to_owned())),
        };
        let has_records = entries.iter().any(|entry| folder::base_of(&entry.name).is_some());
        let is_log = owner.is_some() || (home.is_some() && has_records);
        if is_log && (identity.is_some() || scope.logs.is_none()) {
            subjects.push(Subject::new(root, root.join(&name), identity, entries));
        }
    }
    Ok(subjects)
}

/// The logs that have had no checkpoint yet, or whose folder is gone.
pub(super) fn only_in_journals(root: &Path, journals: &[Journal], known: &[Subject], scope: &Scope) -> Vec<Subject> {
    let mut keys: BTreeSet<_> = known.iter().filter_map(|subject| Some(subject.identity.as_ref()?.key)).collect();
    let is_wanted = |it: &Identity| scope.logs.as_ref().is_none_or(|logs| logs.iter().any(|log| log.key() == it.key));
    let is_orphan = |it: &Identity| known.iter().any(|other| other.identity.is_none() && other.folder == it.home(root));
    let trails = journals.iter().filter(|journal| !journal.is_kept).flat_map(|journal| journal.trails.values());
    let identities = trails.filter(|trail| !trail.is_dropped).filter_map(|trail| trail.identity.clone());
    let unborn = identities.filter(|identity| keys.insert(identity.key) && is_wanted(identity) && !is_orphan(identity));
    unborn.map(|identity| Subject::new(root, identity.aside(root), Some(identity), Vec::new())).collect()
}

pub(super) struct Verdict {
    pub findings: Vec<Finding>,
    pub needs_mending: bool,
    pub plan: Plan,
}

/// The log as a repair would leave it.
pub(super) struct Plan {
    pub contents: Contents,
    /// One for each segment of `contents`.
    pub parts: Vec<Part>,
    pub batch_count: u64,
    /// Journal files with damaged entries for it, which the next start may write over.
    pub bad_journal_files: BTreeSet<PathBuf>,
}

pub(super) struct Part {
    pub source: Source,
    pub walked: Walked,
    pub is_damaged: bool,
}

/// `None` if the log was deleted.
pub(super) async fn examine(files: &Files, it: &Subject, journals: &[Journal]) -> Result<Option<Verdict>, LogError> {
    let mut findings = Vec::new();
    let file = read_checkpoint(files, it, &mut findings).await?;
    let checkpoint = Contents::decode(&file).ok();
    let checkpoint = checkpoint.as_ref().map(|(contents, last_block)| (contents, *last_block));
    let (own, none) = (find_trail(it, checkpoint.map(|(contents, _)| contents.life), journals), Trail::default());
    let trail = own.map_or(&none, |(_, _, trail)| trail);
    if trail.is_dropped {
        return Ok(None);
    }
    let suspects = || journals.iter().filter(|journal| own.is_none_or(|(own, ..)| std::ptr::eq(own, *journal)));
    let evidence = Evidence { subject: it, checkpoint, trail, has_holes: suspects().any(|it| it.has_holes) };
    let life = own.map_or_else(|| files.0.runtime.random(), |(_, life, _)| life);

    let mut plan = plan(files, &evidence, &file, life, false).await?;
    findings.extend(damage(&evidence, &plan));
    let damaged: Vec<_> = plan.parts.iter().filter(|part| part.is_damaged).map(|part| part.source.base).collect();
    if !damaged.is_empty() && checkpoint.is_some() {
        plan = self::plan(files, &evidence, &file, life, true).await?;
        plan.parts.iter_mut().for_each(|part| part.is_damaged |= damaged.contains(&part.source.base));
    }
    findings.extend(losses(&evidence, &plan));
    let has_news = checkpoint.is_none_or(|(contents, _)| contents.end != plan.contents.end);
    let needs_mending = !findings.is_empty() || (has_news && suspects().any(Journal::is_broken));
    Ok(Some(Verdict { findings, needs_mending, plan }))
}

/// The checkpoint's bytes, or none. Damage to it goes to `findings`, and so does the note that keeps a log offline.
async fn read_checkpoint(files: &Files, it: &Subject, findings: &mut Vec<Finding>) -> Result<Vec<u8>, LogError> {
    if it.is_noted() {
        let note = it.folder.join(folder::DAMAGE_NOTE);
        match folder::noted_damage(files, &note).await {
            LogError::Damaged { file, position, problem } => {
                let problem = format!("it keeps the partition offline for byte {position} of {file:?}: {problem}");
                findings.push(it.damage(&note, 0, problem));
            }
            error => return Err(error),
        }
    }
    let name = it.identity.as_ref().map_or("*.checkpoint".to_owned(), Identity::checkpoint_name);
    let path = it.folder.join(&name);
    if it.entry(&name).is_none() {
        findings.extend((!it.entries.is_empty()).then(|| it.damage(&path, 0, "the file is missing")));
        return Ok(Vec::new());
    }
    let bytes = files.read_whole(&path).await?.to_vec();
    match Contents::decode(&bytes).err() {
        Some(crate::codec::NEWER) => return Err(LogError::damaged(&path, 0, crate::codec::NEWER)),
        problem => findings.extend(problem.map(|problem| it.damage(&path, 0, problem))),
    }
    Ok(bytes)
}

/// The journal that has the latest entries for the log, the log's life, and those entries.
fn find_trail<'a>(it: &Subject, life: Option<u64>, journals: &'a [Journal]) -> Option<(&'a Journal, u64, &'a Trail)> {
    let in_journal = |journal: &'a Journal| {
        let named = || journal.trails.iter().find(|(_, trail)| !trail.is_dropped && it.is(trail.identity.as_ref()));
        let (&life, trail) = life.map_or_else(named, |life| journal.trails.get_key_value(&life))?;
        Some((journal, life, trail))
    };
    let usable = journals.iter().filter(|journal| !journal.is_kept || it.is_noted());
    usable.filter_map(in_journal).max_by_key(|(_, _, trail)| (trail.is_dropped, trail.reach()))
}

async fn plan(files: &Files, evidence: &Evidence<'_>, file: &[u8], life: u64, rescue: bool) -> Result<Plan, LogError> {
    let sources = layout::sources(files, evidence, rescue).await?;
    let mut contents = Contents::decode(file).map_or_else(|_| Contents::new(life, 0), |(contents, _)| contents);
    if evidence.checkpoint.is_none() {
        contents.start = sources[0].base;
    }
    let known = Known {
        start: contents.start,
        end: evidence.checkpoint.map(|(contents, _)| contents.end),
        largest_batch_bytes: contents.largest_batch_bytes,
        checkpoint: evidence.checkpoint.map(|(contents, _)| contents),
        extent_epochs: extent_epochs(evidence),
    };
    // This voids the journal's entries, which the new checkpoint covers.
    contents.cuts = evidence.cuts().max(evidence.trail.reach().0).saturating_add(1);
    // Transactions are taken from the batches alone, so that whatever reads those again finds the same.
    contents.transactions = Transactions::default();
    // Rolling needs a segment to start from.
    let mut earlier = std::mem::replace(&mut contents.segments, Contents::new(life, 0).segments).into_iter();
    let next_bases: Vec<_> = sources.iter().skip(1).map(|source| Some(source.base)).chain([None]).collect();
    let mut parts = Vec::new();
    for (source, next_base) in sources.into_iter().zip(next_bases) {
        contents.end = source.base;
        contents.roll(0);
        let origin = contents.active().origin.max(source.origin.unwrap_or(0));
        contents.active_mut().origin = origin;
        let mut walked = Walker::new(files, &source, next_base, &known, &mut contents).run().await?;
        let old = earlier.next().filter(|old| old.base == source.base);
        if walked.damage.is_empty() && old.as_ref().is_some_and(|old| old.gaps != contents.active().gaps) {
            walked.damage.push((0..0, "a batch in it has the wrong offset".to_owned()));
            walked.is_misplaced = true;
        }
        let is_damaged = source.is_short() || !walked.damage.is_empty();
        let new = contents.active_mut();
        match old {
            Some(old) if !is_damaged && (old.origin, old.len) == (origin, new.len) => {
                *new = Segment { open_from: new.open_from, aborts: new.aborts.take(), ..old };
            }
            Some(old) => inherit(new, &old),
            None => new.is_cleaned = new.gaps != 0 && next_base.is_some(),
        }
        parts.push(Part { source, walked, is_damaged });
    }
    contents.segments.remove(0);
    let batch_count = parts.iter().map(|part| part.walked.batch_count).sum();
    let bad_journal_files = evidence.bad_pieces().map(|piece| piece.file.to_path_buf()).collect();
    Ok(Plan { contents, parts, batch_count, bad_journal_files })
}

/// Takes over what a segment's batches do not show.
fn inherit(new: &mut Segment, old: &Segment) {
    (new.edition, new.is_cleaned, new.latest_horizon) = (old.edition, old.is_cleaned, old.latest_horizon);
    if old.is_cleaned {
        new.appended_ms = old.appended_ms;
    }
}

fn extent_epochs(evidence: &Evidence) -> Option<Epochs> {
    let (_, payload) = evidence.extent().filter(|(piece, _)| piece.is_intact && evidence.checkpoint.is_some())?;
    let mut fields = Fields(payload);
    fields.u64()?;
    Epochs::decode(fields.sized()?)
}

fn damage(evidence: &Evidence, plan: &Plan) -> Vec<Finding> {
    let it = evidence.subject;
    let bad_pieces = evidence.bad_pieces();
    let mut findings: Vec<_> =
        bad_pieces.map(|piece| it.damage(&piece.file, piece.payload.start, BAD_PAYLOAD)).collect();
    for Part { source, walked, .. } in &plan.parts {
        let file_len = source.file_len.unwrap_or(0);
        if source.is_short() {
            let problem = format!("the file is missing or ends early, and should have {} bytes", source.synced_len);
            findings.push(it.damage(&source.path, file_len, problem));
        }
        for (range, problem) in &walked.damage {
            let is_told = source.is_suspect(range.clone()) || (source.is_short() && range.end > file_len);
            let (file, position) = source.locate(range.start);
            findings.extend((!is_told).then(|| it.damage(file, position, problem)));
        }
    }
    findings
}

fn losses(evidence: &Evidence, Plan { contents, parts, .. }: &Plan) -> Vec<Finding> {
    let (it, mut ranges) = (evidence.subject, Vec::<Range<Offset>>::new());
    for lost in parts.iter().flat_map(|part| &part.walked.lost) {
        match ranges.last_mut() {
            Some(last) if last.end == lost.start => last.end = lost.end,
            _ => ranges.push(lost.clone()),
        }
    }
    let partition = || it.name.clone();
    let mut findings: Vec<_> =
        ranges.into_iter().map(|offsets| Finding::Lost { partition: partition(), offsets }).collect();
    for misplaced in parts.iter().filter(|part| part.walked.is_misplaced) {
        findings.push(Finding::Unbounded(Doubt::Place { partition: partition(), file: misplaced.source.path.clone() }));
    }
    let doubtful: BTreeSet<_> = parts.iter().flat_map(|part| &part.walked.doubtful_producers).copied().collect();
    if !doubtful.is_empty() {
        let producer_ids = doubtful.into_iter().collect();
        findings.push(Finding::Unbounded(Doubt::Markers { partition: partition(), producer_ids }));
    }
    if parts.iter().any(|part| part.walked.is_end_unknown) {
        findings.push(Finding::Unbounded(Doubt::End { partition: partition(), from: contents.end }));
    }
    if evidence.checkpoint.is_none() && !it.entries.is_empty() {
        let offsets = contents.start..contents.end;
        findings.push(Finding::Unbounded(Doubt::Checkpoint { partition: partition(), offsets }));
    }
    findings
}
