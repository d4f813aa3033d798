//! The macros that the generated files in `messages/` are written in.
//!
//! A file holds one message: a heading, then its structs, with one line for each field.
//!
//! ```text
//! request FetchRequest [4..=18] flexible [12..] key FETCH response FetchResponse;
//!
//! FetchRequest {
//!     cluster_id: Option<Str> [12..] null [12..] tag 0;
//!     max_bytes: i32 [3..] = 2147483647;
//! }
//! ```
//!
//! After the type come the versions that have the field, those in which it may be null, its tag if it is a tagged
//! field, and its default if that is not the type's own. Tags ascend within a struct, as they must on the wire.

macro_rules! modules {
    ($($module:ident::$name:ident,)*) => {$(
        pub mod $module;
        pub use $module::$name;
    )*};
}

macro_rules! message {
    (
        $role:ident $message:ident [$min:literal..=$max:literal] $(flexible [$flexible:pat])?
            $(key $key:ident response $response:ident)? $(record $record_type:literal)?;
        $($name:ident $fields:tt)*
    ) => {
        #[allow(unused_imports)]
        use {
            ::bytes::Bytes,
            $crate::codec::{Field, Format, Nullable, choose, role, structure, throttle_time},
            $crate::{DecodeError, ErrorCode, Message, Reader, Records, Str, Uuid, Writer},
        };

        $(structure!($name $fields);)*

        role!($role $message [$min..=$max] $($key $response)? $($record_type)?);

        impl Message for $message {
            fn decode(reader: &mut Reader, version: i16) -> Result<Self, DecodeError> {
                Self::read(reader, format(version))
            }

            fn encode(&self, writer: &mut Writer, version: i16) {
                self.write(writer, format(version));
            }

            throttle_time!($($fields)*);
        }

        #[inline]
        fn format(version: i16) -> Format {
            Format { version, flexible: choose!([$($flexible)?] { matches!(version, $($flexible)?) } { false }) }
        }
    };
}

/// What a message has besides its encoding.
macro_rules! role {
    (request $message:ident [$versions:expr] $key:ident $response:ident) => {
        impl $crate::Request for $message {
            const KEY: $crate::ApiKey = $crate::ApiKey::$key;
            const VERSIONS: ::std::ops::RangeInclusive<i16> = $versions;
            type Response = $crate::messages::$response;
        }
    };
    (response $message:ident [$versions:expr]) => {};
    (data $message:ident [$versions:expr] $($record_type:literal)?) => {
        impl $message {
            /// The versions that Kafka 4.4.0 reads.
            pub const VERSIONS: ::std::ops::RangeInclusive<i16> = $versions;
            $(
                /// The int16 that starts the record's key in its internal topic.
                pub const RECORD_TYPE: i16 = $record_type;
            )?
        }
    };
}

/// Takes the fields of every struct, and expands to the method if one of them is the throttle time.
macro_rules! throttle_time {
    ($({ $($field:ident: $type:ty [$versions:pat] $(null [$null:pat])? $(tag $tag:literal)? $(= $default:expr)?;)* })*) => {
        $($(throttle_time!(@ $field);)*)*
    };
    (@ throttle_time_ms) => {
        fn throttle_time_ms(&mut self) -> Option<&mut i32> {
            Some(&mut self.throttle_time_ms)
        }
    };
    (@ $other:ident) => {};
}

/// Expands to the first block if the brackets hold anything, and to the second if not.
macro_rules! choose {
    ([] { $($present:tt)* } { $($absent:tt)* }) => { $($absent)* };
    ([$($_:tt)+] { $($present:tt)* } { $($absent:tt)* }) => { $($present)* };
}

macro_rules! structure {
    ($name:ident {
        $($field:ident: $type:ty [$versions:pat] $(null [$null:pat])? $(tag $tag:literal)? $(= $default:expr)?;)*
    }) => {
        #[derive(Clone, Debug, PartialEq)]
        pub struct $name {
            $(pub $field: $type,)*
        }

        impl Default for $name {
            #[inline]
            fn default() -> Self {
                Self { $($field: structure!(@default $type $(= $default)?),)* }
            }
        }

        // Under a tag, a struct's marker is a varint, and zero is null.
        impl Nullable for $name {
            fn read_tagged(reader: &mut Reader, format: Format) -> Result<Option<Self>, DecodeError> {
                if reader.varint()? == 0 { Ok(None) } else { Self::read(reader, format).map(Some) }
            }

            fn write_tagged(value: Option<&Self>, writer: &mut Writer, format: Format) {
                writer.varint(value.is_some().into());
                if let Some(value) = value {
                    value.write(writer, format);
                }
            }
        }

        // Most structs have no tagged field, and leave the names that deal with them unused.
        #[allow(unused_mut, unused_variables)]
        impl Field for $name {
            #[inline]
            fn read(reader: &mut Reader, format: Format) -> Result<Self, DecodeError> {
                let mut this = Self {$(
                    $field: choose!([$($tag)?] { structure!(@default $type $(= $default)?) } {
                        match format.version {
                            $versions => structure!(@read read_nullable reader format $($null)?),
                            _ => structure!(@default $type $(= $default)?),
                        }
                    }),
                )*};
                if format.flexible {
                    reader.tagged_fields(|reader, tag| {
                        $(choose!([$($tag)?] {
                            if tag == $($tag)? {
                                let $versions = format.version else { return Err(DecodeError::TagAtWrongVersion(tag)) };
                                this.$field = structure!(@read read_tagged reader format $($null)?);
                                return Ok(true);
                            }
                        } {});)*
                        Ok(false)
                    })?;
                }
                Ok(this)
            }

            #[inline]
            fn write(&self, writer: &mut Writer, format: Format) {
                $(choose!([$($tag)?] {} {
                    if let $versions = format.version {
                        structure!(@write write_nullable self.$field, writer format $($null)?);
                    }
                });)*
                if !format.flexible {
                    return;
                }
                // A tagged field that holds its default is left out.
                let mut count = 0;
                $(choose!([$($tag)?] {
                    let $field = matches!(format.version, $versions)
                        && self.$field != structure!(@default $type $(= $default)?);
                    count += u32::from($field);
                } {});)*
                writer.varint(count);
                $(choose!([$($tag)?] {
                    if $field {
                        writer.tagged_field($($tag)?, |writer| {
                            structure!(@write write_tagged self.$field, writer format $($null)?)
                        });
                    }
                } {});)*
            }
        }
    };
    (@default $type:ty) => { <$type>::default() };
    (@default $type:ty = $default:expr) => { $default };
    (@read $nullable:ident $reader:ident $format:ident $($null:pat)?) => {
        match $format.version {
            $($null => Nullable::$nullable($reader, $format)?,)?
            _ => Field::read($reader, $format)?,
        }
    };
    (@write $nullable:ident $value:expr, $writer:ident $format:ident $($null:pat)?) => {
        match $format.version {
            $($null => Nullable::$nullable($value.as_ref(), $writer, $format),)?
            _ => Field::write(&$value, $writer, $format),
        }
    };
}

pub(crate) use {choose, message, modules, role, structure, throttle_time};
