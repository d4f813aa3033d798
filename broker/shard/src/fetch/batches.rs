//! Finds the boundaries of batches that storage has handed over in parts.

use bobbin_protocol::Offset;
use bobbin_protocol::batch::{BatchHeader, HEADER_BYTES};
use bytes::Bytes;

/// The offset after the last batch.
pub(super) fn end_offset(parts: &[Bytes]) -> Option<Offset> {
    headers(parts).last().map(|header| header.last_offset() + 1)
}

/// Keeps as many whole batches as fit in `max_bytes`.
pub(super) fn truncate(parts: &mut Vec<Bytes>, max_bytes: usize) {
    if parts.iter().map(Bytes::len).sum::<usize>() <= max_bytes {
        return;
    }
    let ends = headers(parts).scan(0, |end, header| {
        *end += header.size_bytes;
        Some(*end)
    });
    let mut keep_bytes = ends.take_while(|end| *end <= max_bytes).last().unwrap_or(0);
    parts.retain_mut(|part| {
        part.truncate(keep_bytes);
        keep_bytes -= part.len();
        !part.is_empty()
    });
}

fn headers(mut parts: &[Bytes]) -> impl Iterator<Item = BatchHeader> {
    let mut skip_bytes = 0;
    std::iter::from_fn(move || {
        while skip_bytes >= parts.first()?.len() {
            skip_bytes -= parts[0].len();
            parts = &parts[1..];
        }
        let mut header = [0; HEADER_BYTES];
        let bytes = parts[0][skip_bytes..].iter().chain(parts[1..].iter().flatten());
        header.iter_mut().zip(bytes).for_each(|(to, from)| *to = *from);
        let header = BatchHeader::parse(&header).ok()?;
        skip_bytes += header.size_bytes;
        Some(header)
    })
}

#[cfg(test)]
mod tests {
    use bobbin_protocol::LeaderEpoch;
    use bobbin_protocol::batch::{BatchBuilder, Compression, stamp};

    use super::*;

    fn three_batches() -> Vec<u8> {
        let batch = |offset| {
            let mut builder = BatchBuilder::new(Compression::None);
            builder.push(0, None, Some(b"value"), &[]);
            let mut bytes = builder.finish().to_vec();
            stamp(&mut bytes, Offset(offset), LeaderEpoch(0));
            bytes
        };
        (10..13).flat_map(batch).collect()
    }

    #[test]
    fn boundaries_are_found_however_the_parts_are_cut() {
        let log = three_batches();
        let batch_bytes = log.len() / 3;
        for part_bytes in 1..=log.len() {
            let mut parts: Vec<_> = log.chunks(part_bytes).map(Bytes::copy_from_slice).collect();
            assert_eq!(end_offset(&parts), Some(Offset(13)));
            truncate(&mut parts, log.len() - 1);
            assert_eq!(parts.concat(), log[..2 * batch_bytes]);
            truncate(&mut parts, batch_bytes - 1);
            assert_eq!(end_offset(&parts), None);
        }
    }
}
