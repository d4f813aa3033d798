//! A disk on which an operation that finds no space is done again, until there is some.
//!
//! That is safe for these operations alone: a name is made whole or not at all, and a write is repeated in full from
//! bytes that are still in memory. A failed sync may have dropped pages that nobody has any more, so it stays a failure.

use std::io::{self, ErrorKind};
use std::path::Path;
use std::rc::Rc;
use std::time::Duration;

use bytes::Bytes;

use super::Room;
use super::ballast::LAST_BYTES;
use crate::env::{AlignedBuf, Caching, DirEntry, Disk, Env, File, LocalFuture, Open, Space, Written};
use crate::files::Files;
use crate::log::folder;

/// Nothing announces free space, so a waiter tries this often.
const RETRY_AFTER: Duration = Duration::from_millis(500);

pub(crate) struct PatientDisk {
    plain: Env,
    rooms: Vec<Rc<Room>>,
    /// For a metadata folder that is none of `log.dirs`. It has no ballast.
    elsewhere: Rc<Room>,
}

impl PatientDisk {
    pub fn new(plain: Env, rooms: Vec<Rc<Room>>) -> PatientDisk {
        PatientDisk { plain, rooms, elsewhere: Rc::new(Room::new(Path::new(""), 0)) }
    }

    pub fn room_of(&self, path: &Path) -> &Rc<Room> {
        let around = self.rooms.iter().filter(|room| path.starts_with(&room.root));
        around.max_by_key(|room| room.root.as_os_str().len()).unwrap_or(&self.elsewhere)
    }

    pub fn stop_waiting(&self) {
        self.rooms.iter().chain([&self.elsewhere]).for_each(|room| room.stop_waiting());
    }

    fn patience(&self, path: &Path) -> Rc<Patience> {
        let is_segment = path.file_name().and_then(|name| folder::base_of(name.to_str()?)).is_some();
        let room = self.room_of(path).clone();
        Rc::new(Patience {
            plain: Files(self.plain.clone()),
            has_ballast: !Rc::ptr_eq(&room, &self.elsewhere),
            kept_ballast_bytes: if is_segment { LAST_BYTES } else { 0 },
            room,
            path: path.into(),
        })
    }
}

/// What to do when there is no space for one file.
struct Patience {
    plain: Files,
    room: Rc<Room>,
    path: Box<Path>,
    has_ballast: bool,
    kept_ballast_bytes: u64,
}

impl Patience {
    fn persist<T: 'static>(
        self: Rc<Self>,
        bytes: u64,
        attempt: impl Fn(&dyn Disk, &Path) -> LocalFuture<io::Result<T>> + 'static,
    ) -> LocalFuture<io::Result<T>> {
        Box::pin(async move {
            let mut stall = None;
            loop {
                let outcome = attempt(&*self.plain.0.disk, &self.path).await;
                if !outcome.as_ref().is_err_and(is_lack_of_space) {
                    return outcome;
                }
                if !Box::pin(self.make_room(bytes, &mut stall)).await {
                    return outcome;
                }
            }
        })
    }

    /// Says whether to try again.
    async fn make_room(&self, bytes: u64, stall: &mut Option<Stall>) -> bool {
        let room = &self.room;
        room.ran_out();
        if self.has_ballast && room.ballast.release(&self.plain, bytes, self.kept_ballast_bytes).await == Ok(true) {
            return true;
        }
        if !room.is_patient.get() {
            return false;
        }
        stall.get_or_insert_with(|| Stall::new(room.clone(), &self.path));
        self.plain.0.runtime.sleep(RETRY_AFTER).await;
        true
    }
}

fn is_lack_of_space(error: &io::Error) -> bool {
    matches!(error.kind(), ErrorKind::StorageFull | ErrorKind::QuotaExceeded)
}

/// Counts in [`Room::stalled`] while it lives.
struct Stall(Rc<Room>);

impl Stall {
    fn new(room: Rc<Room>, path: &Path) -> Stall {
        if room.stalled.replace(room.stalled.get() + 1) == 0 {
            tracing::warn!("writing {path:?} waits until its disk has free space and free inodes");
        }
        Stall(room)
    }
}

impl Drop for Stall {
    fn drop(&mut self) {
        self.0.stalled.update(|count| count - 1);
    }
}

impl Disk for PatientDisk {
    fn open(&self, path: &Path, open: Open, caching: Caching) -> LocalFuture<io::Result<Rc<dyn File>>> {
        let patience = self.patience(path);
        let opened = patience.clone().persist(0, move |disk, path| disk.open(path, open, caching));
        Box::pin(async move { Ok(Rc::new(PatientFile { plain: opened.await?, patience }) as Rc<dyn File>) })
    }

    fn create_dir(&self, path: &Path) -> LocalFuture<io::Result<()>> {
        self.patience(path).persist(0, |disk, path| disk.create_dir(path))
    }

    fn list(&self, path: &Path) -> LocalFuture<io::Result<Vec<DirEntry>>> {
        self.plain.disk.list(path)
    }

    fn rename(&self, from: &Path, to: &Path) -> LocalFuture<io::Result<()>> {
        let to = to.to_owned();
        self.patience(from).persist(0, move |disk, from| disk.rename(from, &to))
    }

    fn remove_file(&self, path: &Path) -> LocalFuture<io::Result<()>> {
        self.plain.disk.remove_file(path)
    }

    fn remove_dir(&self, path: &Path) -> LocalFuture<io::Result<()>> {
        self.plain.disk.remove_dir(path)
    }

    fn sync_dir(&self, path: &Path) -> LocalFuture<io::Result<()>> {
        self.plain.disk.sync_dir(path)
    }

    fn space(&self, path: &Path) -> LocalFuture<io::Result<Space>> {
        self.plain.disk.space(path)
    }
}

struct PatientFile {
    plain: Rc<dyn File>,
    patience: Rc<Patience>,
}

impl File for PatientFile {
    fn read_at(&self, position: u64, len: usize, buffer: AlignedBuf) -> LocalFuture<io::Result<AlignedBuf>> {
        self.plain.read_at(position, len, buffer)
    }

    fn write_at(&self, position: u64, parts: Vec<Bytes>, written: Written) -> LocalFuture<io::Result<()>> {
        let (file, bytes) = (self.plain.clone(), parts.iter().map(|part| part.len() as u64).sum());
        self.patience.clone().persist(bytes, move |_, _| file.write_at(position, parts.clone(), written))
    }

    fn sync(&self) -> LocalFuture<io::Result<()>> {
        self.plain.sync()
    }

    /// Space ahead of need is worth no wait.
    fn allocate(&self, len: u64) -> LocalFuture<io::Result<()>> {
        self.plain.allocate(len)
    }

    fn set_len(&self, len: u64) -> LocalFuture<io::Result<()>> {
        let file = self.plain.clone();
        self.patience.clone().persist(0, move |_, _| file.set_len(len))
    }

    fn size(&self) -> LocalFuture<io::Result<u64>> {
        self.plain.size()
    }

    fn names(&self) -> LocalFuture<io::Result<u32>> {
        self.plain.names()
    }
}
