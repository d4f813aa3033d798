//! Record batches as a message carries them: shared buffers that the codec does not look into.

use std::{fmt, mem, slice};

use bytes::Bytes;

/// The bytes of zero or more batches, in parts that need not end where a batch does.
///
/// No part is empty, and a single part costs no allocation. Equality ignores where the parts end.
#[derive(Clone, Default)]
pub struct Records(Parts);

#[derive(Clone, Default)]
enum Parts {
    #[default]
    None,
    One(Bytes),
    Many(Vec<Bytes>),
}

impl Records {
    pub fn push(&mut self, part: Bytes) {
        if part.is_empty() {
            return;
        }
        self.0 = match mem::take(&mut self.0) {
            Parts::None => Parts::One(part),
            Parts::One(first) => Parts::Many(vec![first, part]),
            Parts::Many(mut parts) => {
                parts.push(part);
                Parts::Many(parts)
            }
        };
    }

    /// The size in bytes.
    #[inline]
    pub fn len(&self) -> usize {
        self.parts().iter().map(Bytes::len).sum()
    }

    #[inline]
    pub fn is_empty(&self) -> bool {
        self.parts().is_empty()
    }

    #[inline]
    pub fn parts(&self) -> &[Bytes] {
        match &self.0 {
            Parts::None => &[],
            Parts::One(part) => slice::from_ref(part),
            Parts::Many(parts) => parts,
        }
    }

    /// All in one piece. This copies only if there are several parts, which decoded records never have.
    #[inline]
    pub fn into_bytes(self) -> Bytes {
        match self.0 {
            Parts::None => Bytes::new(),
            Parts::One(part) => part,
            Parts::Many(parts) => parts.concat().into(),
        }
    }
}

impl From<Bytes> for Records {
    #[inline]
    fn from(bytes: Bytes) -> Records {
        Records(if bytes.is_empty() { Parts::None } else { Parts::One(bytes) })
    }
}

impl From<Vec<Bytes>> for Records {
    fn from(mut parts: Vec<Bytes>) -> Records {
        parts.retain(|part| !part.is_empty());
        if parts.len() > 1 { Records(Parts::Many(parts)) } else { parts.pop().unwrap_or_default().into() }
    }
}

impl PartialEq for Records {
    fn eq(&self, other: &Records) -> bool {
        self.len() == other.len() && self.parts().iter().flatten().eq(other.parts().iter().flatten())
    }
}

impl Eq for Records {}

// Only the size: the contents are users' data, and large.
impl fmt::Debug for Records {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "Records({} bytes)", self.len())
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn parts_join_in_order_and_empty_ones_are_dropped() {
        let mut records = Records::default();
        for part in ["", "ab", "", "c", "d"] {
            records.push(part.into());
        }
        assert_eq!((records.parts().len(), records.len()), (3, 4));
        assert_eq!(records, Records::from(vec![Bytes::from("a"), Bytes::from("bcd")]));
        assert_eq!(records.into_bytes(), "abcd");
        assert!(Records::from(vec![Bytes::new(), Bytes::new()]).is_empty());
    }

    #[test]
    fn a_single_part_comes_back_without_a_copy() {
        let bytes = Bytes::from(vec![7; 100]);
        assert_eq!(Records::from(vec![bytes.clone()]).into_bytes().as_ptr(), bytes.as_ptr());
    }
}
