//! The folder that holds every broker's data, and goes when the benchmark does.

use std::os::unix::process::CommandExt;
use std::path::{Path, PathBuf};
use std::process::{Child, Command, Stdio};
use std::{fs, thread};

use anyhow::{Context, Result};

/// Its input closes when the benchmark ends, even by `kill -9`. A dying broker may still add a file, hence the retry.
const JANITOR: &str = r#"trap '' HUP INT TERM; read -r _; rm -rf -- "$1" || { sleep 1; rm -rf -- "$1"; }"#;

/// Each removal waits for the disk, and one thread would take many minutes over 100,000 partitions.
const REMOVERS: usize = 32;

pub struct Scratch {
    path: PathBuf,
    janitor: Child,
}

impl Scratch {
    /// Makes a new folder inside `parent`.
    pub fn create(parent: &Path) -> Result<Self> {
        let made = fs::create_dir_all(parent)
            .and_then(|()| tempfile::Builder::new().prefix("bobbin-bench-").tempdir_in(parent.canonicalize()?));
        let folder = made.with_context(|| format!("cannot make a folder in {}", parent.display()))?;
        let mut janitor = Command::new("sh");
        janitor.args(["-c", JANITOR, "sh"]).arg(folder.path()).process_group(0);
        janitor.stdin(Stdio::piped()).stdout(Stdio::null()).stderr(Stdio::null());
        Ok(Self { janitor: janitor.spawn().context("cannot run sh")?, path: folder.keep() })
    }

    pub fn path(&self) -> &Path {
        &self.path
    }
}

impl Drop for Scratch {
    fn drop(&mut self) {
        // This closes the janitor's input first.
        self.janitor.wait().ok();
    }
}

/// As many as it can. The rest go with the [`Scratch`].
pub fn remove_subfolders(folder: &Path) {
    let paths: Vec<_> = fs::read_dir(folder).into_iter().flatten().flatten().map(|entry| entry.path()).collect();
    thread::scope(|scope| {
        for share in paths.chunks(paths.len().div_ceil(REMOVERS).max(1)) {
            scope.spawn(move || share.iter().for_each(|path| drop(fs::remove_dir_all(path))));
        }
    });
}
