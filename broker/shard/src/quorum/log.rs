//! The file that holds the metadata log.
//!
//! ```text
//! file  = frame+                     the first holds a snapshot
//! frame = header, payload, zeros up to the next 4 KiB boundary
//!
//! header:  0  magic      8 bytes
//!          8  version    u32         integers are little-endian
//!         12  salt       u64         random, the same throughout one file
//!         20  position   u64         of this frame in the file
//!         28  length     u64         of the payload; zero in a seal
//!         36  CRC-32C of the payload
//!         40  CRC-32C of the 40 bytes before it
//! ```
//!
//! No block is written twice, and a frame is written only once all before it are synced. Each write is followed by a
//! seal, and counts as done only once that is synced too. So at the first bad frame:
//!
//! | a good header lies further on | so the frame                     | and recovery   |
//! |-------------------------------|----------------------------------|----------------|
//! | yes                           | was synced, and is damaged       | stops          |
//! | no                            | holds nothing that was promised  | cuts it off    |
//!
//! The salt and the position keep stale blocks and the text of a payload from passing for a header.

use std::io;
use std::path::{Path, PathBuf};
use std::rc::Rc;

use bobbin_protocol::batch::crc32c;
use bobbin_storage::env::{AlignedBuf, BLOCK_BYTES, Caching, Disk, Env, File, Open, Written};
use bytes::{Buf, BufMut, Bytes};

use super::error::Fault;

const FILE_NAME: &str = "metadata.log";
/// Where a replacement is built. It counts for nothing until it is renamed.
const DRAFT_NAME: &str = "metadata.log.new";

/// Where a log goes that is not to be trusted. While it is there, the node founds no cluster.
pub(super) const SET_ASIDE_NAME: &str = "metadata.log.damaged";

const MAGIC: [u8; 8] = *b"BOBBINMD";
const VERSION: u32 = 1;
const HEADER_BYTES: usize = 44;
const BLOCK: u64 = BLOCK_BYTES as u64;

/// A small change takes two blocks, so this is a snapshot every 128 changes, and a short replay at start.
const MIN_GROWTH_BYTES: u64 = 1 << 20;

pub(super) fn path_in(dir: &Path) -> PathBuf {
    dir.join(FILE_NAME)
}

struct Header {
    version: u32,
    salt: u64,
    position: u64,
    payload_bytes: u64,
    payload_crc: u32,
}

impl Header {
    fn write(&self, out: &mut Vec<u8>) {
        let start = out.len();
        out.put_slice(&MAGIC);
        out.put_u32_le(self.version);
        out.put_u64_le(self.salt);
        out.put_u64_le(self.position);
        out.put_u64_le(self.payload_bytes);
        out.put_u32_le(self.payload_crc);
        out.put_u32_le(crc32c(&out[start..]));
    }

    fn parse(bytes: &[u8]) -> Option<Header> {
        let (checked, crc) = bytes.get(..HEADER_BYTES)?.split_last_chunk()?;
        let mut fields = checked.strip_prefix(&MAGIC)?;
        (crc32c(checked) == u32::from_le_bytes(*crc)).then(|| Header {
            version: fields.get_u32_le(),
            salt: fields.get_u64_le(),
            position: fields.get_u64_le(),
            payload_bytes: fields.get_u64_le(),
            payload_crc: fields.get_u32_le(),
        })
    }
}

fn frame_bytes(payload_bytes: usize) -> u64 {
    (HEADER_BYTES + payload_bytes).next_multiple_of(BLOCK_BYTES) as u64
}

/// The metadata log, open for adding to.
///
/// An append that found the disk full may be repeated: a payload that is stored twice does no harm. After any other
/// error the log must not be used again.
pub(super) struct LogFile {
    file: Rc<dyn File>,
    /// What `file` was opened through.
    disk: Rc<dyn Disk>,
    salt: u64,
    end: u64,
    snapshot_bytes: u64,
}

impl LogFile {
    /// Replaces the log in `dir` with one that holds `payloads`. A crash leaves the whole of the old or of the new.
    pub async fn replace(env: &Env, dir: &Path, payloads: &[Bytes]) -> io::Result<LogFile> {
        let (draft, path) = (dir.join(DRAFT_NAME), path_in(dir));
        match env.disk.remove_file(&draft).await {
            Err(error) if error.kind() != io::ErrorKind::NotFound => return Err(error),
            _ => {}
        }
        // It holds SCRAM keys, and the secrets among dynamic settings.
        let file = env.disk.open(&draft, Open::OrCreatePrivate, Caching::Buffered).await?;
        let snapshot_bytes = payloads.first().map_or(0, |snapshot| frame_bytes(snapshot.len()));
        let mut log = LogFile { file, disk: env.disk.clone(), salt: env.runtime.random(), end: 0, snapshot_bytes };
        // The rename orders these frames before any reader, so they need no sync between them.
        log.write(&[payloads, &[Bytes::new()]].concat()).await?;
        env.disk.rename(&draft, &path).await?;
        env.disk.sync_dir(dir).await?;
        Ok(log)
    }

