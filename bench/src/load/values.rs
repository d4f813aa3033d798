//! The bytes that records carry.

use std::fs::File;
use std::io::Read;
use std::path::Path;

use anyhow::{Context, Result, ensure};

use crate::workload::Payload;

/// More than the window of the codecs that file systems use, and little enough to stay in the processor's cache.
pub const VARIETY_BYTES: usize = 256 << 10;
const MAX_POOL_BYTES: usize = 256 << 20;

/// Values of one size, handed out in turn.
pub struct Values {
    pool: Vec<u8>,
    value_bytes: usize,
    next: usize,
}

impl Values {
    pub fn new(payload: &Payload, value_bytes: usize) -> Result<Values> {
        let pool = match *payload {
            Payload::Random => partly_random(VARIETY_BYTES.div_ceil(value_bytes), value_bytes, 1.0)?,
            Payload::PartlyRandom { share, pool } => partly_random(pool as usize, value_bytes, share)?,
            Payload::File(ref path) => {
                read(path, value_bytes).with_context(|| format!("cannot use payload file {}", path.display()))?
            }
        };
        Ok(Values { pool, value_bytes, next: 0 })
    }

    pub fn take(&mut self) -> &[u8] {
        let start = if self.next == self.pool.len() { 0 } else { self.next };
        self.next = start + self.value_bytes;
        &self.pool[start..self.next]
    }
}

fn partly_random(count: usize, value_bytes: usize, share: f64) -> Result<Vec<u8>> {
    let pool_bytes = count.saturating_mul(value_bytes);
    ensure!(pool_bytes <= MAX_POOL_BYTES, "a pool of {count} payloads is over {} MiB; use fewer", MAX_POOL_BYTES >> 20);
    let mut pool = vec![0; pool_bytes];
    let random_bytes = (value_bytes as f64 * share) as usize;
    pool.chunks_mut(value_bytes).for_each(|value| fastrand::fill(&mut value[..random_bytes]));
    Ok(pool)
}

fn read(path: &Path, value_bytes: usize) -> Result<Vec<u8>> {
    let mut value = Vec::new();
    File::open(path)?.take(value_bytes as u64 + 1).read_to_end(&mut value)?;
    ensure!(value.len() == value_bytes, "it must be exactly as long as a record, which is {value_bytes} bytes");
    Ok(value)
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_pool_repeats_and_ends_each_value_in_zeros() {
        let mut values = Values::new(&Payload::PartlyRandom { share: 0.25, pool: 2 }, 100).unwrap();
        let [first, second, third] = [(); 3].map(|()| values.take().to_vec());
        assert!(first != second && first == third);
        assert!(first[..25] != [0; 25] && first[25..] == [0; 75]);
    }

    #[test]
    fn a_payload_file_must_be_the_size_of_a_record() {
        let file = tempfile::NamedTempFile::new().unwrap();
        std::fs::write(&file, [7; 30]).unwrap();
        let payload = Payload::File(file.path().to_owned());
        assert_eq!(Values::new(&payload, 30).unwrap().take(), [7; 30]);
        assert!(Values::new(&payload, 29).is_err() && Values::new(&payload, 31).is_err());
    }
}
