//! Seeded random values of every generated message.
//!
//! The generated files are read a second time here, with macros of the same names that describe the structs instead
//! of declaring them. So a new message is tested as soon as it is generated.

// Each test binary uses a part of this.
#![allow(dead_code)]

pub mod value;

use std::fmt::Debug;
use std::ops::RangeInclusive;

use bobbin_protocol::{DecodeError, ErrorCode, Message, Reader, Records, Str, Uuid, Writer};
use bytes::Bytes;
use fastrand::Rng;
use value::Value;

/// One message type, behind functions that do not name it.
pub struct Subject {
    pub name: &'static str,
    pub versions: RangeInclusive<i16>,
    /// The name and the default of each of its structs.
    pub defaults: fn() -> Vec<(&'static str, Value)>,
    /// A random message and its encoding.
    pub sample: fn(&mut Sampler) -> (Value, Bytes),
    pub decode: fn(&mut Reader, i16) -> Decoded,
}

type Decoded = Result<Box<dyn Sample>, DecodeError>;

pub fn subjects() -> Vec<Subject> {
    generated::subjects()
}

/// Every message type with each of its versions.
pub fn for_each_version(mut test: impl FnMut(&Subject, i16)) {
    for subject in subjects() {
        subject.versions.clone().for_each(|version| test(&subject, version));
    }
}

fn sample<M: Message + Sample>(sampler: &mut Sampler) -> (Value, Bytes) {
    let (message, mut writer) = (M::sample(sampler), Writer::default());
    message.encode(&mut writer, sampler.version);
    (message.value(), writer.into_bytes())
}

pub struct Sampler {
    rng: Rng,
    version: i16,
    /// Whether some fields are null, empty or left at their defaults.
    sparse: bool,
    /// Whether fields that the version lacks get values too. The other fields get the same values either way.
    pub fill_absent: bool,
}

impl Sampler {
    /// An even seed fills every field of the version.
    pub fn new(seed: u64, version: i16) -> Sampler {
        Sampler { rng: Rng::with_seed(seed), version, sparse: seed % 2 == 1, fill_absent: false }
    }

    fn omits(&mut self) -> bool {
        self.sparse && self.rng.u8(..4) == 0
    }

    /// Now and then long enough for a varint of two bytes.
    fn length(&mut self) -> usize {
        match (self.omits(), self.rng.u8(..16)) {
            (true, _) => 0,
            (_, 0) => self.rng.usize(126..130),
            _ => self.rng.usize(1..10),
        }
    }
}

pub trait Sample: Debug {
    fn sample(sampler: &mut Sampler) -> Self
    where
        Self: Sized;

    fn value(&self) -> Value;
}

macro_rules! leaves {
    ($($type:ty: |$sampler:ident| $sample:expr, |$this:ident| $value:expr;)*) => {$(
        impl Sample for $type {
            fn sample($sampler: &mut Sampler) -> Self {
                $sample
            }

            fn value(&self) -> Value {
                let $this = self;
                $value
            }
        }
    )*};
}

leaves! {
    bool: |sampler| sampler.rng.bool(), |this| Value::word(this);
    i8: |sampler| sampler.rng.i8(..), |this| Value::word(this);
    i16: |sampler| sampler.rng.i16(..), |this| Value::word(this);
    u16: |sampler| sampler.rng.u16(..), |this| Value::word(this);
    i32: |sampler| sampler.rng.i32(..), |this| Value::word(this);
    i64: |sampler| sampler.rng.i64(..), |this| Value::word(this);
    f64: |sampler| f64::from(sampler.rng.i16(..)) / 2.0, |this| Value::float(*this);
    ErrorCode: |sampler| ErrorCode(sampler.rng.i16(..)), |this| Value::word(this.0);
    Uuid: |sampler| Uuid(sampler.rng.u128(..).to_be_bytes()), |this| Value::uuid(this.0);
    Str: |sampler| text(sampler).into(), |this| Value::Text(this.to_string());
    Bytes: |sampler| (0..sampler.length()).map(|_| sampler.rng.u8(..)).collect(), |this| Value::Bytes(this.to_vec());
    Records: |sampler| Vec::<Bytes>::sample(sampler).into(), |this| this.clone().into_bytes().value();
}

fn text(sampler: &mut Sampler) -> String {
    let letters = ['a', 'Z', '7', '.', ' ', '"', '\\', '\0', 'é', '語', '🧵'];
    (0..sampler.length()).map(|_| letters[sampler.rng.usize(..letters.len())]).collect()
}

impl<T: Sample> Sample for Vec<T> {
    fn sample(sampler: &mut Sampler) -> Self {
        let count = if sampler.omits() { 0 } else { sampler.rng.usize(1..3) };
        (0..count).map(|_| T::sample(sampler)).collect()
    }

