//! `bobbin.folders`, in the metadata folder: the data folders that may hold this node's partitions.
//!
//! Without it, a disk that is not mounted would pass for a new one, and its partitions would start again empty. An
//! operator gives a folder up by deleting its line:
//!
//! ```text
//! WpnNdEm8L7aZnn1aEplIqg "/disks/a"
//! ```

use std::fs;
use std::io::ErrorKind;
use std::path::{Path, PathBuf};

use bobbin_protocol::Uuid;

use super::{ClaimError, meta};

const FILE_NAME: &str = "bobbin.folders";
const HEADING: &str = "# This node's data folders. To give one up for good, stop the node and delete its line.\n";

#[derive(Clone, Debug, PartialEq, Eq)]
pub(super) struct Member {
    pub id: Uuid,
    /// Where it was last seen, quoted so that any path fits on one line.
    place: String,
}

impl Member {
    pub fn new(id: Uuid, path: &Path) -> Member {
        Member { id, place: format!("{path:?}") }
    }

    pub fn was_at(&self, path: &Path) -> bool {
        self.place == format!("{path:?}")
    }

    pub fn last_path(&self) -> PathBuf {
        self.place.trim_matches('"').into()
    }
}

pub(super) struct Roster {
    folder: PathBuf,
    pub members: Vec<Member>,
}

impl Roster {
    pub fn read(folder: &Path) -> Result<Roster, ClaimError> {
        let text = match fs::read_to_string(folder.join(FILE_NAME)) {
            Err(error) if error.kind() == ErrorKind::NotFound => String::new(),
            read => read.map_err(ClaimError::io("read", folder))?,
        };
        let member = |line: &str| {
            let (id, place) = line.split_once(' ')?;
            Some(Member { id: id.parse().ok()?, place: place.to_owned() })
        };
        let damaged = |line: &str| ClaimError::Damaged {
            file: folder.join(FILE_NAME),
            problem: format!("the line {line:?} is not a folder's id and path"),
        };
        let lines = text.lines().map(str::trim).filter(|line| !line.is_empty() && !line.starts_with('#'));
        let members = lines.map(|line| member(line).ok_or_else(|| damaged(line))).collect::<Result<_, _>>()?;
        Ok(Roster { folder: folder.to_owned(), members })
    }

    /// Writes nothing if nothing has changed, so that a node starts on a full disk.
    pub fn update(&self, mut members: Vec<Member>) -> Result<(), ClaimError> {
        members.sort_by(|a, b| a.place.cmp(&b.place));
        if members == self.members {
            return Ok(());
        }
        let lines: String = members.iter().map(|Member { id, place }| format!("{id} {place}\n")).collect();
        meta::replace(&self.folder, FILE_NAME, &[HEADING, &lines].concat())
            .map_err(ClaimError::io("write in", &self.folder))
    }

    /// Why `member` is offline, and what to do about it.
    pub fn absence(&self, member: &Member) -> String {
        format!(
            "the folder with id {} is missing. Mount its disk and list it in log.dirs. To give it up for good, and \
             start its partitions again empty, delete its line from {:?}",
            member.id,
            self.folder.join(FILE_NAME)
        )
    }
}
