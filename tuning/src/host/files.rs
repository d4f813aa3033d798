//! Files below one folder. In a tree, the kernel itself keeps every path inside.

use std::fs::File;
use std::io::{self, Read, Write};
use std::os::fd::OwnedFd;
use std::os::unix::fs::MetadataExt;
use std::path::Path;

use nix::dir::Dir;
use nix::errno::Errno;
use nix::fcntl::{OFlag, OpenHow, ResolveFlag, openat, openat2, renameat};
use nix::sys::stat::{Mode, mkdirat};
use nix::sys::statfs::{PROC_SUPER_MAGIC, SYSFS_MAGIC, fstatfs};
use nix::unistd::{UnlinkatFlags, unlinkat};

/// The largest file read is the saved values: under 2 MiB with 1,024 CPUs.
const MAX_FILE_BYTES: u64 = 16 << 20;
/// A confined lookup through `..` gives up if anything on the machine is renamed meanwhile.
const LOOKUP_TRIES: usize = 1000;

/// Links resolve as if the folder were `/`, and no mount is entered, so a real `/proc` or `/sys` is out of reach.
const CONFINED: ResolveFlag =
    ResolveFlag::RESOLVE_IN_ROOT.union(ResolveFlag::RESOLVE_NO_MAGICLINKS).union(ResolveFlag::RESOLVE_NO_XDEV);

pub struct Files {
    root: File,
    is_confined: bool,
}

impl Files {
    pub(super) fn unconfined(root: File) -> Files {
        Files { root, is_confined: false }
    }

    pub(super) fn confined(path: &Path) -> io::Result<Files> {
        let root = File::from(nix::fcntl::open(path, OFlag::O_DIRECTORY | OFlag::O_CLOEXEC, Mode::empty())?);
        let (this, machine) = (root.metadata()?, Path::new("/").metadata()?);
        let is_machine = (this.dev(), this.ino()) == (machine.dev(), machine.ino());
        if is_machine || [PROC_SUPER_MAGIC, SYSFS_MAGIC].contains(&fstatfs(&root)?.filesystem_type()) {
            return Err(io::Error::other("it is this machine's own, and a tree must be a copy"));
        }
        Ok(Files { root, is_confined: true })
    }

    /// Without the white space around it.
    pub(crate) fn read(&self, path: &str) -> io::Result<String> {
        self.expect_plain(path)?;
        let mut bytes = Vec::new();
        self.open(path, OFlag::O_RDONLY)?.take(MAX_FILE_BYTES).read_to_end(&mut bytes)?;
        Ok(String::from_utf8_lossy(&bytes).trim().to_owned())
    }

    /// As one line in one call, which is how the kernel takes a value.
    pub(super) fn write(&self, path: &str, value: &str) -> io::Result<()> {
        self.expect_plain(path)?;
        // Sysfs holds even root to a file's mode, and a tree does the same.
        if self.is_read_only(path) {
            return Err(Errno::EACCES.into());
        }
        self.open(path, OFlag::O_WRONLY | OFlag::O_TRUNC)?.write_all(format!("{value}\n").as_bytes())
    }

    pub(crate) fn exists(&self, path: &str) -> bool {
        self.open(path, OFlag::O_PATH).is_ok()
    }

    pub(crate) fn is_folder(&self, path: &str) -> bool {
        self.open(path, OFlag::O_PATH | OFlag::O_DIRECTORY).is_ok()
    }

    pub(crate) fn is_read_only(&self, path: &str) -> bool {
        self.open(path, OFlag::O_PATH).and_then(|file| file.metadata()).is_ok_and(|it| it.permissions().readonly())
    }

    /// Sorted. A folder that cannot be read has none.
    pub(crate) fn names(&self, folder: &str) -> Vec<String> {
        let opened = self.open(folder, OFlag::O_DIRECTORY).and_then(|file| Ok(Dir::from_fd(file.into())?));
        let Ok(mut folder) = opened else { return Vec::new() };
        let names = folder.iter().map_while(Result::ok).filter_map(|it| Some(it.file_name().to_str().ok()?.to_owned()));
        let mut names: Vec<_> = names.filter(|name| name != "." && name != "..").collect();
        names.sort();
        names
    }

    /// The N of each entry that is named `<prefix>N`, in order.
    pub(crate) fn numbered(&self, folder: &str, prefix: &str) -> Vec<usize> {
        let names = self.names(folder);
        let mut numbers: Vec<_> = names.iter().filter_map(|name| name.strip_prefix(prefix)?.parse().ok()).collect();
        numbers.sort_unstable();
        numbers
    }

    /// Opens a folder, after making it and its parents if need be.
    pub(crate) fn make_folder(&self, path: &str) -> io::Result<File> {
        let (mut parent, mut walked) = (self.root.try_clone()?, String::new());
        for name in path.split('/') {
            match mkdirat(&parent, name, Mode::from_bits_truncate(0o755)) {
                Ok(()) | Err(Errno::EEXIST) => walked += &format!("{name}/"),
                Err(error) => return Err(error.into()),
            }
            parent = self.open(&walked, OFlag::O_DIRECTORY)?;
        }
        Ok(parent)
    }

    /// Replaces a file at one stroke, or with no text removes it.
    pub(crate) fn replace(&self, folder: &str, name: &str, text: Option<&str>) -> io::Result<()> {
        let folder = self.open(folder, OFlag::O_DIRECTORY)?;
        let remove = |name: &str| match unlinkat(&folder, name, UnlinkatFlags::NoRemoveDir) {
            Err(Errno::ENOENT) => Ok(()),
            outcome => outcome,
        };
        let Some(text) = text else { return Ok(remove(name)?) };
        let draft = format!("{name}.new");
        remove(&draft)?;
        // O_EXCL follows no link.
        let flags = OFlag::O_WRONLY | OFlag::O_CREAT | OFlag::O_EXCL | OFlag::O_CLOEXEC;
        let mut file = File::from(openat(&folder, draft.as_str(), flags, Mode::from_bits_truncate(0o644))?);
        file.write_all(text.as_bytes())?;
        Ok(renameat(&folder, draft.as_str(), &folder, name)?)
    }

    /// A device node or a hard link would lead out of a tree, and a pipe would never end.
    fn expect_plain(&self, path: &str) -> io::Result<()> {
        if self.is_confined {
            let file = self.open(path, OFlag::O_PATH)?.metadata()?;
            if !file.is_file() || file.nlink() > 1 {
                return Err(io::Error::other("not a plain file of this tree alone"));
            }
        }
        Ok(())
    }

    fn open(&self, path: &str, flags: OFlag) -> io::Result<File> {
        let flags = flags | OFlag::O_CLOEXEC;
        let opened = match self.is_confined {
            true => self.open_confined(path, flags),
            false => openat(&self.root, path, flags, Mode::empty()),
        };
        match opened {
            Err(Errno::EXDEV) => Err(io::Error::other("it is on another mount, which a tree never enters")),
            opened => Ok(opened?.into()),
        }
    }

    fn open_confined(&self, path: &str, flags: OFlag) -> nix::Result<OwnedFd> {
        let how = OpenHow::new().flags(flags).resolve(CONFINED);
        let mut tries = (0..LOOKUP_TRIES).map(|_| openat2(&self.root, path, how));
        tries.find(|opened| !matches!(opened, Err(Errno::EAGAIN))).unwrap_or(Err(Errno::EAGAIN))
    }
}