    /// Once this resolves, `payload` survives power loss, and damage to it cannot be taken for a torn write.
    pub async fn append(&mut self, env: &Env, dir: &Path, payload: Bytes) -> io::Result<()> {
        // Once storage is open, there is a way to the disk that waits for space.
        if !Rc::ptr_eq(&self.disk, &env.disk) {
            self.file = env.disk.open(&path_in(dir), Open::Existing, Caching::Buffered).await?;
            self.disk = env.disk.clone();
        }
        self.write(&[payload]).await?;
        self.write(&[Bytes::new()]).await
    }

    /// Whether the changes outweigh the snapshot, so that rewriting it at most doubles what is written.
    pub fn wants_snapshot(&self) -> bool {
        self.end - self.snapshot_bytes > self.snapshot_bytes.max(MIN_GROWTH_BYTES)
    }

    async fn write(&mut self, payloads: &[Bytes]) -> io::Result<()> {
        let mut frames = Vec::new();
        for payload in payloads {
            let (position, payload_bytes) = (self.end + frames.len() as u64, payload.len() as u64);
            Header { version: VERSION, salt: self.salt, position, payload_bytes, payload_crc: crc32c(payload) }
                .write(&mut frames);
            frames.put_slice(payload);
            frames.resize(frames.len().next_multiple_of(BLOCK_BYTES), 0);
        }
        let end = self.end + frames.len() as u64;
        self.file.write_at(self.end, vec![frames.into()], Written::ToKernel).await?;
        self.file.sync().await?;
        self.end = end;
        Ok(())
    }
}

/// Reads the payloads of the log in `dir`, if there is one, up to any torn tail. Changes nothing.
///
/// The last payload may not be durable yet: pass them to [`LogFile::replace`] before acting on them.
pub(super) async fn recover(env: &Env, dir: &Path) -> Result<Option<Vec<Bytes>>, Fault> {
    let path = path_in(dir);
    let file = match env.disk.open(&path, Open::Existing, Caching::Buffered).await {
        Err(error) if error.kind() == io::ErrorKind::NotFound => return Ok(None),
        opened => opened?,
    };
    let reader = Reader::new(file).await?;
    let (mut payloads, mut position) = (Vec::new(), 0);
    while let Some(payload) = reader.payload_at(position).await? {
        position += frame_bytes(payload.len());
        payloads.extend(Some(payload).filter(|payload| !payload.is_empty()));
    }
    // A file is born whole, with a snapshot and an update.
    if payloads.len() < 2 || reader.has_header_after(position).await? {
        return Err(Fault::Damaged { position });
    }
    if position < reader.size_bytes {
        let torn_bytes = reader.size_bytes - position;
        tracing::warn!("metadata log {path:?}: dropping {torn_bytes} bytes of an unfinished write at byte {position}");
    }
    Ok(Some(payloads))
}

/// Keeps the log's bytes for the operator, and leaves the node without a log.
pub(super) async fn set_aside(env: &Env, dir: &Path) -> io::Result<()> {
    env.disk.rename(&path_in(dir), &dir.join(SET_ASIDE_NAME)).await?;
    env.disk.sync_dir(dir).await
}

struct Reader {
    file: Rc<dyn File>,
    size_bytes: u64,
    salt: u64,
}

impl Reader {
    async fn new(file: Rc<dyn File>) -> Result<Reader, Fault> {
        let mut reader = Reader { size_bytes: file.size().await?, file, salt: 0 };
        let first = Header::parse(&reader.read(0, HEADER_BYTES).await?).ok_or(Fault::Damaged { position: 0 })?;
        if first.version != VERSION {
            return Err(Fault::Version { version: first.version });
        }
        reader.salt = first.salt;
        Ok(reader)
    }

    async fn read(&self, position: u64, len: usize) -> io::Result<AlignedBuf> {
        self.file.read_at(position, len, AlignedBuf::with_capacity(len)).await
    }

    async fn header_at(&self, position: u64) -> io::Result<Option<Header>> {
        let header = Header::parse(&self.read(position, HEADER_BYTES).await?);
        Ok(header.filter(|header| header.salt == self.salt && header.position == position))
    }

    async fn payload_at(&self, position: u64) -> io::Result<Option<Bytes>> {
        let start = position + HEADER_BYTES as u64;
        let fits = |header: &Header| header.payload_bytes <= self.size_bytes.saturating_sub(start);
        let Some(header) = self.header_at(position).await?.filter(fits) else { return Ok(None) };
        if header.payload_bytes == 0 {
            return Ok(Some(Bytes::new()));
        }
        let payload = self.read(start, header.payload_bytes as usize).await?;
        Ok((crc32c(&payload) == header.payload_crc).then(|| payload.freeze()))
    }

    async fn has_header_after(&self, position: u64) -> io::Result<bool> {
        for later in (position + BLOCK..self.size_bytes).step_by(BLOCK_BYTES) {
            if self.header_at(later).await?.is_some() {
                return Ok(true);
            }
        }
        Ok(false)
    }
}
