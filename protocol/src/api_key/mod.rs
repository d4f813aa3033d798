//! Kafka's APIs by number. The table behind them is generated, in `table.rs`.

mod table;

use std::fmt;
use std::ops::RangeInclusive;

use table::APIS;

/// Names an API in a request's header. It may hold a number that Kafka does not know.
#[derive(Clone, Copy, Default, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub struct ApiKey(pub i16);

/// What Kafka 4.4.0's schemas say about one API.
struct Api {
    name: &'static str,
    versions: RangeInclusive<i16>,
    first_flexible_version: Option<i16>,
    on_broker: bool,
}

impl ApiKey {
    /// Keys run from zero to one less than this, without a gap.
    pub const COUNT: usize = APIS.len();

    /// Every key that Kafka knows, in order, including those that it no longer serves.
    pub fn all() -> impl Iterator<Item = ApiKey> {
        (0..ApiKey::COUNT as i16).map(ApiKey)
    }

    /// Kafka's name for the API, such as `ListOffsets`, or `Unknown`.
    pub fn name(self) -> &'static str {
        self.api().map_or("Unknown", |api| api.name)
    }

    /// The stable versions that Kafka serves: none for an unknown or a retired key.
    pub fn versions(self) -> RangeInclusive<i16> {
        self.api().map_or(RangeInclusive::new(0, -1), |api| api.versions.clone())
    }

    /// The first version with compact lengths and tagged fields (KIP-482).
    #[inline]
    pub(crate) fn first_flexible_version(self) -> Option<i16> {
        self.api()?.first_flexible_version
    }

    #[inline]
    pub fn is_flexible(self, version: i16) -> bool {
        self.first_flexible_version().is_some_and(|first| version >= first)
    }

    /// Whether Kafka offers the API on a broker's listener, as opposed to only a controller's.
    pub fn on_broker_listener(self) -> bool {
        self.api().is_some_and(|api| api.on_broker)
    }

    #[inline]
    fn api(self) -> Option<&'static Api> {
        APIS.get(usize::try_from(self.0).ok()?)
    }
}

impl fmt::Display for ApiKey {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self.api() {
            Some(api) => f.pad(api.name),
            None => write!(f, "ApiKey({})", self.0),
        }
    }
}

impl fmt::Debug for ApiKey {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        fmt::Display::fmt(self, f)
    }
}

/// One line per API, in order of key: constant, key, name, versions, first flexible version, on a broker's listener.
macro_rules! api_keys {
    ($(
        $constant:ident = $key:literal, $name:literal, $min:literal..=$max:literal, $flexible:expr, $broker:literal;
    )*) => {
        impl $crate::ApiKey {
            $(pub const $constant: Self = Self($key);)*
        }

        pub(super) const APIS: &[$crate::api_key::Api] = &[$($crate::api_key::Api {
            name: $name,
            versions: ::std::ops::RangeInclusive::new($min, $max),
            first_flexible_version: $flexible,
            on_broker: $broker,
        }),*];
    };
}
use api_keys;
