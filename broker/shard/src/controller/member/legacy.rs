//! What a broker's earlier runs left for this one: whose metadata its partitions belong to, and whether they are whole.
//!
//! A broker is *lossy* if it may lack records that it acknowledged. The notes that show this stay as they are until a
//! registration that says so is committed, so no second crash can hide the loss.

use std::path::Path;

use bobbin_protocol::Uuid;
use bobbin_settings::Durability;
use bobbin_storage::env::Env;

use super::note::{Content, Note, NoteError};
use super::repaired::RepairMarks;
use crate::Shard;
use crate::lifecycle::{Presence, StartError};

/// With `log.durability=page-cache`, names the machine's boot for as long as acknowledged writes may be in that boot's
/// page cache only.
///
/// | at start, it         | so the last run                           | and the node is |
/// |----------------------|-------------------------------------------|-----------------|
/// | is not there         | synced every write, or stopped cleanly    | whole           |
/// | names this boot      | was killed, and the kernel kept its data  | whole           |
/// | holds anything else  | may have gone down with its machine       | lossy           |
const UNSYNCED: Note = Note("unsynced");

/// The data folders that the node last registered with. If one has been given up, its replicas start again empty.
const FOLDERS: Note = Note("registered.folders");

/// The origin of the metadata. Under any other, this broker's partitions would be deleted as strays.
pub(super) const ORIGIN: Note = Note("cluster.origin");

/// Follows the origin if the node knew of no other when it last started.
const ALONE: &str = " alone";

pub(super) struct Legacy {
    unsynced: Content,
    folders: Content,
    repairs: RepairMarks,
}

impl Legacy {
    pub async fn read(first: &Shard) -> Result<Legacy, StartError> {
        let repairs = RepairMarks::find(first).await?;
        Ok(Legacy { unsynced: UNSYNCED.read(first).await?, folders: FOLDERS.read(first).await?, repairs })
    }

    /// Why the node is lossy, if it is.
    pub fn loss(&self, Presence { boot_id, data_folders, .. }: &Presence) -> Option<&'static str> {
        let is_kept = |id: &str| id.parse().is_ok_and(|id: Uuid| data_folders.contains(&id));
        if !self.unsynced.is_absent_or(|boot| !boot.is_empty() && boot == boot_id) {
            Some("its machine went down while it ran with log.durability=page-cache")
        } else if !self.folders.is_absent_or(|ids| ids.split_whitespace().all(is_kept)) {
            Some("one of its data folders has been given up")
        } else if !self.repairs.is_empty() {
            Some("it has been repaired")
        } else {
            None
        }
    }

    /// Leaves this run's notes. By now recovery has synced what the last run left, and the controller knows of any loss.
    pub async fn renew(self, first: &Shard, presence: &Presence) -> Result<(), NoteError> {
        let member = &first.controller.member;
        if let Some(origin) = member.origin.get() {
            let is_alone = first.settings.current().is_alone() && member.latest.borrow().nodes().len() == 1;
            let text = format!("{origin}{}", if is_alone { ALONE } else { "" });
            ORIGIN.update(first, &ORIGIN.read(first).await?, &text).await?;
        }
        let folders = presence.data_folders.iter().map(Uuid::to_string).collect::<Vec<_>>().join(" ");
        FOLDERS.update(first, &self.folders, &folders).await?;
        self.repairs.remove(&first.env).await;
        match (first.settings.durability(), self.unsynced) {
            (Durability::Fsync, Content::Absent) => {}
            (Durability::Fsync, _) => UNSYNCED.remove(first).await?,
            // Even if it names this boot: the last run may have been killed before it synced the note.
            (Durability::PageCache, _) => {
                UNSYNCED.write(first, &presence.boot_id).await?;
                member.is_marked.set(true);
            }
        }
        Ok(())
    }
}

/// A node alone is bound to none: it has the metadata itself, and does not start if that is missing.
pub(super) async fn stored_origin(first: &Shard) -> Result<Option<u64>, NoteError> {
    if first.settings.current().is_alone() {
        return Ok(None);
    }
    let Content::Text(text) = ORIGIN.read(first).await? else { return Ok(None) };
    Ok(text.trim_end_matches(ALONE).parse().ok())
}

/// Whether the stopped node whose metadata folder is `dir` last started as one of several.
pub async fn was_in_a_cluster(env: &Env, dir: &Path) -> bool {
    matches!(ORIGIN.read_in(env, dir).await, Ok(Content::Text(text)) if !text.ends_with(ALONE))
}

/// Notes that every write of this run is durable.
pub(crate) async fn note_synced(first: &Shard) {
    if first.controller.member.is_marked.take()
        && let Err(error) = UNSYNCED.remove(first).await
    {
        tracing::warn!("after a reboot this node will count as having lost writes: {error}");
    }
}

#[test]
fn giving_a_folder_up_is_a_loss_and_adding_one_is_not() {
    let [a, b, c] = [1, 2, 3].map(|byte| Uuid([byte; 16]));
    let legacy = Legacy {
        unsynced: Content::Absent,
        folders: Content::Text(format!("{a} {b}")),
        repairs: RepairMarks::default(),
    };
    let is_lossy =
        |data_folders| legacy.loss(&Presence { endpoints: Vec::new(), boot_id: String::new(), data_folders }).is_some();
    assert!(!is_lossy(vec![b, a]) && !is_lossy(vec![a, b, c]));
    assert!(is_lossy(vec![a]) && is_lossy(vec![a, c]));
}
