//! The zigzag variable-length integers that records are made of.

/// Seven bits a byte.
const MAX_I32_BYTES: usize = 5;
const MAX_I64_BYTES: usize = 10;

#[inline(always)]
pub(super) fn take_i32(bytes: &mut &[u8]) -> Option<i32> {
    // Kafka drops the bits of a fifth byte that do not fit, and consumers must see the value that we checked.
    let zigzag = take_unsigned::<MAX_I32_BYTES>(bytes)? as u32;
    Some((zigzag >> 1).cast_signed() ^ -(zigzag & 1).cast_signed())
}

#[inline(always)]
pub(super) fn take_i64(bytes: &mut &[u8]) -> Option<i64> {
    let zigzag = take_unsigned::<MAX_I64_BYTES>(bytes)?;
    Some((zigzag >> 1).cast_signed() ^ -(zigzag & 1).cast_signed())
}

/// Nearly every length and delta fits two bytes, so those cases stay inline and in registers.
#[inline(always)]
fn take_unsigned<const MAX_BYTES: usize>(bytes: &mut &[u8]) -> Option<u64> {
    let (value, rest) = match *bytes {
        [only @ ..0x80, rest @ ..] => (u64::from(*only), rest),
        [low, high @ ..0x80, rest @ ..] => (u64::from(low & 0x7f) | u64::from(*high) << 7, rest),
        long => {
            let (value, used_bytes) = read_long(long, MAX_BYTES)?;
            (value, long.get(used_bytes.get()..)?)
        }
    };
    *bytes = rest;
    Some(value)
}

#[cold]
fn read_long(bytes: &[u8], max_bytes: usize) -> Option<(u64, std::num::NonZeroUsize)> {
    let mut value = 0;
    for (index, &byte) in bytes.iter().take(max_bytes).enumerate() {
        value |= u64::from(byte & 0x7f) << (7 * index);
        if byte < 0x80 {
            return Some((value, std::num::NonZeroUsize::new(index + 1)?));
        }
    }
    None
}

/// An `i32` has the same encoding as the `i64` of the same value.
pub(super) fn put(out: &mut Vec<u8>, value: i64) {
    let mut rest = zigzag(value);
    while rest >= 0x80 {
        out.push(rest as u8 | 0x80);
        rest >>= 7;
    }
    out.push(rest as u8);
}

pub(super) fn size_bytes(value: i64) -> usize {
    (zigzag(value) | 1).ilog2() as usize / 7 + 1
}

fn zigzag(value: i64) -> u64 {
    ((value << 1) ^ (value >> 63)).cast_unsigned()
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn values_around_every_power_of_two_come_back() {
        let powers = (0..64).map(|shift| 1i64 << shift);
        for value in powers.flat_map(|power| [power, power.wrapping_sub(1), power.wrapping_neg(), !power]) {
            let mut bytes = Vec::new();
            put(&mut bytes, value);
            assert_eq!(bytes.len(), size_bytes(value));
            assert_eq!(take_i64(&mut &bytes[..]), Some(value));
            assert_eq!(take_i64(&mut &bytes[..bytes.len() - 1]), None);
            if let Ok(narrow) = i32::try_from(value) {
                assert_eq!(take_i32(&mut &bytes[..]), Some(narrow));
            }
        }
    }

    #[test]
    fn overlong_encodings_are_refused() {
        assert_eq!(take_i32(&mut &[0x80, 0x80, 0x80, 0x80, 0x80, 0][..]), None);
        assert_eq!(take_i64(&mut &[[0x80; 10].as_slice(), &[0]].concat()[..]), None);
    }
}
