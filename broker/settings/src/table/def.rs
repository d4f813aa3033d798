//! What the tables say about a setting, and the words they say it in.

use std::marker::PhantomData;

/// A setting's type. The numbers are those of DescribeConfigs.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Kind {
    Boolean = 1,
    String = 2,
    Int = 3,
    Short = 4,
    Long = 5,
    Double = 6,
    List = 7,
    Class = 8,
    Password = 9,
}

/// Which values of its type a setting takes.
#[derive(Clone, Copy, Debug)]
pub(crate) enum Rule {
    Any,
    Between(i64, i64),
    /// From zero to this.
    Fraction(f64),
    /// A double above zero.
    Positive,
    /// For a list, each item.
    OneOf(&'static [&'static str]),
    AnyCaseOf(&'static [&'static str]),
    GzipLevel,
    Replicas,
    Cpus,
    Address,
    ClusterId,
    /// Empty, or one of these classes of Kafka's.
    BuiltIn(&'static [&'static str]),
    Principals,
    HostCounts,
}

/// The narrowest thing that a broker setting can be given for.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum Reach {
    Node,
    /// Under `listener.name.<listener>.`
    Listener,
    /// Under `listener.name.<listener>.<mechanism>.`
    Mechanism,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum Scope {
    /// Read at start.
    Static,
    /// It may change while the broker runs.
    Dynamic,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum Status {
    InEffect,
    NoEffect(Lack),
    /// Refused unless at its default, because whoever sets it relies on a protection that would be missing.
    Refused(Lack),
}

/// Why a setting is not in effect.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub(crate) enum Lack {
    Polling,
    TwoPhaseCommit,
    ReplicaFetchers,
    PeerTiming,
    OtherGroups,
    Kerberos,
    DelegationTokens,
    Assertions,
    TokenHandling,
    JavaCrypto,
    EarlyStart,
    MoveThrottle,
    TieredStorage,
    Cordons,
    Preallocation,
    JavaPlugins,
    JavaMetrics,
    KafkaInternals,
    ListenerOverrides,
    Obsolete,
}

impl Lack {
    pub(crate) fn reason(self) -> &'static str {
        match self {
            Lack::Polling => "Bobbin acts when the event comes, and does not poll for it",
            Lack::TwoPhaseCommit => "Bobbin takes no part in an outside two-phase commit",
            Lack::ReplicaFetchers => "Bobbin's leaders push to their followers, which do not fetch",
            Lack::PeerTiming => "Bobbin's nodes have their own timing for this",
            Lack::OtherGroups => "Bobbin has no share or streams groups",
            Lack::Kerberos => "Bobbin has no Kerberos",
            Lack::DelegationTokens => "Bobbin has no delegation tokens",
            Lack::Assertions => "Bobbin's nodes get their tokens by client credentials or from a file",
            Lack::TokenHandling => "Bobbin has its own timing for fetching tokens, and reads no scopes",
            Lack::JavaCrypto => "Bobbin's cryptography is not Java's",
            Lack::EarlyStart => "Bobbin opens controller listeners first, and the others once it knows the ACLs",
            Lack::MoveThrottle => "Bobbin does not throttle moves between folders",
            Lack::TieredStorage => "Bobbin has no tiered storage",
            Lack::Cordons => "Bobbin may place a partition in any healthy folder",
            Lack::Preallocation => "Bobbin always reserves space a little ahead of its writes",
            Lack::JavaPlugins => "Bobbin cannot load Java plug-ins",
            Lack::JavaMetrics => "Bobbin serves its metrics on admin.listener",
            Lack::KafkaInternals => "Bobbin's threads and files are not Kafka's",
            Lack::ListenerOverrides => "all listeners share this setting",
            Lack::Obsolete => "Kafka 4 itself does not read them",
        }
    }
}

/// One row of a table.
#[derive(Clone, Copy, Debug)]
pub(crate) struct Def {
    pub name: &'static str,
    pub kind: Kind,
    pub default: Option<&'static str>,
    pub rule: Rule,
    pub scope: Scope,
    pub reach: Reach,
    pub status: Status,
    /// Kafka has no such setting.
    pub is_own: bool,
    /// Kafka describes it only where it is set.
    pub is_internal: bool,
    /// For a topic's or a group's setting, the broker setting that gives its default.
    pub inherits: Option<&'static str>,
    pub help: &'static str,
}

