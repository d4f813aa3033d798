//! The file that says which of a journal's writes count.
//!
//! It is there before the journal's first file and until after its last, and lies outside their folder. So whichever of
//! them is lost, what is left shows it.

use std::path::Path;

use bytes::BufMut;

use super::ring::RingFile;
use crate::codec::{self, Magic};
use crate::error::LogError;
use crate::files::Files;

const MAGIC: Magic = *b"BBJC";

#[derive(Default)]
pub(crate) struct Control {
    pub generation: u64,
    /// Checkpoints cover all writes before it.
    pub first_sequence: u64,
    /// Those that may hold writes. There are none after a clean stop or a recovery.
    pub files: Vec<RingFile>,
}

impl Control {
    pub fn name(shard: u16) -> String {
        format!("journal.{shard}.control")
    }

    pub fn shard_of(name: &str) -> Option<u16> {
        name.strip_prefix("journal.")?.strip_suffix(".control")?.parse().ok()
    }

    pub fn is_clean(&self) -> bool {
        self.files.is_empty()
    }

    pub async fn mark_clean(files: &Files, root: &Path, shard: u16) -> Result<(), LogError> {
        Control::default().write(files, root, shard).await
    }

    pub async fn write(&self, files: &Files, root: &Path, shard: u16) -> Result<(), LogError> {
        let bytes = codec::seal(MAGIC, |out| {
            out.put_u64_le(self.generation);
            out.put_u64_le(self.first_sequence);
            for file in &self.files {
                out.put_u32_le(file.number);
                out.put_u64_le(file.len);
            }
        });
        files.replace(root, &Control::name(shard), bytes).await
    }

    /// `None` if there is no such file.
    pub async fn read(files: &Files, root: &Path, shard: u16) -> Result<Option<Control>, LogError> {
        let path = root.join(Control::name(shard));
        let bytes = match files.read_whole(&path).await {
            Err(error) if error.is_not_found() => return Ok(None),
            read => read?,
        };
        let control = codec::unseal(MAGIC, &bytes, |fields| {
            let mut control = Control { generation: fields.u64()?, first_sequence: fields.u64()?, files: Vec::new() };
            while !fields.0.is_empty() {
                control.files.push(RingFile { number: fields.u32()?, len: fields.u64()? });
            }
            Some(control)
        });
        control.map(Some).map_err(|problem| LogError::damaged(&path, 0, problem))
    }
}
