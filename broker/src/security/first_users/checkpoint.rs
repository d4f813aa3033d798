//! Finds the users among the metadata records that `kafka-storage format` writes for a new cluster.
//!
//! Its file is a series of record batches. The value of a user's record, where `bytes` follow a varint of their length
//! plus one:
//!
//! ```text
//! 1 | 11 | 0 | name bytes | mechanism int8 | salt bytes | stored key bytes | server key bytes | iterations int32 | tags
//! ```

use std::fs::File;
use std::io::{self, Read};
use std::ops::ControlFlow;
use std::path::Path;

use bobbin_cluster::{ScramCredential, ScramMechanism};
use bobbin_protocol::batch;
use bytes::Buf;

use super::FirstUser;

/// In the metadata folder. Which of them has the records depends on Kafka's release.
pub(super) const FILES: [&str; 2] =
    ["bootstrap.checkpoint", "__cluster_metadata-0/00000000000000000000-0000000000.checkpoint"];

/// A user takes some 200 bytes.
const MAX_FILE_BYTES: usize = 16 << 20;
/// The version of the framing, and the type UserScramCredentialRecord.
const USER_RECORD: [u8; 2] = [1, 11];

/// A missing file has no users.
pub(super) fn read(path: &Path) -> Result<Vec<FirstUser>, String> {
    let mut bytes = Vec::new();
    match File::open(path).and_then(|file| file.take(MAX_FILE_BYTES as u64 + 1).read_to_end(&mut bytes)) {
        Ok(size_bytes) if size_bytes > MAX_FILE_BYTES => Err(format!("it is larger than {MAX_FILE_BYTES} bytes")),
        Ok(_) => users(&bytes),
        Err(error) if matches!(error.kind(), io::ErrorKind::NotFound | io::ErrorKind::NotADirectory) => Ok(Vec::new()),
        Err(error) => Err(error.to_string()),
    }
}

fn users(file: &[u8]) -> Result<Vec<FirstUser>, String> {
    let mut users = Vec::new();
    let mut visit = |found: Result<(batch::BatchHeader, &[u8]), _>| {
        let (header, bytes) = found?;
        batch::verify_crc(bytes)?;
        batch::for_each_record(bytes, MAX_FILE_BYTES, |record| {
            let value = record.value.filter(|_| !header.is_control());
            users.extend(value.and_then(|value| value.strip_prefix(&USER_RECORD)).map(user));
            ControlFlow::Continue(())
        })
    };
    batch::batches(file).try_for_each(&mut visit).map_err(|error| error.to_string())?;
    users.into_iter().collect::<Option<_>>().ok_or_else(|| "a user's record is malformed, or of a later release".into())
}

fn user(record: &[u8]) -> Option<FirstUser> {
    let rest = &mut record.strip_prefix(&[0])?;
    let name = String::from_utf8(take_bytes(rest)?).ok()?;
    let mechanism = ScramMechanism::from_code(rest.try_get_i8().ok()?)?;
    let (salt, stored_key, server_key) = (take_bytes(rest)?, take_bytes(rest)?, take_bytes(rest)?);
    let iterations = rest.try_get_u32().ok()?;
    Some(FirstUser { name, mechanism, credential: ScramCredential { salt, stored_key, server_key, iterations } })
}

fn take_bytes(rest: &mut &[u8]) -> Option<Vec<u8>> {
    let width = rest.iter().take(3).position(|byte| *byte < 0x80)? + 1;
    let varint = rest.split_off(..width)?.iter().rfold(0usize, |sum, byte| sum << 7 | usize::from(byte & 0x7f));
    rest.split_off(..varint.checked_sub(1)?).map(<[u8]>::to_vec)
}

#[cfg(test)]
mod tests {
    use bobbin_protocol::batch::{BatchBuilder, Compression};

    use super::*;

    fn file(values: &[&[u8]]) -> Vec<u8> {
        let mut builder = BatchBuilder::new(Compression::None);
        for value in values {
            builder.push(0, None, Some(value), &[]);
        }
        builder.finish().to_vec()
    }

    /// Her salt has 200 bytes, so that its length takes two.
    fn alice() -> Vec<u8> {
        [&b"\x01\x0b\x00\x06alice\x02\xc9\x01"[..], &[7; 200], b"\x02a\x03bc\x00\x00\x10\x00\x00"].concat()
    }

    #[test]
    fn users_are_picked_from_among_other_records() {
        let feature_level = b"\x01\x0c\x00\x11metadata.version\x00\x21\x00";
        let credential =
            ScramCredential { salt: vec![7; 200], stored_key: b"a".into(), server_key: b"bc".into(), iterations: 4096 };
        let expected = FirstUser { name: "alice".into(), mechanism: ScramMechanism::Sha512, credential };
        assert_eq!(users(&[file(&[feature_level]), file(&[feature_level, &alice()])].concat()).unwrap(), [expected]);
    }

    #[test]
    fn damage_is_an_error_and_never_a_missing_user() {
        let (record, whole) = (alice(), file(&[&alice()]));
        for cut in USER_RECORD.len()..record.len() - 1 {
            assert!(users(&file(&[&record[..cut]])).is_err(), "a record of {cut} bytes");
        }
        for cut in 1..whole.len() {
            assert!(users(&whole[..cut]).is_err(), "a file of {cut} bytes");
        }
        let mut flipped = whole;
        flipped[100] ^= 1;
        assert!(users(&flipped).is_err());
    }
}
