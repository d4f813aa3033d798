//! What an inspection has to say. A partition goes by the name of its folder.

use std::ops::Range;
use std::path::{Path, PathBuf};

use bobbin_protocol::Offset;

#[derive(Clone, Debug, PartialEq, Eq)]
pub enum Finding {
    /// Without a partition, it concerns a whole data folder.
    Damaged { partition: Option<String>, file: PathBuf, position: u64, problem: String },
    /// A repair gives up the records at these offsets, and never uses the offsets again.
    Lost { partition: String, offsets: Range<Offset> },
    /// More may be lost than can be named.
    Unbounded(Doubt),
    /// A folder that cannot be repaired, since neither a checkpoint nor the metadata says whose it is.
    Nameless { folder: PathBuf },
    /// A repair has moved a file to where no broker touches it.
    Kept { from: PathBuf, to: PathBuf },
}

#[derive(Clone, Debug, PartialEq, Eq)]
pub enum Doubt {
    /// The log had records from `from` on, and nothing says how many. It goes on at that offset.
    End { partition: String, from: Offset },
    /// The log's bounds come from its files, which make them `offsets`. The start may be too low, and so may the end.
    Checkpoint { partition: String, offsets: Range<Offset> },
    /// One batch of this compacted segment is at another offset than it had. It stays there, in its right order.
    Place { partition: String, file: PathBuf },
    /// These producers had transactions open where offsets were given up. One whose marker was among them now ends with
    /// its producer's next marker, or stays open.
    Markers { partition: String, producer_ids: Vec<i64> },
    /// Any log that this shard wrote in this data folder may lack its newest records.
    Journal { dir: PathBuf, shard: u16 },
    /// This many bytes of records belong to a log that has no folder, and whose name is lost.
    Owner { dir: PathBuf, bytes: u64 },
}

impl Finding {
    pub(super) fn damaged(partition: Option<&str>, file: &Path, position: u64, problem: impl ToString) -> Finding {
        let partition = partition.map(str::to_owned);
        Finding::Damaged { partition, file: file.to_owned(), position, problem: problem.to_string() }
    }
}

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub struct Totals {
    pub partitions: u64,
    /// Those that are sound.
    pub batches: u64,
    pub batch_bytes: u64,
    pub damaged_places: u64,
    pub lost_offsets: u64,
    pub doubts: u64,
    pub nameless_folders: u64,
}

impl Totals {
    pub(super) fn count(&mut self, finding: &Finding) {
        match finding {
            Finding::Damaged { .. } => self.damaged_places += 1,
            Finding::Lost { offsets, .. } => self.lost_offsets += offsets.end.0.abs_diff(offsets.start.0),
            Finding::Unbounded(_) => self.doubts += 1,
            Finding::Nameless { .. } => self.nameless_folders += 1,
            Finding::Kept { .. } => {}
        }
    }
}
