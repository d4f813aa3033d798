//! Times direct writes with plain blocking calls, in a file that has no name and so cannot be left behind.

use std::fs::File;
use std::io::{self, ErrorKind};
use std::os::unix::fs::{FileExt, OpenOptionsExt};
use std::path::Path;
use std::time::{Duration, Instant};

use hdrhistogram::Histogram;
use nix::sys::statvfs::statvfs;

/// A synced write that takes longer counts as a stall.
pub const STALL: Duration = Duration::from_millis(2);
const BLOCK_BYTES: usize = 4096;
/// The block layer splits a write this large, so that several are in flight.
const BULK_BYTES: usize = 8 << 20;
const LARGEST_FILE_BYTES: u64 = 1 << 30;
/// The file takes no more than this part of the free space, which a broker may be counting on.
const FREE_SPACE_DIVISOR: u64 = 10;

pub struct Probe {
    file: File,
    /// Random, since some disks compress or skip zeros. It is a block too long, so that an aligned part fits.
    memory: Vec<u8>,
    room_bytes: u64,
}

/// The times of durable writes of 4 KiB, made one after another.
pub struct SyncedWrites {
    micros: Histogram<u64>,
    /// The share of all time that went to writes longer than [`STALL`].
    pub stalled_share: f64,
}

impl Probe {
    pub fn open(folder: &Path) -> io::Result<Probe> {
        let space = statvfs(folder)?;
        let room_bytes = room_bytes(space.blocks_available().saturating_mul(space.fragment_size()))?;
        let opened = File::options().write(true).custom_flags(libc::O_DIRECT | libc::O_TMPFILE).open(folder);
        let file = opened.map_err(|error| match error.raw_os_error() {
            Some(libc::EINVAL) => io::Error::other("its file system has no direct I/O"),
            Some(libc::EOPNOTSUPP) => io::Error::other("its file system has no unnamed files (O_TMPFILE)"),
            _ => error,
        })?;
        let mut memory = vec![0; BULK_BYTES + BLOCK_BYTES];
        fastrand::fill(&mut memory);
        let probe = Probe { file, memory, room_bytes };
        probe.file.write_all_at(probe.bulk(), 0)?;
        probe.file.sync_all()?;
        Ok(probe)
    }

    /// Bytes a second of large writes to new blocks, with the sync at their end. It stops early if the file is full.
    pub fn bandwidth(&self, span: Duration) -> io::Result<f64> {
        let (first, start) = (BULK_BYTES as u64, Instant::now());
        let mut end = first;
        while end == first || (end + BULK_BYTES as u64 <= self.room_bytes && start.elapsed() < span) {
            self.file.write_all_at(self.bulk(), end)?;
            end += BULK_BYTES as u64;
        }
        self.file.sync_all()?;
        Ok((end - first) as f64 / start.elapsed().as_secs_f64())
    }

    /// Overwrites need no change to the file system's own records, so they are the quickest durable write there is.
    pub fn synced_writes(&self, span: Duration) -> io::Result<SyncedWrites> {
        let mut micros = Histogram::new(3).expect("three digits are allowed");
        let (start, mut stalled) = (Instant::now(), Duration::ZERO);
        for at in (0..BULK_BYTES as u64).step_by(BLOCK_BYTES).cycle() {
            let before = Instant::now();
            self.file.write_all_at(&self.bulk()[..BLOCK_BYTES], at)?;
            self.file.sync_data()?;
            let took = before.elapsed();
            micros.record(took.as_micros() as u64).map_err(io::Error::other)?;
            if took > STALL {
                stalled += took;
            }
            if start.elapsed() >= span {
                break;
            }
        }
        Ok(SyncedWrites { micros, stalled_share: stalled.div_duration_f64(start.elapsed()) })
    }

    fn bulk(&self) -> &[u8] {
        &self.memory[self.memory.as_ptr().align_offset(BLOCK_BYTES)..][..BULK_BYTES]
    }
}

impl SyncedWrites {
    pub fn count(&self) -> u64 {
        self.micros.len()
    }

    /// `quantile` runs from 0 to 1.
    pub fn micros_at(&self, quantile: f64) -> u64 {
        self.micros.value_at_quantile(quantile)
    }
}

fn room_bytes(free_bytes: u64) -> io::Result<u64> {
    let least_free_bytes = 2 * BULK_BYTES as u64 * FREE_SPACE_DIVISOR;
    if free_bytes < least_free_bytes {
        let why = format!("it has {} MiB free, and this needs {}", free_bytes >> 20, least_free_bytes >> 20);
        return Err(io::Error::new(ErrorKind::StorageFull, why));
    }
    Ok((free_bytes / FREE_SPACE_DIVISOR).min(LARGEST_FILE_BYTES))
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn the_file_leaves_most_of_the_free_space() {
        assert_eq!(room_bytes(u64::MAX).unwrap(), 1 << 30);
        assert_eq!(room_bytes(160 << 20).unwrap(), 16 << 20);
        assert_eq!(room_bytes(159 << 20).unwrap_err().to_string(), "it has 159 MiB free, and this needs 160");
    }
}
