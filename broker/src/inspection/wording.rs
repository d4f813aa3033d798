//! The lines that `bobbin log` prints. Each starts with what kind of line it is, for those who search them.

use std::ops::Range;
use std::path::Path;

use bobbin_protocol::Offset;
use bobbin_storage::inspect::{Doubt, Finding, Totals};

use super::Inspection;

pub(super) fn damage(owner: &str, file: &Path, position: u64, problem: &str) -> String {
    format!("damaged: {owner}: {file:?} at byte {position}: {problem}")
}

pub(super) fn finding(inspection: Inspection, finding: &Finding) -> Option<String> {
    Some(match finding {
        Finding::Damaged { partition, file, position, problem } => {
            let owner = partition.as_ref().map_or("a journal".to_owned(), |name| format!("partition {name:?}"));
            damage(&owner, file, *position, problem)
        }
        Finding::Nameless { folder } => format!(
            "cannot repair: only the metadata log says whose {folder:?} is. Run this with the folder that holds that log"
        ),
        _ if inspection == Inspection::Verify => return None,
        Finding::Lost { partition, offsets } => {
            let verb = if inspection == Inspection::Repair { "giving up" } else { "would give up" };
            format!("{verb}: partition {partition:?}: {}", range(offsets))
        }
        Finding::Unbounded(it) => format!("not exactly known: {}", doubt(it)),
        Finding::Kept { from, to } => format!("kept: {from:?} as {to:?}"),
    })
}

fn range(offsets: &Range<Offset>) -> String {
    match offsets.end.0 - offsets.start.0 {
        0 => "no offsets".to_owned(),
        1 => format!("offset {}", offsets.start),
        _ => format!("offsets {} to {}", offsets.start, offsets.end + -1),
    }
}

fn doubt(doubt: &Doubt) -> String {
    match doubt {
        Doubt::End { partition, from } => format!(
            "partition {partition:?} loses all offsets from {from} on. Nothing says how many there were, so new records \
             will get them again"
        ),
        Doubt::Checkpoint { partition, offsets } => format!(
            "partition {partition:?} is rebuilt from its files, which hold {}. Deleted records among them come back, \
             and if the first or last segment is missing too, nothing shows it",
            range(offsets)
        ),
        Doubt::Place { partition, file } => format!(
            "partition {partition:?} keeps all records of {file:?} in their order, but one batch has other offsets than \
             it had, and nothing says which"
        ),
        Doubt::Markers { partition, producer_ids } => format!(
            "partition {partition:?} may have lost the markers of transactions of the producers {producer_ids:?}. Such a \
             transaction ends as its producer's next one does, or stays open until `kafka-transactions` aborts it"
        ),
        Doubt::Journal { dir, shard } => format!(
            "writes of journal {shard} in {dir:?} may be missing. Any partition there may lose its newest records, and \
             new records would get their offsets again"
        ),
        Doubt::Owner { dir, bytes } => format!(
            "{bytes} bytes of records in a journal of {dir:?} are lost with the name of their partition, which was new \
             or has been deleted"
        ),
    }
}

pub(super) fn summary(inspection: Inspection, totals: &Totals, is_repairable: bool) -> [String; 2] {
    let Totals { partitions, batches, batch_bytes, damaged_places, lost_offsets, doubts, .. } = *totals;
    let more = if doubts > 0 { ", and what is not exactly known" } else { "" };
    let verdict = match inspection {
        _ if damaged_places == 0 && is_repairable => "clean: no damage found".to_owned(),
        _ if damaged_places == 0 => "not clean: there is damage that no repair can mend".to_owned(),
        Inspection::Verify => "not clean: `bobbin log repair` says what a repair would give up".to_owned(),
        Inspection::Plan => {
            format!("not changed: run this again with --apply to repair. Offsets to give up: {lost_offsets}{more}")
        }
        Inspection::Repair if is_repairable => format!("repaired: offsets given up: {lost_offsets}{more}"),
        Inspection::Repair => format!("partly repaired: offsets given up: {lost_offsets}{more}"),
    };
    [format!("checked: {partitions} partitions, {batches} batches, {batch_bytes} bytes"), verdict]
}
