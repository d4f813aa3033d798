//! Reads primitives from one frame, and bounds the memory that the frame may decode to.

use bytes::Bytes;

use super::MAX_STRING_BYTES;
use crate::Str;

/// Kafka 4.4.0 refuses a longer array.
const MAX_ARRAY_ELEMENTS: usize = 1_000_000;
/// Kafka 4.4.0 refuses a struct with more.
const MAX_TAGGED_FIELDS: u32 = 10_000;

/// A server may hash or compare a name once for each element under it. So a longer text than this, which is four times
/// any topic's name, lowers a limit on elements in proportion.
const LONG_STRING_BYTES: usize = 1024;

/// Real messages grow less: among the densest, a list of five-letter names takes 8 bytes for each on the wire.
const BUDGET_BYTES_PER_FRAME_BYTE: usize = 16;
/// A frame of a few thousand bytes decodes whatever it holds.
const MIN_BUDGET_BYTES: usize = 1 << 20;
/// Room for a Fetch or a Produce that names a million partitions. Records and text are not copied, so cost nothing.
const MAX_BUDGET_BYTES: usize = 128 << 20;
/// What an allocator adds to a small block; without it, many one-element arrays would be undercounted.
const ALLOCATION_OVERHEAD_BYTES: usize = 16;

/// Why bytes are not a message. Kafka answers each of these by closing the connection.
#[derive(Clone, Copy, Debug, PartialEq, Eq, thiserror::Error)]
pub enum DecodeError {
    #[error("the message ends in the middle of a field")]
    Truncated,
    #[error("a varint runs past five bytes")]
    LongVarint,
    #[error("a field is null that may not be at this version")]
    UnexpectedNull,
    #[error("a string is longer than {MAX_STRING_BYTES} bytes")]
    LongString,
    #[error("an array claims {0} elements, more than the bytes left or the limit of {MAX_ARRAY_ELEMENTS}")]
    LongArray(u32),
    #[error("a struct claims {0} tagged fields, more than the limit of {MAX_TAGGED_FIELDS}")]
    TooManyTags(u32),
    #[error("tagged field {0} does not exist at this version")]
    TagAtWrongVersion(u32),
    #[error("the message holds too many elements to decode in bounded memory; split it into smaller ones")]
    OverBudget,
}

/// A position in a frame. What it returns shares the frame's memory.
#[derive(Clone)]
pub struct Reader {
    frame: Bytes,
    position: usize,
    budget_left_bytes: usize,
    elements: usize,
    max_elements: usize,
    longest_string_bytes: usize,
}

macro_rules! integers {
    ($($name:ident)*) => {$(
        #[inline]
        pub fn $name(&mut self) -> Result<$name, DecodeError> {
            self.fixed().map($name::from_be_bytes)
        }
    )*};
}

impl Reader {
    pub fn new(frame: Bytes) -> Reader {
        let budget_left_bytes = Reader::budget_bytes(frame.len());
        let (max_elements, longest_string_bytes) = (usize::MAX, LONG_STRING_BYTES);
        Reader { frame, position: 0, budget_left_bytes, elements: 0, max_elements, longest_string_bytes }
    }

    /// Limits the elements of all arrays together. A server's work and reply grow with that, not with the frame.
    pub fn with_max_elements(self, max_elements: usize) -> Reader {
        Reader { max_elements, ..self }
    }

    /// How many array elements have been read.
    pub fn elements(&self) -> usize {
        self.elements
    }

    /// The most memory that decoding a frame of this size allocates.
    pub fn budget_bytes(frame_bytes: usize) -> usize {
        frame_bytes.saturating_mul(BUDGET_BYTES_PER_FRAME_BYTE).clamp(MIN_BUDGET_BYTES, MAX_BUDGET_BYTES)
    }

    /// The number of bytes not yet read.
    #[inline]
    pub fn remaining(&self) -> usize {
        self.frame.len() - self.position
    }

    integers!(i8 i16 u16 i32 i64);

    #[inline]
    pub(crate) fn fixed<const N: usize>(&mut self) -> Result<[u8; N], DecodeError> {
        let bytes = self.frame.get(self.position..).and_then(<[u8]>::first_chunk).ok_or(DecodeError::Truncated)?;
        self.position += N;
        Ok(*bytes)
    }

    /// An unsigned varint. As in Kafka, bits beyond the 32nd are dropped.
    #[inline]
    pub(crate) fn varint(&mut self) -> Result<u32, DecodeError> {
        let mut value = 0;
        for shift in [0, 7, 14, 21, 28] {
            let [byte] = self.fixed()?;
            value |= u32::from(byte & 0x7f) << shift;
            if byte < 0x80 {
                return Ok(value);
            }
        }
        Err(DecodeError::LongVarint)
    }

