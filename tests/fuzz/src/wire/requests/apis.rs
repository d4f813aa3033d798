//! Every API that has messages, behind functions that do not name their types.
//!
//! The generated files are read a second time here, with macros of the same names that fill the structs instead of
//! declaring them. So a new API is fuzzed as soon as it is generated.

use bobbin_protocol::frame;
use bobbin_protocol::{ApiKey, DecodeError, Reader, Request, Writer};
use bytes::Bytes;

use super::oddities::{Fill, Oddities, Place};

type Check = fn(&mut Reader, i16) -> Result<(), DecodeError>;

pub struct Api {
    pub key: ApiKey,
    request: fn(&mut Oddities, i16) -> Bytes,
    learn: fn(&mut Oddities, &mut Reader, i16) -> Result<(), DecodeError>,
    pub(super) response: fn(&mut Oddities, i16) -> Bytes,
    pub(super) check_request: Check,
    pub(super) check_response: Check,
}

impl Api {
    pub fn all() -> impl Iterator<Item = &'static Api> {
        generated::APIS.iter().flatten()
    }

    pub(super) fn serving(key: ApiKey, version: i16) -> Option<&'static Api> {
        Api::all().find(|api| api.key == key && key.versions().contains(&version))
    }

    /// A whole frame, which decodes.
    pub fn request(&self, oddities: &mut Oddities, version: i16) -> Bytes {
        (self.request)(oddities, version)
    }

    /// Takes the ids and epochs from a response without its size, for later requests to use.
    pub fn learn(&self, oddities: &mut Oddities, response: Bytes, version: i16) -> Result<(), DecodeError> {
        (self.learn)(oddities, &mut Reader::new(response), version)
    }

    const fn of<R: Request<Response: Fill> + Fill>() -> Api {
        Api {
            key: R::KEY,
            request: |oddities, version| {
                framed(|writer| frame::write_request(writer, 0, Some("fuzz"), version, &oddities.message::<R>()))
            },
            learn: |oddities, reader, version| {
                frame::read_response::<R>(reader, version).map(|(_, response)| response.teach(oddities, Place::TOP))
            },
            response: |oddities, version| {
                framed(|writer| frame::write_response::<R>(writer, 0, version, &oddities.message()))
            },
            check_request: super::check_request::<R>,
            check_response: super::check_response::<R>,
        }
    }
}

fn framed(write: impl FnOnce(&mut Writer)) -> Bytes {
    let mut writer = Writer::default();
    write(&mut writer);
    writer.into_bytes()
}

macro_rules! modules {
    ($($module:ident::$name:ident,)*) => {
        $(mod $module {
            use bobbin_protocol::messages::$module::*;

            include!(concat!(stringify!($module), ".rs"));
        })*

        pub const APIS: &[Option<super::Api>] = &[$($module::API),*];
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
        use $crate::wire::requests::apis::Api;
        use $crate::wire::requests::oddities::{Fill, Oddities, Place};

        pub const API: Option<Api> = $crate::codec::message!(@api $role $message);

        // Some structs have no field.
        $(#[allow(unused_variables)]
        impl Fill for $name {
            fn fill(oddities: &mut Oddities, _: Place) -> Self {
                Self { $($field: Fill::fill(oddities, Place(stringify!($name), stringify!($field))),)* }
            }

            fn teach(&self, oddities: &mut Oddities, _: Place) {
                $(self.$field.teach(oddities, Place(stringify!($name), stringify!($field)));)*
            }
        })*
    };
    (@api request $message:ident) => { Some(Api::of::<$message>()) };
    (@api $role:ident $message:ident) => { None };
}

pub(crate) use {message, modules};

mod generated {
    include!("../../../../../protocol/src/messages/mod.rs");
}
