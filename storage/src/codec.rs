//! The envelope of every small file, and reading of untrusted bytes.
//!
//! ```text
//! magic [4] | version u32 | body | CRC-32C u32 of all before it
//! ```
//!
//! All of our own numbers are little-endian.

use bobbin_protocol::batch::crc32c;
use bytes::BufMut;

/// Shared by all formats: a release reads every version up to its own.
pub(crate) const VERSION: u32 = 1;

/// The one problem with a file that is no damage, and so must not be repaired.
pub(crate) const NEWER: &str = "a newer release wrote it";

pub(crate) type Magic = [u8; 4];

pub(crate) fn seal(magic: Magic, body: impl FnOnce(&mut Vec<u8>)) -> Vec<u8> {
    let mut out = magic.to_vec();
    out.put_u32_le(VERSION);
    body(&mut out);
    out.put_u32_le(crc32c(&out));
    out
}

/// Decodes the body, or says what is wrong.
pub(crate) fn unseal<'a, T>(
    magic: Magic,
    bytes: &'a [u8],
    body: impl FnOnce(&mut Fields<'a>) -> Option<T>,
) -> Result<T, &'static str> {
    let (checked, crc) = bytes.split_last_chunk().ok_or("the file is too short")?;
    if crc32c(checked) != u32::from_le_bytes(*crc) {
        return Err("its checksum is wrong");
    }
    let mut fields = Fields(checked);
    if fields.array() != Some(magic) {
        return Err("it is another kind of file");
    }
    if fields.u32() != Some(VERSION) {
        return Err(NEWER);
    }
    body(&mut fields).filter(|_| fields.0.is_empty()).ok_or("its contents make no sense")
}

/// Writes what `body` does, after its length.
pub(crate) fn put_sized(out: &mut Vec<u8>, body: impl FnOnce(&mut Vec<u8>)) {
    let at = out.len();
    out.put_u32_le(0);
    body(out);
    let len = u32::try_from(out.len() - at - 4).expect("a field is under 4 GiB");
    out[at..at + 4].copy_from_slice(&len.to_le_bytes());
}

/// Takes fields off the front of a slice. Each method gives `None` if the bytes run out.
pub(crate) struct Fields<'a>(pub &'a [u8]);

impl<'a> Fields<'a> {
    pub fn array<const N: usize>(&mut self) -> Option<[u8; N]> {
        let (head, rest) = self.0.split_first_chunk()?;
        self.0 = rest;
        Some(*head)
    }

    pub fn u32(&mut self) -> Option<u32> {
        self.array().map(u32::from_le_bytes)
    }

    pub fn u64(&mut self) -> Option<u64> {
        self.array().map(u64::from_le_bytes)
    }

    pub fn i64(&mut self) -> Option<i64> {
        self.array().map(i64::from_le_bytes)
    }

    pub fn sized(&mut self) -> Option<&'a [u8]> {
        let len = self.u32()? as usize;
        self.0.split_off(..len)
    }

    pub fn text(&mut self) -> Option<&'a str> {
        str::from_utf8(self.sized()?).ok()
    }
}