    /// The length before bytes or an array. Any negative one means null.
    #[inline]
    pub(crate) fn length(&mut self, flexible: bool) -> Result<Option<usize>, DecodeError> {
        let length = if flexible { self.varint()?.wrapping_sub(1).cast_signed() } else { self.i32()? };
        Ok(usize::try_from(length).ok())
    }

    /// Left to itself the compiler calls this, which adds a seventh to decoding a produce with many partitions.
    #[inline(always)]
    pub(crate) fn bytes(&mut self, flexible: bool) -> Result<Option<Bytes>, DecodeError> {
        self.length(flexible)?.map(|length| self.take(length)).transpose()
    }

    #[inline]
    pub(crate) fn string(&mut self, flexible: bool) -> Result<Option<Str>, DecodeError> {
        let length = if flexible { self.length(true)? } else { usize::try_from(self.i16()?).ok() };
        let Some(length) = length else { return Ok(None) };
        if length > LONG_STRING_BYTES {
            self.admit_long_string(length)?;
        }
        match Str::from_utf8(self.take(length)?) {
            Ok(text) => Ok(Some(text)),
            Err(_) => self.repair_last_string(length).map(Some),
        }
    }

    #[cold]
    fn admit_long_string(&mut self, length: usize) -> Result<(), DecodeError> {
        if length > MAX_STRING_BYTES {
            return Err(DecodeError::LongString);
        }
        if length > self.longest_string_bytes && self.max_elements != usize::MAX {
            self.max_elements = self.max_elements.saturating_mul(self.longest_string_bytes) / length;
            self.longest_string_bytes = length;
        }
        Ok(())
    }

    /// Kafka takes bad UTF-8 with U+FFFD in place of the bad bytes, and leaves it to the handler to refuse the name.
    #[cold]
    fn repair_last_string(&mut self, length: usize) -> Result<Str, DecodeError> {
        let replacement = char::REPLACEMENT_CHARACTER;
        let capacity = length * replacement.len_utf8();
        // `Bytes` keeps a small block of its own beside a buffer with room to spare.
        self.charge(capacity + size_of::<Bytes>())?;
        let mut text = String::with_capacity(capacity);
        let mut rest = &self.frame[self.position - length..self.position];
        while let Some(chunk) = rest.utf8_chunks().next() {
            text.push_str(chunk.valid());
            rest = &rest[chunk.valid().len()..];
            // Java takes an encoded surrogate for one bad character, where Rust takes each of its bytes for one.
            rest = match rest {
                [] => break,
                [0xed, 0xa0..=0xbf, 0x80..=0xbf, after @ ..] | [0xed, 0xa0..=0xbf, after @ ..] => after,
                _ => &rest[chunk.invalid().len()..],
            };
            text.push(replacement);
        }
        Ok(text.into())
    }

    /// Room for the `count` elements that follow, if the frame can hold them and the budget pay for them.
    #[inline]
    pub(crate) fn allocate<T>(&mut self, count: usize) -> Result<Vec<T>, DecodeError> {
        if count > self.remaining().min(MAX_ARRAY_ELEMENTS) {
            return Err(DecodeError::LongArray(count as u32));
        }
        self.elements += count;
        if self.elements > self.max_elements {
            return Err(DecodeError::OverBudget);
        }
        if count > 0 {
            self.charge(count.saturating_mul(size_of::<T>()))?;
        }
        Ok(Vec::with_capacity(count))
    }

    /// Offers each tag at the end of a flexible struct to `read`, and skips the value if that returns false.
    ///
    /// As in Kafka, tags may come in any order, the last of a repeated one wins, and a known one's size is not checked.
    #[inline]
    pub(crate) fn tagged_fields(
        &mut self,
        mut read: impl FnMut(&mut Reader, u32) -> Result<bool, DecodeError>,
    ) -> Result<(), DecodeError> {
        let count = self.varint()?;
        if count > MAX_TAGGED_FIELDS {
            return Err(DecodeError::TooManyTags(count));
        }
        for _ in 0..count {
            let (tag, size_bytes) = (self.varint()?, self.varint()?);
            if !read(self, tag)? {
                self.skip(size_bytes as usize)?;
            }
        }
        Ok(())
    }

    #[inline]
    fn take(&mut self, length: usize) -> Result<Bytes, DecodeError> {
        let start = self.position;
        self.skip(length)?;
        Ok(self.frame.slice(start..self.position))
    }

    #[inline]
    fn skip(&mut self, length: usize) -> Result<(), DecodeError> {
        if length > self.remaining() {
            return Err(DecodeError::Truncated);
        }
        self.position += length;
        Ok(())
    }

    #[inline]
    fn charge(&mut self, size_bytes: usize) -> Result<(), DecodeError> {
        let cost_bytes = size_bytes.saturating_add(ALLOCATION_OVERHEAD_BYTES);
        self.budget_left_bytes = self.budget_left_bytes.checked_sub(cost_bytes).ok_or(DecodeError::OverBudget)?;
        Ok(())
    }
}