    fn value(&self) -> Value {
        Value::List(self.iter().map(T::value).collect())
    }
}

impl<T: Sample> Sample for Option<T> {
    fn sample(sampler: &mut Sampler) -> Self {
        Some(T::sample(sampler))
    }

    fn value(&self) -> Value {
        self.as_ref().map_or(Value::word("None"), T::value)
    }
}

macro_rules! modules {
    ($($module:ident::$name:ident,)*) => {
        $(mod $module {
            use bobbin_protocol::messages::$module::*;

            include!(concat!(env!("CARGO_MANIFEST_DIR"), "/src/messages/", stringify!($module), ".rs"));
        })*

        pub fn subjects() -> Vec<super::Subject> {
            vec![$($module::subject()),*]
        }
    };
}

macro_rules! message {
    (
        $role:ident $message:ident [$versions:expr] $(flexible $flexible:tt)?
            $(key $key:ident response $response:ident)? $(record $record_type:literal)?;
        $($name:ident {
            $($field:ident: $type:ty [$present:pat] $(null [$null:pat])? $(tag $tag:literal)? $(= $default:expr)?;)*
        })*
    ) => {
        use bobbin_protocol::Message;
        use $crate::samples::{Sample, Sampler, Subject, sample, value::Value};

        pub fn subject() -> Subject {
            Subject {
                name: stringify!($message),
                versions: $versions,
                defaults: || vec![$((stringify!($name), $name::default().value())),*],
                sample: sample::<$message>,
                decode: |reader, version| Ok(Box::new($message::decode(reader, version)?)),
            }
        }

        $(impl Sample for $name {
            fn sample(sampler: &mut Sampler) -> Self {
                let mut this = Self::default();
                $(
                    let value = Sample::sample(sampler);
                    if matches!(sampler.version, $present) || sampler.fill_absent {
                        this.$field = value;
                    }
                    $(if sampler.omits() && matches!(sampler.version, $null) && matches!(sampler.version, $present) {
                        this.$field = None;
                    })?
                    $(if sampler.omits() {
                        let _: u32 = $tag;
                        this.$field = Self::default().$field;
                    })?
                )*
                this
            }

            fn value(&self) -> Value {
                Value::of_fields([$((stringify!($field), self.$field.value())),*])
            }
        })*
    };
}

/// What the generated files call `crate::codec`: a test binary imports this at its root.
pub mod codec {
    pub(crate) use {message, modules};
}

mod generated {
    include!(concat!(env!("CARGO_MANIFEST_DIR"), "/src/messages/mod.rs"));
}

/// `bytes` with a few of them changed, added or removed, favouring the values that mean something as a length.
pub fn mutate(bytes: &[u8], rng: &mut Rng) -> Bytes {
    let mut bytes = bytes.to_vec();
    for _ in 0..rng.usize(1..3) {
        let start = rng.usize(..=bytes.len());
        let edges: [&[u8]; 8] =
            [&[], &[0], &[1], &[0x80], &[0xff; 2], &[0xff; 4], &[0x7f, 0xff, 0xff, 0xff], &[0xff, 0xff, 0xff, 0xff, 7]];
        let patch = if rng.bool() { edges[rng.usize(..edges.len())] } else { &[rng.u8(..)] };
        let replaced_bytes = if rng.u8(..4) == 0 { rng.usize(..3) } else { patch.len() };
        bytes.splice(start..bytes.len().min(start + replaced_bytes), patch.iter().copied());
    }
    bytes.into()
}
