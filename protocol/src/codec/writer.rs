//! Gathers frames for a vectored send: small fields are copied into one buffer, records are only referred to.

use bytes::{Bytes, BytesMut};

use super::MAX_STRING_BYTES;
use crate::{ErrorCode, Records};

/// A buffer that has held more than this is not reused, so that one large reply does not cost an idle connection.
const MAX_REUSED_BYTES: usize = 64 << 10;

/// Encoded output. It may gather any number of frames, and can be used again once drained.
#[derive(Default)]
pub struct Writer {
    buffer: BytesMut,
    /// Each part belongs at the given position of `buffer`.
    shared: Vec<(usize, Bytes)>,
    shared_bytes: usize,
    /// Each once. Noting them on the way spares whoever counts errors a second walk over every reply.
    errors: Vec<ErrorCode>,
}

macro_rules! integers {
    ($($name:ident)*) => {$(
        #[inline]
        pub fn $name(&mut self, value: $name) {
            self.raw(&value.to_be_bytes());
        }
    )*};
}

impl Writer {
    /// The size in bytes of all that was written since the last drain, records included.
    #[inline]
    pub fn len(&self) -> usize {
        self.buffer.len() + self.shared_bytes
    }

    #[inline]
    pub fn is_empty(&self) -> bool {
        self.len() == 0
    }

    /// Moves the output to the end of `parts`, in order. No part is empty.
    pub fn drain_into(&mut self, parts: &mut Vec<Bytes>) {
        let mut rest = self.take_buffer();
        let mut taken_bytes = 0;
        for (position, part) in self.shared.drain(..) {
            if position > taken_bytes {
                parts.push(rest.split_to(position - taken_bytes));
                taken_bytes = position;
            }
            parts.push(part);
        }
        if !rest.is_empty() {
            parts.push(rest);
        }
        self.shared_bytes = 0;
        self.shared.shrink_to(MAX_REUSED_BYTES / size_of::<(usize, Bytes)>());
    }

    /// The output in one piece, which copies any records in it.
    pub fn into_bytes(mut self) -> Bytes {
        let mut parts = Vec::new();
        self.drain_into(&mut parts);
        Records::from(parts).into_bytes()
    }

    /// The distinct errors that were written since the last call.
    #[inline]
    pub fn take_errors(&mut self) -> Vec<ErrorCode> {
        std::mem::take(&mut self.errors)
    }

    fn take_buffer(&mut self) -> Bytes {
        if self.buffer.len() > MAX_REUSED_BYTES { std::mem::take(&mut self.buffer) } else { self.buffer.split() }
            .freeze()
    }

    integers!(i8 i16 u16 i32 i64);

    #[inline]
    pub(crate) fn raw(&mut self, bytes: &[u8]) {
        self.buffer.extend_from_slice(bytes);
    }

    #[inline]
    pub(crate) fn varint(&mut self, mut value: u32) {
        while value >= 0x80 {
            self.raw(&[value as u8 | 0x80]);
            value >>= 7;
        }
        self.raw(&[value as u8]);
    }

    #[inline]
    pub(crate) fn error_code(&mut self, code: ErrorCode) {
        self.i16(code.0);
        if code.is_error() {
            self.note_error(code);
        }
    }

    #[cold]
    fn note_error(&mut self, code: ErrorCode) {
        if !self.errors.contains(&code) {
            self.errors.push(code);
        }
    }

    /// The length before bytes or an array; `None` is null.
    #[inline]
    pub(crate) fn length(&mut self, length: Option<usize>, flexible: bool) {
        let length = length.map_or(-1, wire_size);
        if flexible { self.varint(length.cast_unsigned().wrapping_add(1)) } else { self.i32(length) }
    }

    #[inline]
    pub(crate) fn string(&mut self, text: Option<&str>, flexible: bool) {
        let text = text.map(|text| &text[..text.floor_char_boundary(MAX_STRING_BYTES)]);
        let length = text.map(str::len);
        if flexible {
            self.length(length, true)
        } else {
            self.i16(length.map_or(-1, |length| length as i16))
        }
        self.raw(text.unwrap_or_default().as_bytes());
    }

    #[inline]
    pub(crate) fn share(&mut self, part: Bytes) {
        self.shared_bytes += part.len();
        self.shared.push((self.buffer.len(), part));
    }

    /// One tagged field. `write` shares nothing: the generator refuses a schema with records under a tag.
    pub(crate) fn tagged_field(&mut self, tag: u32, write: impl FnOnce(&mut Writer)) {
        self.varint(tag);
        let start = self.buffer.len();
        write(self);
        // The size goes first but its own width depends on it, so it is written last and moved.
        let size_bytes = self.buffer.len() - start;
        self.varint(wire_size(size_bytes).cast_unsigned());
        self.buffer[start..].rotate_left(size_bytes);
    }

    /// Whatever `write` writes, after its size.
    #[inline]
    pub(crate) fn frame(&mut self, write: impl FnOnce(&mut Writer)) {
        let position = self.buffer.len();
        self.i32(0);
        let start = self.len();
        write(self);
        let prefix = wire_size(self.len() - start).to_be_bytes();
        self.buffer[position..position + prefix.len()].copy_from_slice(&prefix);
    }
}

/// The protocol cannot state 2 GiB or more. The largest size is beyond any peer's limit, so the peer drops the
/// connection, where a wrapped size would have it misread the stream.
#[inline]
fn wire_size(size: usize) -> i32 {
    i32::try_from(size).unwrap_or(i32::MAX)
}
