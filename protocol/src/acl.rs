//! The parts of an ACL that have a code in Kafka's protocol. `as i8` gives the code, which is also what is stored.

use std::fmt;

use rkyv::{Archive, Deserialize, Serialize};

/// The name of the one resource of type [`ResourceType::Cluster`].
pub const CLUSTER_NAME: &str = "kafka-cluster";
/// As a host, every host. As a literal name, every resource of the type.
pub const WILDCARD: &str = "*";
pub const EVERY_USER: &str = "User:*";

/// The code, in any field of a filter, that matches every value.
pub const ANY: i8 = 1;
/// The pattern type of a filter that finds all that applies to a resource.
pub const MATCH: i8 = 2;

macro_rules! coded {
    ($(#[$doc:meta])* $name:ident { $($variant:ident = $code:literal $word:literal,)* }) => {
        $(#[$doc])*
        #[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash, Archive, Serialize, Deserialize)]
        pub enum $name {
            $($variant = $code,)*
        }

        impl $name {
            pub const VALUES: &[$name] = &[$($name::$variant,)*];

            /// `None` also for the codes that only a filter may have.
            pub fn from_code(code: i8) -> Option<$name> {
                match code {
                    $($code => Some($name::$variant),)*
                    _ => None,
                }
            }

            /// As it is typed on a command line. `Debug` gives Kafka's name.
            pub fn word(self) -> &'static str {
                match self {
                    $($name::$variant => $word,)*
                }
            }
        }

        impl fmt::Display for $name {
            fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
                f.write_str(self.word())
            }
        }
    };
}

coded! {
    /// Those that no request here needs are kept too, so that a Kafka cluster's ACLs can be copied whole.
    Operation {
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
    }
}

coded! {
    ResourceType {
        Topic = 2 "topic",
        Group = 3 "group",
        Cluster = 4 "cluster",
        TransactionalId = 5 "transactional-id",
        DelegationToken = 6 "delegation-token",
        User = 7 "user",
    }
}

coded! {
    /// Whether an ACL's name is the whole of a resource's, or its start.
    Pattern {
        Literal = 3 "literal",
        Prefixed = 4 "prefixed",
    }
}

coded! {
    Permission {
        Deny = 2 "deny",
        Allow = 3 "allow",
    }
}
