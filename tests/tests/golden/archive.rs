//! A ustar archive under zstd. Only writing one needs `tar`.

use std::fs::{self, File};
use std::path::Path;
use std::process::Command;

const BLOCK_BYTES: usize = 512;
const LEVEL: i32 = 9;
/// It stays in the history for good.
const ARCHIVE_MAX_BYTES: usize = 300 << 10;

pub fn pack(root: &Path, names: &[&str], archive: &Path) {
    let mut tar = Command::new("tar");
    tar.args(["--format=ustar", "--sort=name", "--numeric-owner", "--owner=0", "--group=0", "-cf", "-"]);
    let output = tar.args(names).current_dir(root).output().expect("cannot run tar");
    assert!(output.status.success(), "{}", String::from_utf8_lossy(&output.stderr));
    let packed = zstd::encode_all(&output.stdout[..], LEVEL).unwrap();
    assert!(packed.len() <= ARCHIVE_MAX_BYTES, "the archive has {} bytes", packed.len());
    fs::write(archive, packed).unwrap();
}

pub fn unpack(archive: &Path, root: &Path) {
    let bytes = zstd::decode_all(File::open(archive).unwrap()).unwrap();
    let mut rest = &bytes[..];
    while rest[0] != 0 {
        let (header, body) = rest.split_at(BLOCK_BYTES);
        let text = |at: usize, len: usize| str::from_utf8(&header[at..at + len]).unwrap().trim_end_matches('\0');
        let (path, len) =
            (root.join(text(345, 155)).join(text(0, 100)), usize::from_str_radix(text(124, 12), 8).unwrap());
        match text(156, 1) {
            "5" => fs::create_dir_all(path).unwrap(),
            "0" => fs::write(path, &body[..len]).unwrap(),
            kind => panic!("{path:?} is of kind {kind:?}"),
        }
        rest = &body[len.next_multiple_of(BLOCK_BYTES)..];
    }
}
