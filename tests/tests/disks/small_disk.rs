//! A small ext4 file system that only the test's thread and its children can see.

use std::fs::{self, File};
use std::io::{ErrorKind, Write};
use std::os::unix::fs::OpenOptionsExt;
use std::path::PathBuf;
use std::process::Command;

use nix::fcntl::OFlag;
use nix::sched::{CloneFlags, unshare};
use tempfile::TempDir;

const SIZE_BYTES: u64 = 64 << 20;

/// However the test ends, the kernel unmounts it and frees its loop device when the last process in its namespace ends.
pub struct SmallDisk {
    mount_point: TempDir,
}

impl SmallDisk {
    pub fn mount() -> SmallDisk {
        unshare(CloneFlags::CLONE_NEWNS).expect("this test needs root, to make a mount namespace");
        run(Command::new("mount").args(["--make-rprivate", "/"]));
        let scratch = env!("CARGO_TARGET_TMPDIR");
        let image = tempfile::NamedTempFile::new_in(scratch).unwrap();
        image.as_file().set_len(SIZE_BYTES).unwrap();
        // No blocks are kept for root, or the broker would never run out.
        run(Command::new("mkfs.ext4").args(["-q", "-m", "0", "-b", "4096"]).arg(image.path()));
        let mount_point = TempDir::new_in(scratch).unwrap();
        run(Command::new("mount").args(["-o", "loop"]).arg(image.path()).arg(mount_point.path()));
        SmallDisk { mount_point }
    }

    pub fn data_dir(&self) -> String {
        self.mount_point.path().join("data").display().to_string()
    }

    fn other_file(&self) -> PathBuf {
        self.mount_point.path().join("other")
    }

    /// As another process would.
    pub fn take_all_space(&self) {
        let mut options = File::options();
        let mut file = options.create(true).append(true).custom_flags(OFlag::O_DSYNC.bits()).open(self.other_file());
        for piece_bytes in [4 << 20, 64 << 10, 4 << 10] {
            let (file, piece) = (file.as_mut().unwrap(), vec![1; piece_bytes]);
            let error = std::iter::repeat_with(|| file.write_all(&piece)).find_map(Result::err).unwrap();
            assert_eq!(error.kind(), ErrorKind::StorageFull);
        }
    }

    pub fn give_space_back(&self) {
        fs::remove_file(self.other_file()).unwrap();
    }

    pub fn make_read_only(&self) {
        run(Command::new("mount").args(["-o", "remount,ro"]).arg(self.mount_point.path()));
    }
}

impl Drop for SmallDisk {
    fn drop(&mut self) {
        let _ = Command::new("umount").arg("--lazy").arg(self.mount_point.path()).status();
    }
}

fn run(command: &mut Command) {
    let output = command.output().unwrap_or_else(|error| panic!("this test needs {command:?}: {error}"));
    assert!(output.status.success(), "this test needs {command:?}: {}", String::from_utf8_lossy(&output.stderr));
}
