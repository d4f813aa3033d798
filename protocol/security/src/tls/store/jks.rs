//! Reads Java's own store format. Numbers are big-endian, and a `text` or `bytes` has a length of 2 or 4 bytes first.
//!
//! ```text
//! store        magic, u32 version (2), u32 count, entries, SHA-1(password, a fixed phrase, all of the above)
//! entry        u32 kind, text alias, u64 time, then for kind 1: bytes sealed key, u32 count, certificates
//!                                                   for kind 2: certificate
//! certificate  text type, bytes DER
//! sealed key   DER { algorithm, octets { 20 of salt, PKCS#8 xor a stream of digests, SHA-1(password, PKCS#8) } }
//! ```

use ring::digest::{SHA1_FOR_LEGACY_USE_ONLY as SHA1, SHA1_OUTPUT_LEN, digest};
use rustls::pki_types::CertificateDer;
use subtle::ConstantTimeEq;

use super::KeyEntry;
use super::password::{WRONG_FOR_KEY, WRONG_FOR_STORE, utf16};
use crate::tls::asn1::{Damaged, Fields};

pub const MAGIC: [u8; 4] = [0xfe, 0xed, 0xfe, 0xed];
const VERSION: u32 = 2;
const PHRASE: &[u8] = b"Mighty Aphrodite";

struct Entry<'a> {
    sealed_key: Option<&'a [u8]>,
    chain: Vec<CertificateDer<'static>>,
}

pub fn keys(bytes: &[u8], password: Option<&str>, key_password: &str) -> Result<Vec<KeyEntry>, String> {
    let with_key =
        |Entry { sealed_key, chain }| Some(unseal(sealed_key?, key_password).map(|key| KeyEntry { key, chain }));
    entries(bytes, password)?.into_iter().filter_map(with_key).collect()
}

/// Java trusts a key's own certificate too, but not the rest of its chain.
pub fn trusted(bytes: &[u8], password: Option<&str>) -> Result<Vec<CertificateDer<'static>>, String> {
    Ok(entries(bytes, password)?.into_iter().filter_map(|entry| entry.chain.into_iter().next()).collect())
}

/// With no password the digest goes unchecked, as in Java.
fn entries<'a>(bytes: &'a [u8], password: Option<&str>) -> Result<Vec<Entry<'a>>, String> {
    let mut reader = Reader(bytes);
    if reader.array()? != MAGIC || reader.number()? != VERSION {
        return Err(Damaged.into());
    }
    let entries = (0..reader.number()?).map(|_| reader.entry()).collect::<Result<_, _>>()?;
    let signed = &bytes[..bytes.len() - reader.0.len()];
    let stored = reader.take(SHA1_OUTPUT_LEN)?;
    if password.is_some_and(|password| !is_digest(stored, &[&utf16(password), PHRASE, signed])) {
        return Err(WRONG_FOR_STORE.to_owned());
    }
    Ok(entries)
}

fn unseal(sealed: &[u8], password: &str) -> Result<Vec<u8>, String> {
    let (password, octets) = (utf16(password), Fields::parse(sealed)?.octets(1)?);
    let (salt, rest) = octets.split_first_chunk::<SHA1_OUTPUT_LEN>().ok_or(Damaged)?;
    let (hidden, stored) = rest.split_last_chunk::<SHA1_OUTPUT_LEN>().ok_or(Damaged)?;
    let (mut key, mut pad) = (Vec::with_capacity(hidden.len()), salt.to_vec());
    for block in hidden.chunks(SHA1_OUTPUT_LEN) {
        pad = sha1(&[&password, &pad]);
        key.extend(block.iter().zip(&pad).map(|(byte, pad)| byte ^ pad));
    }
    if is_digest(stored, &[&password, &key]) { Ok(key) } else { Err(WRONG_FOR_KEY.to_owned()) }
}

fn is_digest(stored: &[u8], parts: &[&[u8]]) -> bool {
    stored.ct_eq(&sha1(parts)).into()
}

fn sha1(parts: &[&[u8]]) -> Vec<u8> {
    digest(&SHA1, &parts.concat()).as_ref().to_vec()
}

struct Reader<'a>(&'a [u8]);

impl<'a> Reader<'a> {
    fn entry(&mut self) -> Result<Entry<'a>, Damaged> {
        let kind = self.number()?;
        let (_alias, _time) = (self.text()?, self.array::<8>()?);
        let (sealed_key, certificates) = match kind {
            1 => (Some(self.bytes()?), self.number()?),
            2 => (None, 1),
            _ => return Err(Damaged),
        };
        Ok(Entry { sealed_key, chain: (0..certificates).map(|_| self.certificate()).collect::<Result<_, _>>()? })
    }

    fn certificate(&mut self) -> Result<CertificateDer<'static>, Damaged> {
        let _type = self.text()?;
        Ok(self.bytes()?.to_vec().into())
    }

    fn text(&mut self) -> Result<&'a [u8], Damaged> {
        let length = u16::from_be_bytes(self.array()?);
        self.take(length.into())
    }

    fn bytes(&mut self) -> Result<&'a [u8], Damaged> {
        let length = self.number()?;
        self.take(length as usize)
    }

    fn number(&mut self) -> Result<u32, Damaged> {
        self.array().map(u32::from_be_bytes)
    }

    fn array<const N: usize>(&mut self) -> Result<[u8; N], Damaged> {
        self.take(N)?.try_into().map_err(|_| Damaged)
    }

    fn take(&mut self, length: usize) -> Result<&'a [u8], Damaged> {
        self.0.split_off(..length).ok_or(Damaged)
    }
}
