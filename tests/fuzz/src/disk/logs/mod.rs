//! The three targets of the storage engine. They differ in the files that they edit most.

mod corners;
mod history;
mod node;
mod reading;
mod sequel;

use std::path::Path;

use bobbin_protocol::Offset;
use bobbin_storage::inspect::Finding;
use bobbin_storage::{LogError, Preface, StoreError};

use self::history::{HISTORY, Moment, PREFACE};
use self::node::{LOGS, Node, ROOT};
use self::reading::{Batch, Served};
use super::checksums;
use super::edit::{self, Mode, Plan};
use super::folder::{Folder, has_ending};
use crate::Target;

const JOURNAL_FILES: &[&str] = &[".journal", ".control"];
const SEGMENT_FILES: &[&str] = &[".log", ".seek", ".aborts"];
const CHECKPOINT_FILES: &[&str] = &[".checkpoint", "damaged", ".kept", PREFACE];

/// Two of a plan's sequels.
const START: u8 = 0;
const REPAIR: u8 = 3;

pub const JOURNAL: Target = target("journal", |input| run(input, 1, JOURNAL_FILES), corners::journal);
pub const SEGMENT: Target = target("segment", |input| run(input, 2, SEGMENT_FILES), corners::segment);
pub const CHECKPOINT: Target = target("checkpoint", |input| run(input, 3, CHECKPOINT_FILES), corners::checkpoint);

const fn target(name: &'static str, run: fn(&[u8]), seeds: fn() -> Vec<Vec<u8>>) -> Target {
    Target { name, run, seeds, max_input_bytes: edit::INPUT_MAX_BYTES, base_memory_bytes: 32 << 20, mutations: 30 }
}

/// Starts from one of the first `moment_count` moments of the history.
fn run(input: &[u8], moment_count: usize, endings: &[&str]) {
    let plan = Plan::new(input);
    let moment = &HISTORY[plan.folder % moment_count];
    let folder = plan.apply(&moment.folder, endings);
    let node = Node::new(plan.seed, &folder);
    let is_repaired = plan.sequel % 4 == REPAIR;
    if plan.mode == Mode::Forgery {
        if is_repaired {
            _ = node.repair();
        }
        let preface = Preface { start: moment.preface_start, bytes: folder.get(PREFACE).cloned().unwrap_or_default() };
        node.start().into_iter().for_each(|store| sequel::run(&node, &store, plan.sequel / 4, &preface));
    } else if is_repaired {
        check_repair(&node, moment, &folder);
    } else {
        check_start(&node, moment, &folder);
    }
}

/// Each log serves what it did before, or is reported as damaged.
fn check_start(node: &Node, moment: &Moment, folder: &Folder) {
    let is_whole = moment.folder.0.keys().eq(folder.0.keys()) && !folder.0.values().any(|file| file.is_edited());
    let check_error = |error: &LogError, expected: Option<&Served>| {
        assert!(matches!(error, LogError::Damaged { .. }), "{error}");
        assert!(!is_whole || expected.is_none(), "{error}");
    };
    let store = match node.start() {
        Ok(store) => store,
        Err(StoreError::Dir { cause, .. }) => return check_error(&cause, moment.served[0].as_ref()),
        Err(error) => panic!("{error}"),
    };
    for (index, expected) in (0..LOGS).zip(&moment.served) {
        match (node.serve(&store, index), expected) {
            (Err(error), _) => check_error(&error, expected.as_ref()),
            (Ok(_), None) => {}
            (Ok(found), Some(expected)) if may_lack_its_end(moment, folder, index) => found.assert_within(expected),
            (Ok(found), Some(expected)) => assert_eq!(found, *expected, "log {index}"),
        }
    }
}

/// After a repair each log serves what it did before, but for what was announced as lost.
fn check_repair(node: &Node, moment: &Moment, folder: &Folder) {
    let findings = node.repair().unwrap();
    assert_eq!(node.verify().unwrap(), [], "after {findings:?}");
    let is_exact = !findings.iter().any(|finding| matches!(finding, Finding::Unbounded(_)));
    let store = node.start().unwrap();
    for (index, expected) in (0..LOGS).zip(&moment.served) {
        let found = node.serve(&store, index).unwrap_or_else(|error| panic!("{error}, after {findings:?}"));
        let Some(expected) = expected.as_ref().filter(|_| is_exact && !may_lack_its_end(moment, folder, index)) else {
            continue;
        };
        // Where damage has struck a leader epoch that nothing else states, a repair takes the one before.
        let records = |batch: &Batch| (batch.last_offset, batch.crc);
        let left = expected.batches.iter().filter(|batch| !is_lost(&findings, index, batch.last_offset));
        assert!(found.batches.iter().map(records).eq(left.map(records)), "{found:?} after {findings:?}");
        assert_eq!(found.end, expected.end, "after {findings:?}");
    }
}

fn is_lost(findings: &[Finding], index: i32, offset: Offset) -> bool {
    findings.iter().any(|finding| match finding {
        Finding::Lost { partition, offsets } => *partition == format!("topic-{index}") && offsets.contains(&offset),
        _ => false,
    })
}

/// The two losses that docs/storage.md says go unreported: of the journal's last write, which alone shows that those
/// before it are no torn tail, and of a partition's whole folder.
fn may_lack_its_end(moment: &Moment, folder: &Folder, index: i32) -> bool {
    let journals = moment.folder.0.iter().filter(|(path, _)| has_ending(path, &[".journal"]));
    let writes = journals.flat_map(|(path, file)| {
        checksums::journal_writes(&file.bytes)
            .into_iter()
            .map(move |start| (path, start, &file.bytes[start..start + 48]))
    });
    let is_torn =
        writes.max_by_key(|(.., header)| u64::from_le_bytes(*header[24..].first_chunk().unwrap())).is_some_and(
            |(path, start, header)| folder.get(path).and_then(|bytes| bytes.get(start..start + 48)) != Some(header),
        );
    let home = Path::new(ROOT).join(format!("topic-{index}"));
    let has_log = |folder: &Folder| folder.0.keys().any(|path| path.starts_with(&home));
    (moment.is_crashed && is_torn) || (has_log(&moment.folder) && !has_log(folder))
}