/// Names a setting and the type that it is read as.
pub struct Key<T> {
    pub(crate) row: usize,
    pub(crate) reads_as: PhantomData<fn() -> T>,
}

pub(super) const NEVER: &str = "9223372036854775807";
pub(super) const CODECS: &[&str] = &["uncompressed", "zstd", "lz4", "snappy", "gzip", "producer"];

macro_rules! kinds {
    ($($function:ident $kind:ident),*) => {$(
        pub(super) const fn $function(name: &'static str) -> Def {
            Def {
                name,
                kind: Kind::$kind,
                default: None,
                rule: Rule::Any,
                scope: Scope::Static,
                reach: Reach::Node,
                status: Status::InEffect,
                is_own: false,
                is_internal: false,
                inherits: None,
                help: "",
            }
        }
    )*};
}

kinds!(boolean Boolean, string String, int Int, short Short, long Long, double Double, list List, class Class);
kinds!(password Password);

impl Def {
    pub(super) const fn or(self, default: &'static str) -> Def {
        Def { default: Some(default), ..self }
    }

    pub(super) const fn rule(self, rule: Rule) -> Def {
        Def { rule, ..self }
    }

    pub(super) const fn at_least(self, least: i64) -> Def {
        self.between(least, i64::MAX)
    }

    pub(super) const fn between(self, least: i64, most: i64) -> Def {
        self.rule(Rule::Between(least, most))
    }

    pub(super) const fn one_of(self, choices: &'static [&'static str]) -> Def {
        self.rule(Rule::OneOf(choices))
    }

    pub(super) const fn built_in(self, classes: &'static [&'static str]) -> Def {
        self.rule(Rule::BuiltIn(classes))
    }

    pub(super) const fn per_listener(self) -> Def {
        Def { reach: Reach::Listener, ..self }
    }

    pub(super) const fn per_mechanism(self) -> Def {
        Def { reach: Reach::Mechanism, ..self }
    }

    pub(super) const fn dynamic(self) -> Def {
        Def { scope: Scope::Dynamic, ..self }
    }

    pub(super) const fn own(self) -> Def {
        Def { is_own: true, ..self }
    }

    pub(super) const fn internal(self) -> Def {
        Def { is_internal: true, ..self }
    }

    pub(super) const fn inherits(self, broker_name: &'static str) -> Def {
        Def { inherits: Some(broker_name), ..self }
    }

    /// Whether `key`, which ends in this setting's name, has no prefix or one that the setting may have.
    pub(crate) fn takes_key(&self, key: &str) -> bool {
        key == self.name || self.reach != Reach::Node
    }

    /// A store's password or PEM text. It goes to the TLS library and nowhere else.
    pub(crate) fn is_store_secret(&self) -> bool {
        self.kind == Kind::Password && self.name.starts_with("ssl.")
    }
}

/// Declares `ROWS` and a module `keys`, and checks at compile time that each key's type fits its row.
macro_rules! table {
    (from row $first:expr; $($status:expr => { $($key:ident: $type:ty = $def:expr, $help:literal;)* })*) => {
        const FIRST_ROW: usize = $first;
        pub(super) const ROWS: &[Def] = &[$($(Def { status: $status, help: $help, ..$def },)*)*];

        #[allow(non_camel_case_types, clippy::upper_case_acronyms)]
        enum Row { $($($key,)*)* }

        /// Each key is its setting's name in upper case.
        #[allow(dead_code, reason = "a row has a key whether or not it is in effect")]
        pub mod keys {
            use super::*;
            use crate::FromValue;
            $($(
                #[doc = $help]
                pub const $key: Key<$type> = Key { row: FIRST_ROW + Row::$key as usize, reads_as: std::marker::PhantomData };
                const _: () = assert!(ROWS[Row::$key as usize].kind as u8 == <$type>::KIND as u8);
            )*)*
        }
    };
}
pub(super) use table;
