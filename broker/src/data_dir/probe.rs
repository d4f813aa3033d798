//! Finds out whether a folder's file system does direct I/O, by trying.

use std::fs::{self, OpenOptions};
use std::io::{self, ErrorKind, Write};
use std::os::unix::fs::OpenOptionsExt;
use std::path::Path;

use nix::sys::statfs::{TMPFS_MAGIC, statfs};

/// The alignment that storage uses.
#[repr(align(4096))]
struct Block([u8; 4096]);

/// Says so in the log if it does not. Fails if the folder cannot be written at all.
pub(super) fn direct_io(folder: &Path) -> io::Result<bool> {
    let file = folder.join(".bobbin-probe");
    let opened = OpenOptions::new().write(true).create(true).truncate(true).custom_flags(libc::O_DIRECT).open(&file);
    let written = opened.and_then(|mut file| file.write_all(&Block([0; 4096]).0));
    // A refused open may or may not have made the file.
    let _ = fs::remove_file(&file);
    let is_refused = match written.map_err(|error| (error.kind(), error)) {
        // A node must start on a full disk, so that topics can be deleted.
        Ok(()) | Err((ErrorKind::StorageFull | ErrorKind::QuotaExceeded, _)) => false,
        Err((ErrorKind::InvalidInput | ErrorKind::Unsupported, _)) => true,
        Err((_, error)) => return Err(error),
    };
    // Since Linux 6.6, tmpfs accepts the flag and ignores it.
    let is_in_memory = statfs(folder)?.filesystem_type() == TMPFS_MAGIC;
    if is_in_memory {
        tracing::warn!("data folder {folder:?} is on tmpfs: using buffered I/O, and nothing in it survives a reboot");
    } else if is_refused {
        tracing::warn!("the file system of data folder {folder:?} refuses O_DIRECT: using buffered I/O");
    }
    Ok(!is_in_memory && !is_refused)
}
