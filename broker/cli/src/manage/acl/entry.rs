//! One ACL, in the words of the command line and with the codes of the protocol.

use std::fmt;
use std::net::IpAddr;

use serde::{Serialize, Serializer};

/// The one name that the cluster has as a resource.
pub(super) const CLUSTER_NAME: &str = "kafka-cluster";
pub(super) const EVERYONE: &str = "User:*";
const WILDCARD: &str = "*";

macro_rules! coded {
    ($name:ident { $($variant:ident = $code:literal $word:literal,)* }) => {
        #[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, clap::ValueEnum)]
        pub(super) enum $name {
            $(#[value(name = $word)] $variant,)*
            /// A newer broker's. It is listed, so that no ACL is hidden.
            #[value(skip)]
            Unknown,
        }

        impl $name {
            pub fn from_code(code: i8) -> $name {
                match code {
                    $($code => $name::$variant,)*
                    _ => $name::Unknown,
                }
            }

            pub fn code(self) -> i8 {
                match self {
                    $($name::$variant => $code,)*
                    $name::Unknown => 0,
                }
            }
        }

        impl fmt::Display for $name {
            fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
                f.write_str(match self {
                    $($name::$variant => $word,)*
                    $name::Unknown => "unknown",
                })
            }
        }

        impl Serialize for $name {
            fn serialize<S: Serializer>(&self, serializer: S) -> Result<S::Ok, S::Error> {
                serializer.collect_str(self)
            }
        }
    };
}

coded!(Operation {
    All = 2 "all",
    Read = 3 "read",
    Write = 4 "write",
    Create = 5 "create",
    Delete = 6 "delete",
    Alter = 7 "alter",
    Describe = 8 "describe",
    ClusterAction = 9 "cluster-action",
    DescribeConfigs = 10 "describe-configs",
    AlterConfigs = 11 "alter-configs",
    IdempotentWrite = 12 "idempotent-write",
    CreateTokens = 13 "create-tokens",
    DescribeTokens = 14 "describe-tokens",
    TwoPhaseCommit = 15 "two-phase-commit",
});

coded!(ResourceType {
    Topic = 2 "topic",
    Group = 3 "group",
    Cluster = 4 "cluster",
    TransactionalId = 5 "transactional-id",
    DelegationToken = 6 "delegation-token",
    User = 7 "user",
});

coded!(Pattern { Literal = 3 "literal", Prefixed = 4 "prefixed", });

coded!(Permission { Deny = 2 "deny", Allow = 3 "allow", });

#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize)]
pub(super) struct Entry {
    pub principal: String,
    pub resource_type: ResourceType,
    pub name: String,
    pub pattern: Pattern,
    pub permission: Permission,
    pub operation: Operation,
    pub host: String,
}

impl Entry {
    pub const COLUMNS: [&str; 7] = ["PRINCIPAL", "PERMISSION", "OPERATION", "RESOURCE", "NAME", "PATTERN", "HOST"];

    pub fn row(&self) -> [String; 7] {
        let Entry { principal, resource_type, name, pattern, permission, operation, host } = self;
        let cells: [&dyn fmt::Display; 7] = [principal, permission, operation, resource_type, name, pattern, host];
        cells.map(ToString::to_string)
    }

    /// Refuses an ACL that a broker would store and never apply. As a denial, it would leave open what seems closed.
    pub fn check_effect(&self) -> Result<(), String> {
        let Entry { principal, resource_type, name, operation, host, .. } = self;
        let (operations, address) = (resource_type.operations(), host.split('/').next().unwrap_or_default());
        let is_wildcard = name == WILDCARD && self.pattern == Pattern::Literal;
        if principal.split_once(':').is_some_and(|(kind, _)| kind != "User" && kind.eq_ignore_ascii_case("User")) {
            Err(format!("{principal} matches nobody: write its type as User"))
        } else if host != WILDCARD && address.parse::<IpAddr>().is_err() {
            Err(format!("--host {host} matches nothing: give an IP address, or a range such as 10.1.0.0/16"))
        } else if name.ends_with(WILDCARD) && !is_wildcard {
            Err(format!("* stands for every {resource_type} only alone. For a prefix, leave it out and add --prefixed"))
        } else if !operations.contains(operation) {
            let words: Vec<_> = operations.iter().map(Operation::to_string).collect();
            Err(format!("a {resource_type} has no operation {operation}. It has {}", words.join(", ")))
        } else {
            Ok(())
        }
    }
}

impl ResourceType {
    /// Those that some request checks.
    fn operations(self) -> &'static [Operation] {
        use Operation::*;
        match self {
            ResourceType::Topic => &[All, Read, Write, Create, Delete, Alter, Describe, DescribeConfigs, AlterConfigs],
            ResourceType::Group => &[All, Read, Delete, Describe, DescribeConfigs, AlterConfigs],
            ResourceType::TransactionalId => &[All, Write, Describe, TwoPhaseCommit],
            // Delete on the cluster lets its holder delete any topic, as Create lets them create one.
            ResourceType::Cluster => {
                &[All, Create, Delete, Alter, Describe, ClusterAction, DescribeConfigs, AlterConfigs, IdempotentWrite]
            }
            ResourceType::DelegationToken | ResourceType::User | ResourceType::Unknown => &[],
        }
    }
}
