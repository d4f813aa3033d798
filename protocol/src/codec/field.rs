//! The encoding of each type that a field can have.

use bytes::Bytes;

use super::{DecodeError, Reader, Writer};
use crate::{ErrorCode, Records, Str, Uuid};

/// What decides a field's encoding, besides its type.
#[derive(Clone, Copy)]
pub(crate) struct Format {
    pub version: i16,
    /// Lengths are varints, and each struct ends in tagged fields (KIP-482).
    pub flexible: bool,
}

pub(crate) trait Field: Sized {
    fn read(reader: &mut Reader, format: Format) -> Result<Self, DecodeError>;
    fn write(&self, writer: &mut Writer, format: Format);
}

/// A type that has an encoding for null. A struct has its own, a marker byte, which these defaults give it.
pub(crate) trait Nullable: Field + Default {
    #[inline]
    fn read_nullable(reader: &mut Reader, format: Format) -> Result<Option<Self>, DecodeError> {
        if reader.i8()? < 0 { Ok(None) } else { Self::read(reader, format).map(Some) }
    }

    #[inline]
    fn write_nullable(value: Option<&Self>, writer: &mut Writer, format: Format) {
        writer.i8(if value.is_some() { 1 } else { -1 });
        if let Some(value) = value {
            value.write(writer, format);
        }
    }

    /// Under a tag, only a struct has another encoding.
    #[inline]
    fn read_tagged(reader: &mut Reader, format: Format) -> Result<Option<Self>, DecodeError> {
        Self::read_nullable(reader, format)
    }

    #[inline]
    fn write_tagged(value: Option<&Self>, writer: &mut Writer, format: Format) {
        Self::write_nullable(value, writer, format);
    }
}

/// A field that other versions allow to be null, at a version that does not.
impl<T: Nullable> Field for Option<T> {
    #[inline]
    fn read(reader: &mut Reader, format: Format) -> Result<Self, DecodeError> {
        T::read(reader, format).map(Some)
    }

    #[inline]
    fn write(&self, writer: &mut Writer, format: Format) {
        match self {
            Some(value) => value.write(writer, format),
            None => T::default().write(writer, format),
        }
    }
}

macro_rules! fixed_width {
    ($($type:ty: $from_bytes:expr, $to_bytes:expr;)*) => {$(
        impl Field for $type {
            #[inline]
            fn read(reader: &mut Reader, _: Format) -> Result<Self, DecodeError> {
                reader.fixed().map($from_bytes)
            }

            #[inline]
            fn write(&self, writer: &mut Writer, _: Format) {
                writer.raw(&$to_bytes(*self));
            }
        }
    )*};
}

fixed_width! {
    bool: |[byte]: [u8; 1]| byte != 0, |value| [u8::from(value)];
    i8: i8::from_be_bytes, i8::to_be_bytes;
    i16: i16::from_be_bytes, i16::to_be_bytes;
    u16: u16::from_be_bytes, u16::to_be_bytes;
    i32: i32::from_be_bytes, i32::to_be_bytes;
    i64: i64::from_be_bytes, i64::to_be_bytes;
    f64: f64::from_be_bytes, f64::to_be_bytes;
    Uuid: Uuid, |Uuid(bytes)| bytes;
}

impl Field for ErrorCode {
    #[inline]
    fn read(reader: &mut Reader, format: Format) -> Result<Self, DecodeError> {
        i16::read(reader, format).map(ErrorCode)
    }

    #[inline]
    fn write(&self, writer: &mut Writer, _: Format) {
        writer.error_code(*self);
    }
}

/// For types whose null is a negative length: the plain encoding is the nullable one, less null.
macro_rules! refuse_null {
    () => {
        #[inline]
        fn read(reader: &mut Reader, format: Format) -> Result<Self, DecodeError> {
            Self::read_nullable(reader, format)?.ok_or(DecodeError::UnexpectedNull)
        }

        #[inline]
        fn write(&self, writer: &mut Writer, format: Format) {
            Self::write_nullable(Some(self), writer, format);
        }
    };
}

impl Field for Str {
    refuse_null!();
}

impl Nullable for Str {
    #[inline]
    fn read_nullable(reader: &mut Reader, format: Format) -> Result<Option<Self>, DecodeError> {
        reader.string(format.flexible)
    }

    #[inline]
    fn write_nullable(value: Option<&Self>, writer: &mut Writer, format: Format) {
        writer.string(value.map(Str::as_str), format.flexible);
    }
}

impl Field for Bytes {
    refuse_null!();
}

impl Nullable for Bytes {
    #[inline]
    fn read_nullable(reader: &mut Reader, format: Format) -> Result<Option<Self>, DecodeError> {
        reader.bytes(format.flexible)
    }

    #[inline]
    fn write_nullable(value: Option<&Self>, writer: &mut Writer, format: Format) {
        writer.length(value.map(Bytes::len), format.flexible);
        writer.raw(value.map_or(&[], |bytes| bytes));
    }
}

impl Field for Records {
    refuse_null!();
}

impl Nullable for Records {
    #[inline]
    fn read_nullable(reader: &mut Reader, format: Format) -> Result<Option<Self>, DecodeError> {
        Ok(reader.bytes(format.flexible)?.map(Records::from))
    }

    #[inline]
    fn write_nullable(value: Option<&Self>, writer: &mut Writer, format: Format) {
        writer.length(value.map(Records::len), format.flexible);
        for part in value.map(Records::parts).unwrap_or_default() {
            writer.share(part.clone());
        }
    }
}

impl<T: Field> Field for Vec<T> {
    refuse_null!();
}

impl<T: Field> Nullable for Vec<T> {
    #[inline]
    fn read_nullable(reader: &mut Reader, format: Format) -> Result<Option<Self>, DecodeError> {
        let Some(count) = reader.length(format.flexible)? else { return Ok(None) };
        let mut elements = reader.allocate(count)?;
        for _ in 0..count {
            elements.push(T::read(reader, format)?);
        }
        Ok(Some(elements))
    }

    #[inline]
    fn write_nullable(value: Option<&Self>, writer: &mut Writer, format: Format) {
        writer.length(value.map(Vec::len), format.flexible);
        for element in value.map(Vec::as_slice).unwrap_or_default() {
            element.write(writer, format);
        }
    }
}
